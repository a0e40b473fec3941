"""Times lanefuse beside its peers and a copy of the op's minimum bytes, and prints microseconds a call as CSV."""

import argparse
import csv
import re
import sys

import torch
from calls import arguments, moved_bytes, our_call
from peers import MISSING, PEERS
from sweeps import SETS
from timing import copy_stopwatches, keep_freed_memory, microseconds, rotation, stopwatch
from torch.utils._pytree import tree_leaves

import lanefuse
from tools.manifest.workloads import Workload

# The C++ benchmarks have these.
UNRACED = ("crop_resize_normalize", "dequantize", "fused_experts", "moe_grouped_gemm", "rope_and_cache", "rope_table")


def installed(names: list[str]) -> list[str]:
    """Also reports each peer's version."""
    found = []
    for name in names:
        try:
            print(f"{name} {PEERS[name].version()}", file=sys.stderr)
            found.append(name)
        except MISSING:
            print(f"{name} is missing", file=sys.stderr)
    return found


def distance(theirs: object, ours: object) -> float:
    got, expected = (tree_leaves(outputs)[0].flatten()[: 1 << 20].float() for outputs in (theirs, ours))
    return float((got - expected).norm() / expected.norm())


def race(workload: Workload, device: str, peers: list[str]) -> dict[str, object]:
    first = arguments(workload, device)
    moved = moved_bytes(workload, first)
    sets, ours = rotation(first, moved), our_call(workload)
    stopwatches = copy_stopwatches(device, moved) | {"lanefuse": stopwatch(ours, sets)}
    row: dict[str, object] = {"bytes": moved, "flops": workload.flops}
    for name in peers:
        try:
            if call := PEERS[name].call_for(workload):
                expected = ours(*first)
                # Two samplers draw different tokens.
                if distance(call(*first), expected) <= 0.05 or workload.op == "sample":
                    stopwatches[name] = stopwatch(call, sets, capture=workload.op not in PEERS[name].uncapturable)
                else:
                    row[name] = "differs"
        except Exception as error:  # Peers have limits of their own, and many ways to say so.
            print(f"{name} failed on {workload}: {str(error)[:200]!r}", file=sys.stderr)
            row[name] = "failed"
    return row | microseconds(stopwatches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--sets", nargs="+", default=["named"], choices=SETS, help="the manifest's, or sweeps")
    parser.add_argument("--filter", type=re.compile, default="", help="a regular expression for the workloads' names")
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="all by default")
    parser.add_argument("--threads", nargs="+", type=int, default=[torch.get_num_threads()])
    parser.add_argument("--matching", help="a GPU for the CPU to match, such as hopper")
    options = parser.parse_args()
    if options.device not in lanefuse.backends():
        parser.error(f"lanefuse has no {options.device} backend here")
    every = (workload for name in options.sets for workload in SETS[name]())
    workloads = [one for one in every if one.op not in UNRACED and options.filter.search(str(one))]
    if not workloads:
        parser.error(f"no workload's name matches {options.filter.pattern!r}")

    print(f"lanefuse {lanefuse.__version__} on {lanefuse.backends()[options.device]}", file=sys.stderr)
    wanted = [name for name in PEERS if options.device in PEERS[name].devices]
    wanted = [name for name in wanted if options.peers is None or name in options.peers]
    peers = installed(wanted)
    table = csv.DictWriter(sys.stdout, ["workload", "threads", "bytes", "flops", "copy", "lanefuse", *wanted])
    table.writeheader()
    keep_freed_memory()
    for workload in workloads:
        for threads in options.threads:
            torch.set_num_threads(threads)
            with torch.inference_mode(), lanefuse.matching(options.matching):
                times = race(workload, options.device, peers)
            missing = {name: "missing" for name in wanted if name not in peers}
            table.writerow({"workload": workload, "threads": threads, **missing, **times})
            sys.stdout.flush()


if __name__ == "__main__":
    main()
