"""Which of our ops a call reaches in torch's dispatcher, and torch's own checks of them."""

import copy

import torch
from torch.utils._python_dispatch import TorchDispatchMode


def our_ops_in(call):
    """The name of each of our ops that a call runs."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        call()
    return [event.name.removeprefix("lanefuse::") for event in profile.events() if event.name.startswith("lanefuse::")]


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "lanefuse":
            self.calls.append((op, copy.deepcopy(args), kwargs))
        return op(*args, **kwargs)


def opcheck(call):
    with Recorder() as recorder:
        call()
    [(op, args, kwargs)] = recorder.calls
    torch.library.opcheck(op, args, kwargs)
    return op
