"""Times products with quantised weights beside Humming on a GPU, or llama.cpp on a CPU, and prints CSV."""

import argparse
import copy
import csv
import functools
import itertools
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from quantized_peers import Ggml, Product, humming_layer
from race import distance
from timing import Stopwatch, copy_stopwatches, keep_freed_memory, microseconds, stopwatch, turns_for
from torch import Tensor

import lanefuse

FORMATS = ("bf16", "int4", "mxfp4", "fp8_row", "fp8_block", "fp8_block+input")
LINEARS = {"cuda": (28672, 4096), "cpu": (14336, 4096)}  # N and K.
EXPERTS, HIDDEN, FFN, TOP_K = 128, 2048, 768, 8  # Qwen3-30B-A3B.
Race = tuple[int, Stopwatch, Callable[[], Stopwatch] | None]  # The bytes, our time, and the peer's.


def drawn(*shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    return torch.randn(shape, dtype=dtype) * 0.02


def quantized(weight: Tensor, format: Any) -> Any:
    return weight if format == "bf16" else lanefuse.quantize(weight, format)


def in_turn(products: list[Product], x: Tensor) -> Stopwatch:
    turns = itertools.cycle(products)
    return stopwatch(lambda rows: next(turns)(rows), [[x]] * len(products))


def linear_races(format: str, variant: str, batches: list[int], ggml: Ggml | None) -> Iterator[Race]:
    quantize_input, dtype = variant == "input", torch.float16 if variant == "f16" else torch.bfloat16
    width, depth = LINEARS[torch.get_default_device().type]
    weight = drawn(width, depth, dtype=dtype)
    first = quantized(weight, format)
    twins = [copy.deepcopy(first) for _ in range(turns_for(first.nbytes))]
    ours: list[Product] = [functools.partial(lanefuse.linear, weight=w, quantize_input=quantize_input) for w in twins]
    layers = functools.cache(lambda: [humming_layer(weight, format, quantize_input) for _ in twins])
    codes = functools.cache(lambda library: library.codes(weight, format))

    def peer(x: Tensor, turns: int) -> Stopwatch:
        theirs = [ggml.product(codes(ggml), format, x) for _ in range(turns)] if ggml else layers()
        if distance(theirs[0](x), ours[0](x)) > 0.25:  # Each rounds its weights by about a tenth.
            raise ValueError("its result differs")
        return in_turn(theirs, x)

    for rows in batches:
        x = drawn(rows, depth, dtype=dtype)
        turns = len(twins) if x.is_cuda else -(-len(twins) // rows)  # More rows bind a CPU by arithmetic.
        has_peer = format != "bf16" and variant != "f16" if x.is_cuda else ggml is not None and not quantize_input
        moved = first.nbytes + 2 * rows * (width + depth)
        yield moved, in_turn(ours[:turns], x), functools.partial(peer, x, turns) if has_peer else None


def expert_races(format: str, variant: str, batches: list[int], _: Ggml | None) -> Iterator[Race]:
    quantize_input = variant == "input"
    weights = drawn(EXPERTS, 2 * FFN, HIDDEN), drawn(EXPERTS, HIDDEN, FFN)
    up, down = (quantized(weight, format) for weight in weights)
    layer = functools.partial(lanefuse.fused_experts, w_gate_up=up, w_down=down, quantize_input=quantize_input)
    theirs = functools.cache(lambda: [humming_layer(weight, format, quantize_input) for weight in weights])

    def peer(routes: list[Tensor]) -> Stopwatch:
        """Only its two products, on rows that are sorted already."""
        grouped = {"gemm_type": "grouped_contiguous"}
        rows = [drawn(routes[0].numel(), depth) for depth in (HIDDEN, FFN)]
        starts = [[(ids.flatten() + 1).bincount(minlength=EXPERTS + 1).cumsum(0)] for ids in routes]
        pairs = list(zip(theirs(), rows, strict=True))
        return stopwatch(lambda at: [one(x, expert_layout=at, compute_config=grouped) for one, x in pairs], starts)

    for tokens in batches:
        hidden, shares = drawn(tokens, HIDDEN), torch.rand(tokens, TOP_K)
        # Calls take turns through all the experts, so that their weights come from memory.
        routes = [ids.contiguous() for ids in torch.rand(tokens, EXPERTS).argsort().split(TOP_K, 1)]
        moved = (up.nbytes + down.nbytes) * len(routes[0].unique()) // EXPERTS + 2 * hidden.nbytes
        ours = stopwatch(layer, [[hidden, shares, ids] for ids in routes])
        yield moved, ours, functools.partial(peer, routes) if format != "bf16" else None


OPS: dict[str, list[tuple[str, Callable[..., Iterator[Race]], tuple[str, ...], list[int]]]] = {
    "cuda": [
        ("linear", linear_races, (*FORMATS, "int4+f16", "fp8_block+f16"), [1, 16, 128, 4096]),
        ("fused_experts", expert_races, FORMATS, [1, 512]),
    ],
    "cpu": [("linear", linear_races, FORMATS, [1, 16, 256])],
}


def all_races(device: str, wanted: re.Pattern[str], ggml: Ggml | None) -> Iterator[tuple[str, Race]]:
    for op, races, names, batches in OPS[device]:
        for name in names:
            format, _, variant = name.partition("+")
            chosen = {workload: rows for rows in batches if wanted.search(workload := f"{op}/{name}/M={rows}")}
            yield from zip(chosen, races(format, variant, list(chosen.values()), ggml), strict=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--filter", type=re.compile, default="", help="a regular expression for the workloads' names")
    parser.add_argument("--ggml", type=Path, help="the folder of libggml-cpu.so, built for this CPU")
    parser.add_argument("--alone", action="store_true", help="leave the peer out")
    options = parser.parse_args()
    ggml = Ggml(options.ggml) if options.ggml else None
    peer_name = "Humming" if options.device == "cuda" else "llama.cpp"
    table = csv.DictWriter(sys.stdout, ["workload", "bytes", "copy", "lanefuse", peer_name])
    table.writeheader()
    keep_freed_memory()
    torch.set_default_device(options.device)
    for workload, (moved, ours, peer) in all_races(options.device, options.filter, ggml):
        row: dict[str, object] = {"workload": workload, "bytes": moved}
        stopwatches = copy_stopwatches(options.device, moved) | {"lanefuse": ours}
        try:
            stopwatches |= {peer_name: peer()} if peer and not options.alone else {}
        except Exception as error:  # As in race.py.
            print(f"{peer_name} failed on {workload}: {str(error)[:200]!r}", file=sys.stderr)
            row[peer_name] = "failed"
        table.writerow(row | microseconds(stopwatches))
        sys.stdout.flush()


if __name__ == "__main__":
    with torch.no_grad():
        main()
