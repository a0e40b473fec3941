"""Times the forward and backward of a whole model in bf16, and finds its peak memory. It prints a table."""

import argparse
import csv
import itertools
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from random_models import CONFIGS, in_transformers
from timing import keep_freed_memory
from torch import Tensor

import lanefuse

Loss = Callable[[Tensor], Tensor]


def plain(model: Any) -> Loss:
    return lambda ids: model(ids, labels=ids, use_cache=False).loss


def ours(model: Any) -> Loss:
    lanefuse.patch(model, strict=True)

    def loss(ids: Tensor) -> Tensor:
        hidden = model.model(ids, use_cache=False).last_hidden_state
        return lanefuse.linear_cross_entropy(hidden[:, :-1], model.lm_head.weight, ids[:, 1:])

    return loss


def liger(model: Any) -> Loss:
    """It changes transformers' classes for the whole process, so it must come last."""
    from liger_kernel.transformers import apply_liger_kernel_to_llama

    apply_liger_kernel_to_llama(model=model)
    return plain(model)


CONTENDERS = {"lanefuse": ours, "transformers": plain, "Liger": liger}


def peak_bytes(step: Callable[[], object], device: str) -> int:
    """Beyond the weights."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step()
        return torch.cuda.max_memory_allocated() - before
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        step()
    results: Any = profile.profiler
    changes = sorted(
        (each.start_ns(), each.nbytes()) for each in results.kineto_results.events() if each.name() == "[memory]"
    )
    return int(max(itertools.accumulate(size for _, size in changes)))


def measure(model: Any, loss: Loss, ids: Tensor) -> tuple[float, int]:
    def step() -> float:
        start = time.perf_counter()
        loss(ids).backward()
        model.lm_head.weight.grad[0, 0].item()
        model.zero_grad()
        return time.perf_counter() - start

    return statistics.median([step() for _ in range(4)][1:]), peak_bytes(step, ids.device.type)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--model", choices=CONFIGS, default="smollm2-135m")
    parser.add_argument("--shape", nargs=2, type=int, default=[2, 512], metavar=("B", "T"))
    parser.add_argument("--peers", nargs="*", choices=["transformers", "Liger"], default=["transformers"])
    options = parser.parse_args()
    keep_freed_memory()
    table = csv.writer(sys.stdout)
    table.writerow(["workload", "ms", "MB"])
    for name in (each for each in CONTENDERS if each == "lanefuse" or each in options.peers):
        model = in_transformers(options.model, options.device).train()
        ids = torch.randint(model.config.vocab_size, options.shape, device=options.device)
        seconds, peak = measure(model, CONTENDERS[name](model), ids)
        table.writerow([name, f"{seconds * 1e3:.0f}", f"{peak / 1e6:.0f}"])
        del model


if __name__ == "__main__":
    main()
