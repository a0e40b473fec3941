"""Times calls as the C++ benchmarks do; docs/performance.md gives the method."""

import ctypes
import statistics
import time
from collections.abc import Callable

import checkout  # noqa: F401
import torch
from calls import Call
from torch import Tensor

from fixtures.tensors import normal

Stopwatch = Callable[[], float]  # Runs one lap, and gives the microseconds for each call in it.


def keep_freed_memory() -> None:
    """Or page faults on fresh outputs would be most of each time on the CPU."""
    for option, value in {-1: -1, -4: 0}.items():  # glibc's M_TRIM_THRESHOLD and M_MMAP_MAX
        ctypes.CDLL(None).mallopt(option, value)


def turns_for(moved_bytes: int) -> int:
    return min(64, -(-450_000_000 // moved_bytes))


def rotation(first: list[Tensor], moved_bytes: int) -> list[list[Tensor]]:
    """Enough copies of some arguments that large ones come from memory."""

    def twin(x: Tensor) -> Tensor:
        return x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())

    held = sum(tensor.nbytes for tensor in first)
    count = min(turns_for(moved_bytes), -(-6_000_000_000 // held))
    return [first, *([twin(tensor) for tensor in first] for _ in range(count - 1))]


def stopwatch(call: Call, sets: list[list[Tensor]], capture: bool = True) -> Stopwatch:
    on_gpu = sets[0][0].is_cuda
    calls = sets * max(1, 16 // len(sets)) if on_gpu else sets

    def lap() -> None:
        outputs: list[object] = [None] * len(sets)  # They are held, so that they rotate too.
        for index, arguments in enumerate(calls):
            outputs[index % len(sets)] = None
            outputs[index % len(sets)] = call(*arguments)

    def on_the_host() -> float:
        start = time.perf_counter()
        lap()
        return (time.perf_counter() - start) * 1e6 / len(calls)

    call(*sets[0])
    if not on_gpu:
        return on_the_host
    graph, (start, end) = torch.cuda.CUDAGraph(), (torch.cuda.Event(enable_timing=True) for _ in range(2))
    if capture:
        # A backward runs on its forward's stream, so that one must be captured.
        own = torch.cuda.current_stream()
        with torch.cuda.graph(graph, stream=None if own == torch.cuda.default_stream() else own):
            lap()

    def on_the_gpu() -> float:
        start.record()
        graph.replay() if capture else lap()  # Naming lap also keeps alive the tensors that its call holds.
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3 / len(calls)

    return on_the_gpu


def medians(stopwatches: dict[str, Stopwatch]) -> dict[str, float]:
    """Contenders take turns, so that a change in the machine's speed hits all alike. A turn's first lap warms up."""
    laps: dict[str, list[float]] = {name: [] for name in stopwatches}
    for _ in range(3):
        for name, lap in stopwatches.items():
            laps[name] += [lap() for _ in range(4)][1:]
    return {name: statistics.median(times) for name, times in laps.items()}


def copy_stopwatches(device: str, moved_bytes: int) -> dict[str, Stopwatch]:
    halves = rotation([normal(device, torch.float32, moved_bytes // 8)], moved_bytes)
    return {"neg": stopwatch(torch.neg, halves), "clone": stopwatch(Tensor.clone, halves)}


def microseconds(stopwatches: dict[str, Stopwatch]) -> dict[str, str]:
    """The copy is the faster of its two stopwatches."""
    times = medians(stopwatches)
    times["copy"] = min(times.pop("neg"), times.pop("clone"))
    return {name: f"{time:.2f}" for name, time in times.items()}
