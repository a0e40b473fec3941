"""Times ops from a string beside the same kernels as CMake built them, and their first calls, as CSV."""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import torch
from timing import keep_freed_memory, medians, rotation, stopwatch

import lanefuse

# The bodies and inputs of two shipped ops.
OPS = {
    "softmax": (
        """const auto logits = row.keep(row.load(x));
        const auto scores = row.keep(lf::exp_neg_abs(logits - row.max(logits)));
        row.store(y, scores * (1.0F / row.sum(scores)));""",
        ["x"],
    ),
    "silu_and_mul": ("row.store(y, lf::apply(lf::Silu{}, row.load(gate)) * row.load(up));", ["gate", "up"]),
}


def inputs_of(name: str, rows: int, device: str) -> list[torch.Tensor]:
    return [torch.randn(rows, 4096, device=device).bfloat16() for _ in OPS[name][1]]


def first_call_seconds(name: str, device: str) -> float:
    inputs = inputs_of(name, 1, device)
    start = time.perf_counter()
    lanefuse.row_op(*OPS[name], name=name)(*inputs)
    return time.perf_counter() - start


def in_a_new_process(name: str, device: str) -> str:
    command = [sys.executable, __file__, device, "--first-call", name]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--first-call", choices=OPS, help="only print the seconds that this op's first call takes")
    options = parser.parse_args()
    if options.first_call:
        print(f"{first_call_seconds(options.first_call, options.device):.3f}")
        return
    keep_freed_memory()
    print("workload,lanefuse,built,compiling,cached")
    with tempfile.TemporaryDirectory() as cache, torch.inference_mode():
        os.environ["LANEFUSE_CACHE_DIR"] = cache
        for name in OPS:
            compiling, cached = (in_a_new_process(name, options.device) for _ in range(2))
            ours, built = lanefuse.row_op(*OPS[name], name=name), getattr(lanefuse, name)
            for rows in (2048, 1):
                inputs = inputs_of(name, rows, options.device)
                if not torch.equal(ours(*inputs), built(*inputs)):
                    sys.exit(f"{name} from a string is not the shipped kernel")
                sets = rotation(inputs, inputs[0].nbytes * (len(inputs) + 1))
                times = medians({"ours": stopwatch(ours, sets), "built": stopwatch(built, sets)})
                print(f'"{name}/M={rows},N=4096/bf16",{times["ours"]:.2f},{times["built"]:.2f},{compiling},{cached}')


if __name__ == "__main__":
    main()
