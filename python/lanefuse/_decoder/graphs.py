"""Replays a function of our ops without Python between them: as a CUDA graph, or from a list of calls on the CPU."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from .. import _core

R = TypeVar("R")
# A recording costs no more than a plain run, and holds every value that it made.
_MOST_GRAPHS = {"cpu": 1, "cuda": 32}
_one_capture_at_a_time = threading.Lock()


class Graphs(Generic[R]):
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream: Any = None
        self._pool: Any = None
        self._graphs: dict[Hashable, tuple[Tensor, Callable[[], None], R]] = {}

    def run(self, key: Hashable, function: Callable[[Tensor], R], input: Tensor) -> R:
        """function(input), with the input moved to the device. Calls with one key must run the same ops."""
        if key not in self._graphs:
            return self._run_and_capture(key, function, input.to(self._device, copy=True))
        own_input, replay, result = self._graphs[key] = self._graphs.pop(key)  # The last used comes last.
        own_input.copy_(input.pin_memory() if own_input.is_cuda else input, non_blocking=True)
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
        # A capture runs nothing, and may not load a kernel. One pool serves all, as no result outlasts the next step.
        result, graph = function(input), torch.cuda.CUDAGraph()
        with _one_capture_at_a_time, torch.cuda.device(self._device):
            self._stream = self._stream or torch.cuda.Stream()
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                captured = function(input)
        self._pool, self._graphs[key] = graph.pool(), (input, graph.replay, captured)
        return result
