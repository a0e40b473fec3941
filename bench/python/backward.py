"""Times each op's backward through autograd, beside its peers' and a copy of its bytes. It prints a table, in µs."""

import argparse
import contextlib
import csv
import re
import sys

import torch
import torch._functorch.config
from calls import Call, arguments, our_call
from peers import PEERS
from race import installed
from sweeps import SETS, on_rows
from timing import Stopwatch, copy_stopwatches, keep_freed_memory, microseconds, rotation, stopwatch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from tools.manifest.workloads import Workload

WORKLOADS = (
    "(rms_norm|layer_norm|fused_add_rms_norm|silu_and_mul|gelu_and_mul)/llama-3.1-8b-prefill/.*bf16",
    "(softmax/attention|log_softmax/llama-3.1-vocabulary|cumsum/prefill|cumprod/prefill)/.*bf16",
    "ada_layer_norm/dit-xl-2-broadcast|gated_rms_norm/mamba|group_norm/unet|cross_entropy/llama-3.1/M=256|rope/llama",
    "rms_norm/(training|qwen3-heads)|reduce/logsumexp|fused_topk/small/.*T=4096|moe_(permute_nopad|unpermute)/small/.*T=512",
)
# They move as much as their forward. The others also read its first input, or its result.
SPARING = ("cumsum", "rope", "moe_permute_nopad", "fused_add_rms_norm")


def backward_of(call: Call, sets: list[list[Tensor]], capture: bool = True) -> Stopwatch:
    """Each set keeps its graph, and has gradients of its own."""
    graphs = []
    for given in sets:
        leaves = [
            each.detach().requires_grad_(each.is_floating_point() and each.dtype == given[0].dtype) for each in given
        ]
        results = [each for each in tree_leaves(call(*leaves)) if each.requires_grad]
        graphs.append(
            (results, [each for each in leaves if each.requires_grad], [each.detach() + 1 for each in results])
        )
    by_input = {id(given[0]): graph for given, graph in zip(sets, graphs, strict=True)}
    return stopwatch(lambda first, *_: torch.autograd.grad(*by_input[id(first)], retain_graph=True), sets, capture)


def race(workload: Workload, device: str, peers: list[str]) -> dict[str, object]:
    first = arguments(workload, device)
    moved = workload.bytes + first[0].nbytes * (workload.op not in SPARING)
    sets = rotation(first, moved)
    stopwatches = copy_stopwatches(device, moved) | {"lanefuse": backward_of(our_call(workload), sets)}
    row: dict[str, object] = {"workload": workload, "bytes": moved}
    for name in peers:
        try:
            if call := PEERS[name].call_for(workload):
                stopwatches[name] = backward_of(call, sets, capture=workload.op != "cumprod")  # torch's waits.
        except Exception as error:  # As in race.py.
            print(f"{name} failed on {workload}: {str(error)[:200]!r}", file=sys.stderr)
            row[name] = "failed"
    return row | microseconds(stopwatches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument(
        "--filter", type=re.compile, default=f"^({'|'.join(WORKLOADS)})", help="for the forwards' workloads"
    )
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["torch"])
    options = parser.parse_args()
    peers = installed(options.peers)
    table = csv.DictWriter(sys.stdout, ["workload", "bytes", "copy", "lanefuse", *peers])
    table.writeheader()
    keep_freed_memory()
    torch._functorch.config.donated_buffer = False  # Or a compiled backward could run only once.
    with torch.cuda.stream(torch.cuda.Stream()) if options.device == "cuda" else contextlib.nullcontext():
        for workload in sorted(
            [*SETS["named"](), on_rows("rms_norm", "training", 8192, 4096)], key=lambda each: each.op
        ):
            if options.filter.search(str(workload)):
                table.writerow(race(workload, options.device, peers))
                sys.stdout.flush()


if __name__ == "__main__":
    main()
