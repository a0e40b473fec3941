"""Times one-row calls from Python beside torch's own ops, as CSV. On a GPU that is the host's time to queue one."""

import argparse
import timeit
from collections.abc import Callable

import torch
import torch.nn.functional as F

import lanefuse


def microseconds(*contenders: Callable[[], object]) -> list[float]:
    """The median of each, taking turns."""
    laps = [[timeit.timeit(call, number=500) / 500 * 1e6 for call in contenders] for _ in range(41)]
    return [sorted(times)[len(times) // 2] for times in zip(*laps, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", default="cpu")
    device = parser.parse_args().device
    x, residual = torch.randn(2, 1, 4096, device=device, dtype=torch.bfloat16)
    weight, bias = torch.randn(2, 4096, device=device, dtype=torch.bfloat16)
    logits = torch.randn(1, 256, device=device)
    shape = (4096,)
    pairs: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        "rms_norm": (lambda: lanefuse.rms_norm(x, weight), lambda: F.rms_norm(x, shape, weight, 1e-6)),
        "rms_norm/through torch.ops": (
            lambda: torch.ops.lanefuse.rms_norm.default(x, weight, 1e-6, 0.0),
            lambda: F.rms_norm(x, shape, weight, 1e-6),
        ),
        "layer_norm": (lambda: lanefuse.layer_norm(x, weight, bias), lambda: F.layer_norm(x, shape, weight, bias)),
        "fused_add_rms_norm": (
            lambda: lanefuse.fused_add_rms_norm(x, residual, weight),
            lambda: F.rms_norm(x + residual, shape, weight, 1e-6),
        ),
        "fused_add_layer_norm": (
            lambda: lanefuse.fused_add_layer_norm(x, residual, weight, bias),
            lambda: F.layer_norm(x + residual, shape, weight, bias),
        ),
        "softmax": (lambda: lanefuse.softmax(x), lambda: x.softmax(-1)),
        "cumsum": (lambda: lanefuse.cumsum(x), lambda: x.cumsum(-1)),
        "fused_topk": (lambda: lanefuse.fused_topk(logits, 8, renormalize=True), lambda: logits.topk(8)[0].softmax(-1)),
    }
    print("workload,lanefuse,torch")
    with torch.inference_mode():
        for name, contenders in pairs.items():
            ours, theirs = microseconds(*contenders)
            print(f"{name},{ours:.2f},{theirs:.2f}")


if __name__ == "__main__":
    main()
