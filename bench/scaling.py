"""Runs each op at a named workload's size and at ten times its rows, and shows how its time and memory grow."""

import argparse
import ctypes
import functools
import time
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

import lanefuse

Call = Callable[[], object]


def calls(device: str, scale: int) -> Iterator[tuple[str, Call]]:
    def drawn(*shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
        pattern = torch.randn(1_048_573, device=device).to(dtype)  # Drawing gigabytes would take most of the time.
        count = torch.Size(shape).numel()
        return pattern.repeat(count // len(pattern) + 1)[:count].view(shape)

    call = functools.partial
    x, weight = drawn(2048 * scale, 4096), drawn(4096)
    yield "rms_norm 2048×4096", call(lanefuse.rms_norm, x, weight)
    yield "fused_add_layer_norm 2048×4096", call(lanefuse.fused_add_layer_norm, x, x.clone(), weight, weight)
    yield "softmax 2048×4096", call(lanefuse.softmax, x)
    yield "cumsum 2048×4096, down columns", call(lanefuse.cumsum, x, 0)
    yield "rms_norm 2048×16384, wider", call(lanefuse.rms_norm, drawn(2048, 16384 * scale))
    yield "cumsum 1×2²⁴ f32, longer", call(lanefuse.cumsum, drawn(scale << 24, dtype=torch.float32))

    tokens = 4096 * scale
    logits, hidden = drawn(tokens, 256, dtype=torch.float32), drawn(tokens, 7168)
    yield "fused_topk 4096×256", call(lanefuse.fused_topk, logits, 8)
    weights, ids = lanefuse.fused_topk(logits, 8)
    yield "moe_permute_nopad 4096×7168", call(lanefuse.moe_permute_nopad, hidden, ids, 256)
    permuted = lanefuse.moe_permute_nopad(hidden, ids, 256)
    yield "moe_unpermute 4096×7168", call(lanefuse.moe_unpermute, permuted.perm_h, permuted.fwd_idx, weights)

    tokens = (4096 if device == "cuda" else 512) * scale
    layer = drawn(tokens, 2048), drawn(tokens, 128), drawn(128, 1536, 2048), drawn(128, 2048, 768)
    yield f"fused_moe, Qwen3, {tokens // scale} tokens", call(lanefuse.fused_moe, *layer, 8)


def seconds(call: Call, device: str) -> float:
    laps = []
    repeats = 20 if device == "cuda" else 1
    for _ in range(5):
        torch.get_device_module(device).synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        torch.get_device_module(device).synchronize()
        laps.append((time.perf_counter() - start) / repeats)
    return min(laps)  # The heap takes a few calls to stop growing.


def allocated_bytes(call: Call) -> int:
    on_host = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=on_host, profile_memory=True, acc_events=True) as profile:
        call()
    allocations = (
        event for event in profile.events() or () if event.name == "aten::empty_strided" or event.name == "aten::empty"
    )
    return sum(event.cpu_memory_usage + event.device_memory_usage for event in allocations)


def keep_freed_memory() -> None:
    """Or page faults on fresh outputs would be most of each time on the CPU."""
    for option, value in {-1: -1, -4: 0}.items():  # glibc's M_TRIM_THRESHOLD and M_MMAP_MAX
        ctypes.CDLL(None).mallopt(option, value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", default="cpu", choices=["cpu", "cuda"])
    device = parser.parse_args().device
    keep_freed_memory()
    with torch.inference_mode():
        small, large = (
            {name: (seconds(call, device), allocated_bytes(call)) for name, call in calls(device, scale)}
            for scale in (1, 10)
        )
    print(f"{'On ' + str(lanefuse.backends()[device]):36} {'ms':>9} {'× time':>7} {'MB':>8} {'× memory':>9}")
    for name, (time_taken, memory) in small.items():
        growth = large[name][0] / time_taken, large[name][1] / memory
        print(f"{name:36} {time_taken * 1e3:9.3f} {growth[0]:7.1f} {memory / 1e6:8.1f} {growth[1]:9.2f}")


if __name__ == "__main__":
    main()
