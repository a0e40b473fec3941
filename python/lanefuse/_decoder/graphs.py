"""Replays a function of our ops without Python between them: as a CUDA graph, or from a list of calls on the CPU."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import torch
from torch import Tensor

from .. import _core

R = TypeVar("R")
# A recording costs no more than a plain run, and holds every value that it made.
_MOST_GRAPHS = {"cpu": 1, "cuda": 32}


class Graphs(Generic[R]):
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._graphs: dict[Hashable, tuple[Tensor, Callable[[], None], R]] = {}

    def run(self, key: Hashable, function: Callable[[Tensor], R], input: Tensor) -> R:
        """function(input), with the input moved to the device. Calls with one key must run the same ops."""
        if key not in self._graphs:
            return self._run_and_capture(key, function, input.to(self._device, copy=True))
        own_input, replay, result = self._graphs[key] = self._graphs.pop(key)  # The last used comes last.
        own_input.copy_(input)
        replay()
        return result

    def _run_and_capture(self, key: Hashable, function: Callable[[Tensor], R], input: Tensor) -> R:
        if len(self._graphs) == _MOST_GRAPHS[self._device.type]:
            del self._graphs[next(iter(self._graphs))]
        if self._device.type == "cpu":
            recording = _core.Recording()
            result = recording.record(lambda: function(input))
            self._graphs[key] = input, recording.replay, result
            return result
        # The capture runs nothing, so the GPU is given this step first, and works on it meanwhile.
        result, graph = function(input), torch.cuda.CUDAGraph()
        with torch.cuda.device(self._device), torch.cuda.stream(torch.cuda.Stream()):
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                captured = function(input)
            finally:
                graph.capture_end()
        self._graphs[key] = input, graph.replay, captured
        return result
