"""Times PyTorch on the two examples that are bound by arithmetic, at the sizes of bench/example_cases.cpp."""

import argparse

import torch
import torch.nn.functional as F
from timing import medians, stopwatch
from torch import Tensor


def selective_scan(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Step by step, with the sequences as a batch: time comes first, and states last."""
    h, steps = a.new_zeros(*u.shape[1:], a.shape[-1]), []
    for step in range(len(u)):
        size = delta[step, ..., None].float()
        h = (size * a).exp() * h + size * u[step, ..., None] * b[step, :, None]
        steps.append((h * c[step, :, None]).sum(-1))
    return torch.stack(steps)


def warp(image: Tensor, matrix: Tensor) -> Tensor:
    planes = image.permute(2, 0, 1)[None].float()
    return F.grid_sample(planes, F.affine_grid(matrix, list(planes.shape), align_corners=True), align_corners=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    with torch.device(parser.parse_args().device), torch.inference_mode():
        steps, states = torch.rand(1024, 4, 5120).bfloat16(), torch.randn(1024, 4, 16).bfloat16()
        scan = [steps, steps, -torch.rand(5120, 16), states, states]
        matrix = torch.tensor([[[0.96, -0.15, 0], [0.46, 0.96, 0]]])
        image = torch.randint(256, (2160, 3840, 3), dtype=torch.uint8)
        stopwatches = {
            "selective_scan": stopwatch(selective_scan, [scan]),
            "warp": stopwatch(warp, [[image, matrix]], capture=False),
        }
        print("workload,torch")
        for name, microseconds in medians(stopwatches).items():
            print(f"examples/{name},{microseconds:.0f}")


if __name__ == "__main__":
    main()
