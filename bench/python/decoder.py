"""Times whole models: a step of decoding at each batch size, and a prefill. It prints a table, in µs."""

import argparse
import csv
import functools
import gc
import itertools
import re
import statistics
import sys
import time
from collections.abc import Iterator

import torch
from decoder_peers import Runner, llama_cpp, transformers_model
from random_models import CONFIGS, random_model
from timing import keep_freed_memory
from torch import Tensor

import lanefuse

MODELS = {
    "cpu": ["smollm2-135m/bf16", "smollm2-135m/int4", "llama-3.2-1b/bf16", "llama-3.2-1b/int4"],
    "cuda": ["llama-3.1-8b/bf16", "llama-3.1-8b/int4", "qwen3-30b-a3b/bf16"],
}
PROMPT, STEPS, BATCHES = 64, 16, (1, 2, 4, 8, 16, 32, 64)
PREFILL = {"cpu": 512, "cuda": 4096}
PEERS = ("llama.cpp", "transformers", "patched")


def ours(decoder: lanefuse.Decoder) -> Runner:
    tokens: Iterator[lanefuse.Token] = iter(())
    count = 0

    def step() -> object:
        return list(itertools.islice(tokens, count))

    def prefill(ids: Tensor) -> object:
        nonlocal tokens, count
        tokens = iter(())  # The last stream gives its cache back.
        tokens, count = decoder.stream(ids, 2 * STEPS, stop_ids=()), len(ids)
        return next(each for each in tokens if each.prompt == count - 1)  # The others have begun to decode.

    return Runner(prefill, step)


def laps(runner: Runner, ids: Tensor, decodes: bool) -> list[float]:
    start = time.perf_counter()
    runner.prefill(ids)
    times = [time.perf_counter()]
    for _ in range(STEPS * decodes):
        runner.step()
        times.append(time.perf_counter())
    return [b - a for a, b in itertools.pairwise(times)] if decodes else [times[0] - start]


def race(
    label: str, device: str, cases: dict[str, tuple[int, int]], contenders: list[str], rounds: int
) -> Iterator[tuple[str, dict[str, str]]]:
    name, format = label.removesuffix("/bf16").partition("/")[::2]
    model = functools.cache(lambda: random_model(name, device, format or None))
    in_torch = functools.cache(lambda who: transformers_model(name, device, is_patched=who == "patched"))
    for case, shape in cases.items():
        runners = {}
        for who in contenders:
            if who == "lanefuse":
                runners[who] = ours(lanefuse.Decoder(model()))
            elif who == "llama.cpp":
                runners[who] = llama_cpp(model(), format or None, shape[0], shape[1] + STEPS)
            elif not format and shape[0] == 1:
                runners[who] = in_torch(who)
        ids = torch.randint(CONFIGS[name]["vocab_size"], shape)
        times: dict[str, list[float]] = {who: [] for who in runners}
        for _, (who, runner) in itertools.product(range(rounds), runners.items()):
            times[who] += laps(runner, ids, decodes=case != "prefill")
        yield case, {who: f"{statistics.median(seconds) * 1e6:.0f}" for who, seconds in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--filter", type=re.compile, default="", help="a regular expression for the workloads' names")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=[])
    parser.add_argument("--rounds", type=int, default=3, help="how often the contenders take turns")
    options = parser.parse_args()
    table = csv.DictWriter(sys.stdout, ["workload", "tokens", "lanefuse", *options.peers])
    table.writeheader()
    keep_freed_memory()
    cases = {f"decode/B={each}": (each, PROMPT) for each in BATCHES} | {"prefill": (1, PREFILL[options.device])}
    everyone = ["lanefuse", *options.peers]
    # A GPU's speed is steady, and it has room for only one of the larger models.
    heats = [everyone] if options.device == "cpu" else [[who] for who in everyone]
    for model in MODELS[options.device]:
        chosen = {case: shape for case, shape in cases.items() if options.filter.search(f"{model}/{case}")}
        rows: dict[str, dict[str, str]] = {case: {} for case in chosen}
        for heat in heats:
            for case, times in race(model, options.device, chosen, heat, options.rounds):
                rows[case] |= times
            gc.collect()
        for case, row in rows.items():
            table.writerow({"workload": f"{model}/{case}", "tokens": chosen[case][case == "prefill"]} | row)
        sys.stdout.flush()


if __name__ == "__main__":
    with torch.no_grad():
        main()
