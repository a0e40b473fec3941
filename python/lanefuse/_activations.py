"""The steps that follow a product in linear and in the experts, in torch."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

FUNCTIONS: dict[str | None, Callable[[Tensor], Tensor]] = {
    None: lambda x: x,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "relu": F.relu,
    "relu2": lambda x: F.relu(x).square(),
    "gpt_oss": lambda x: x * (1.702 * x).sigmoid(),
}


def activated(
    sums: Tensor, activation: str | None, gated: bool, interleaved: bool = False, limit: float | None = None
) -> Tensor:
    limit = 7.0 if limit is None and activation == "gpt_oss" else limit
    if limit not in (None, torch.inf):
        sums = sums.clamp(max=limit)
    if not gated:
        return FUNCTIONS[activation](sums)
    gate, up = sums.unflatten(-1, (-1, 2)).unbind(-1) if interleaved else sums.chunk(2, -1)
    up = up if limit is None else up.clamp(min=-limit)
    return FUNCTIONS[activation](gate) * (up + 1 if activation == "gpt_oss" else up)
