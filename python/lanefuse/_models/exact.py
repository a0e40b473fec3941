"""Lets our next op have more digits than a module may return, as it has in the Decoder.

A module's result keeps its dtype. What it lost by that is remembered for as long as it lives unchanged.
"""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.utils.weak import WeakIdKeyDictionary

_sources = WeakIdKeyDictionary()


def with_source(result: Tensor, source: object) -> Tensor:
    """The tensor to return in the result's place."""
    if is_dynamo_compiling():
        return result
    if result.is_inference():  # It would not count the writes to it.
        with torch.inference_mode(False):
            result = result.clone()
    _sources[result] = (result._version, result.requires_grad), source
    return result


def source_of(result: object) -> Any:
    """None if there is none."""
    if is_dynamo_compiling() or type(result) is not Tensor:
        return None
    state, source = _sources.get(result, (None, None))
    return source if source is not None and state == (result._version, result.requires_grad) else None
