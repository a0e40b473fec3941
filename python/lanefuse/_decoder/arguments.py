"""Checks of what a caller gives the Decoder. A GPU could only answer wrong data with NaN, so all are on the host."""

import math
import numbers
import operator
from collections.abc import Iterable
from typing import Any, NoReturn

import torch
from torch import Tensor

from .. import _core


def refuse(op: str, name: str, wanted: str, value: object) -> NoReturn:
    raise ValueError(f"Decoder.{op}: {name} must be {wanted}, but is {value!r}")


def integer(op: str, name: str, value: Any, least: int = 0, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        refuse(
            op, name, f"an integer {f'of {least} or more' if most == math.inf else f'from {least} to {most}'}", value
        )
    return operator.index(value)


def number(op: str, name: str, value: Any, most: float) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= most:
        refuse(op, name, f"a number from 0 to {most:.3g}", value)
    return float(value)


def listed(op: str, name: str, values: Any, of: str) -> list[Any]:
    """Tensors and arrays will do too."""
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, (str, bytes, dict)) or not isinstance(values, Iterable):
        refuse(op, name, f"a list of {of}", values)
    return list(values)


def ids_in(op: str, name: str, ids: Any, vocabulary: int) -> list[int]:
    ids = listed(op, name, ids, "token ids")
    if set(map(type, ids)) <= {int} and (not ids or 0 <= min(ids) <= max(ids) < vocabulary):
        return list(ids)  # Without a call for each.
    plain = [each.item() if isinstance(each, Tensor) and each.dim() == 0 else each for each in ids]
    return [
        integer(op, f"{name}[{at}], an id in the vocabulary,", each, 0, vocabulary - 1) for at, each in enumerate(plain)
    ]


def seeds_for(op: str, seed: Any, count: int) -> list[int]:
    """As int64, in which the upper half of the unsigned ones is negative."""
    seed = seed.tolist() if hasattr(seed, "tolist") else seed
    is_single = isinstance(seed, numbers.Number)
    seeds = [seed] * count if is_single else listed(op, "seed", seed, "integers, or one")
    if len(seeds) != count:
        raise ValueError(f"Decoder.{op}: seed must have one for each of the {count} prompts, but has {len(seeds)}")
    return [(integer(op, "seed", each, -(2**63), 2**64 - 1) + 2**63) % 2**64 - 2**63 for each in seeds]


def usable_device(op: str, name: torch.device | str | int) -> torch.device:
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        refuse(op, "device", "'cpu', 'cuda' or one such as 'cuda:1'", name)
    usable = [kind for kind, hardware in _core.backends().items() if hardware and getattr(torch, kind).is_available()]
    if device.type not in usable or (device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count()):
        refuse(op, "device", f"one that both lanefuse and torch have here ({' or '.join(usable)})", str(device))
    return device
