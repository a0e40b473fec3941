"""Keeps a checkpoint's second forward on the code that its first one ran.

A mode may be around only one of the two. Our op saves other tensors than the module's own code does, and torch would
hand those of the one to the backward of the other.
"""

import types
import weakref
from typing import Any

import torch
import torch.utils.checkpoint

# For each checkpointed region: the answers that its calls got in the first forward.
_answers: weakref.WeakKeyDictionary[object, set[bool]] = weakref.WeakKeyDictionary()


def as_in_the_first_forward(is_intercepted: bool) -> bool:
    hooks = torch._C._autograd._top_saved_tensors_default_hooks(True)
    if hooks is None or not isinstance(pack := hooks[0], types.FunctionType):
        return is_intercepted
    if pack.__module__ != torch.utils.checkpoint.__name__:
        return is_intercepted
    cells: dict[str, Any] = dict(zip(pack.__code__.co_freevars, pack.__closure__ or (), strict=True))
    if "frame" in cells:
        _answers.setdefault(cells["frame"].cell_contents, set()).add(is_intercepted)
    elif "target_frame_ref" in cells:
        answers = _answers.get(cells["target_frame_ref"].cell_contents(), ())
        if len(answers) == 1:  # Or else the mode is inside the region, and comes again.
            return True in answers
    return is_intercepted
