"""Runs ops at a named workload's size and at ten times that, and prints as CSV how their time and memory grow."""

import argparse
import dataclasses

import torch
from calls import arguments, moved_bytes, our_call
from sweeps import named
from timing import keep_freed_memory, rotation, stopwatch

from tools.manifest.workloads import Workload

# The start of a workload's name, and the size that grows.
GROWING = {
    "rms_norm/llama-3.1-8b-prefill": "M",
    "fused_add_layer_norm/llama-3.1-8b-prefill": "M",
    "softmax/attention": "M",
    "cumsum/columns": "M",
    "rms_norm/llama-3.1-405b-prefill": "N",
    "cumsum/one-row": "N",
    "fused_topk/deepseek-v3/E=256,K=8,T=4096": "T",
    "moe_permute_nopad/deepseek-v3/E=256,H=7168,K=8,T=512": "T",
    "moe_unpermute/deepseek-v3/H=7168,K=8,T=512": "T",
    "fused_moe/qwen3-30b-a3b/E=128,F=768,H=2048,K=8,T=512": "T",
}


def microseconds_and_bytes(workload: Workload, device: str) -> tuple[float, int]:
    call, given = our_call(workload), arguments(workload, device)
    on_host = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=on_host, profile_memory=True, acc_events=True) as profile:
        call(*given)
    allocations = (event for event in profile.events() or () if event.name in ("aten::empty_strided", "aten::empty"))
    allocated = sum(event.cpu_memory_usage + event.device_memory_usage for event in allocations)
    lap = stopwatch(call, rotation(given, moved_bytes(workload, given)))
    return min(lap() for _ in range(10)), allocated  # The heap takes several laps to stop growing.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    device = parser.parse_args().device
    keep_freed_memory()
    print("workload,× time,× memory")
    for start, key in GROWING.items():
        small = next(workload for workload in named() if str(workload).startswith(start))
        large = dataclasses.replace(small, sizes={**small.sizes, key: 10 * small.sizes[key]})
        with torch.inference_mode():
            (time, memory), (longer, more) = (microseconds_and_bytes(one, device) for one in (small, large))
        print(f'"{small}/10 × {key}",{longer / time:.1f},{more / memory:.2f}')


if __name__ == "__main__":
    main()
