"""Alone, it says what is installed and checks a few ops on each device."""

import argparse
import sys

import torch
import torch.nn.functional as F

import lanefuse

from ._decoder import command


def _failures(device: str) -> list[str]:
    generator = torch.Generator().manual_seed(0)
    x, weight, gate_up, down = (
        torch.randn(shape, generator=generator, dtype=torch.float64) for shape in ((70, 64), (64,), (64, 64), (64, 32))
    )
    gate, up = (x @ gate_up.T).chunk(2, -1)
    exact = {
        "rms_norm": F.rms_norm(x, (64,), weight, 1e-6),
        "cumsum": x.cumsum(-1),
        "fused_moe": (F.silu(gate) * up) @ down.T,
    }
    x, weight, gate_up, down = (tensor.to(device, torch.float32) for tensor in (x, weight, gate_up, down))
    ours = {
        "rms_norm": lanefuse.rms_norm(x, weight),
        "cumsum": lanefuse.cumsum(x),
        "fused_moe": lanefuse.fused_moe(x, x[:, :1], gate_up[None], down[None], 1),
    }
    return [name for name in ours if not torch.dist(ours[name].cpu().double(), exact[name]) < 2e-5 * exact[name].norm()]


def _check_installation() -> int:
    print(f"lanefuse {lanefuse.__version__}, with torch {torch.__version__}")
    status = 0
    built = lanefuse.backends()
    for device in ("cpu", "cuda"):
        if device not in built:
            print(f"{device}: not built")
        elif built[device] is None:
            print(f"{device}: built, but no GPU was found")
        elif device == "cuda" and not torch.cuda.is_available():
            print(f"{device}: {built[device]}, which this torch can't use")
        else:
            failures = _failures(device)
            verdict = f"FAILED for {', '.join(failures)}" if failures else "passed"
            print(f"{device}: {built[device]}, self-check {verdict}")
            status |= bool(failures)
    return status


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m lanefuse", description=__doc__)
    purpose = "answers a prompt, and prints the speed and a hash of the logits"
    command.add_arguments(parser.add_subparsers(dest="command").add_parser("generate", help=purpose))
    options = parser.parse_args()
    if options.command is None:
        return _check_installation()
    try:
        command.run(options)
    except (ValueError, OSError, FloatingPointError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
