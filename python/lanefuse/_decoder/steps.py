"""Runs the steps of a schedule on the model's device. Those that only decode are captured once, and then replayed."""

import contextlib
import itertools
from array import array
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._generated import api as lf
from .graphs import Graphs
from .model import Batch, Cache, Model
from .schedule import PAGE_SIZE, Span


class Sampling(NamedTuple):
    temperature: float
    top_k: int
    top_p: float


class Drawn(NamedTuple):
    """A row for each sequence that a step takes to its end, and maybe spare ones."""

    logits: Tensor | None
    """A copy, if one was asked for. The next step overwrites a graph's own."""
    read: Callable[[], Iterator[tuple[int, float]]]
    """Waits for the step, and gives each row's id and its log-probability."""
    may_be_followed: bool
    """Whether the next step had better be queued before this one is read."""


class _Layout(NamedTuple):
    """The sizes of a step. Its inputs are one array of words, so that they reach a GPU in one copy."""

    tokens: int
    sequences: int
    pages: int
    wanted: int

    def unpacked(self, words: Tensor) -> list[Tensor]:
        sizes = [2 * self.wanted] * 2 + [self.tokens] * 3 + [self.sequences + 1, self.sequences]
        seeds, offsets, *parts, page_table, wanted = words.split([*sizes, self.sequences * self.pages, self.wanted])
        wide = [each.view(torch.int64) for each in (seeds, offsets)]
        return [*wide, *parts, page_table.view(self.sequences, self.pages), wanted]


def _packed(spans: list[Span], wants_all: bool, spare: int = 0) -> tuple[_Layout, Tensor]:
    """Each spare row is a token of no sequence, which is not cached and sees no key."""
    starts = [0, *itertools.accumulate(stop - start for _, start, stop in spans)]
    ending = [(span, end - 1) for span, end in zip(spans, starts[1:], strict=True) if span.is_last]
    tokens, zeros = starts[-1] + spare, [0] * spare
    wanted = range(tokens) if wants_all or spare else [row for _, row in ending]
    # A power of two, so that few graphs serve all lengths. Attention plans for as many keys as the table has room for.
    width = 1 << ((max(span.stop for span in spans) - 1) // PAGE_SIZE).bit_length()

    undrawn = [0] * (len(wanted) - len(ending))
    seeds, offsets = [span.sequence.seed for span, _ in ending], [span.stop for span, _ in ending]
    words = array("i", array("q", seeds + undrawn + offsets + undrawn).tobytes())
    places = [(sequence, at) for sequence, start, stop in spans for at in range(start, stop)]
    words.extend([sequence.ids[at] for sequence, at in places] + zeros)
    words.extend([at for _, at in places] + zeros)
    words.extend(
        [sequence.pages[at // PAGE_SIZE] * PAGE_SIZE + at % PAGE_SIZE for sequence, at in places] + [-1] * spare
    )
    words.extend(starts + starts[-1:] * spare)
    words.extend([span.stop for span in spans] + zeros)
    for pages in [span.sequence.pages for span in spans] + [array("i")] * spare:
        words += pages[:width] + array("i", [-1]) * (width - len(pages))
    words.extend(wanted)
    return _Layout(tokens, len(spans) + spare, width, len(wanted)), torch.frombuffer(words, dtype=torch.int32)


def spare_rows(sequences: int, device: torch.device) -> int:
    """A GPU decodes 1, 2, 4 or a multiple of 8, since a few more rows cost it less than one more capture."""
    return 0 if device.type == "cpu" else -sequences % min(8, 1 << (sequences - 1).bit_length())


class Steps:
    """A cache, and the graphs that use it. It serves one call at a time.

    On a GPU, the id `vocabulary + row` stands for what the last step drew in that row.
    """

    @torch.inference_mode()
    def __init__(self, model: Model, pages: int, chunk: int) -> None:
        config, device = model.config, model.embedding.device
        # Attention reads a head's keys in one run, and rope_and_cache steps through all slots with one stride.
        shape = (2, len(model.layers), config.kv_heads, pages, PAGE_SIZE, config.head_size)
        keys, values = model.embedding.new_empty(shape).movedim(2, 4)
        frequencies = torch.tensor(config.rope.frequencies, dtype=torch.float32, device=device)
        positions = min(config.rope.context, pages * PAGE_SIZE)
        table = lf.rope_table(positions, config.head_size, frequencies=frequencies, scale=config.rope.scale)
        self.pages, rows = pages, chunk + spare_rows(chunk, device)
        self._model, self._device = model, device
        self._cache = Cache(list(keys), list(values), table)
        self._rows = torch.arange(rows, dtype=torch.int32, device=device)
        self._ones = torch.ones(rows, 1, dtype=torch.float32, device=device)
        self._graphs: Graphs[tuple[Tensor, Tensor, Tensor]] = Graphs(device)
        self._ids = torch.arange(config.vocabulary + rows, dtype=torch.int32, device=device)
        self._last_step: Any = None  # An event, on a GPU.

    def _forward(self, layout: _Layout, words: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        seeds, offsets, *parts = layout.unpacked(words)
        batch = Batch._make([*parts, self._rows, self._ones])
        if words.is_cuda:
            batch = batch._replace(ids=self._ids.index_select(0, batch.ids))
        if layout.tokens == layout.sequences:
            batch = batch._replace(query_starts=None)
        with torch._C._DisableAutocast():
            return self._model(batch, self._cache), seeds, offsets

    @contextlib.contextmanager
    def _in_turn(self) -> Iterator[None]:
        """A step may be on another stream than the last one."""
        stream = torch.cuda.current_stream(self._device) if self._device.type == "cuda" else None
        if stream is not None and self._last_step is not None:
            stream.wait_event(self._last_step)
        with torch.inference_mode():
            yield
        self._last_step = None if stream is None else stream.record_event()

    def wait(self) -> None:
        if self._last_step is not None:
            self._last_step.synchronize()

    def logits(self, spans: list[Span]) -> Tensor:
        """Of every token."""
        layout, words = _packed(spans, wants_all=True)
        with self._in_turn():
            return self._forward(layout, words.to(self._device))[0]

    def draw(self, spans: list[Span], sampling: Sampling, keep_logits: bool) -> Drawn:
        """A token's draw is numbered by its position, so a sequence goes on alike from any of its prefixes."""
        is_decoding = all(span.is_last and span.stop - span.start == 1 for span in spans)
        spare = spare_rows(len(spans), self._device) if is_decoding else 0
        layout, words = _packed(spans, wants_all=False, spare=spare)
        on_gpu = self._device.type == "cuda"

        def step(words: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            logits, seeds, offsets = self._forward(layout, words)
            logprobs, ids = lf.log_softmax(logits), lf.sample(logits, seeds, offsets, **sampling._asdict())
            if on_gpu:
                self._ids[logits.shape[1] :][: len(ids)].copy_(ids)
            return logits, logprobs, ids

        with self._in_turn():
            if is_decoding:
                logits, logprobs, ids = self._graphs.run((layout, sampling), step, words)
            else:
                logits, logprobs, ids = step(words.to(self._device))
            kept = logits.clone() if keep_logits else None
            logprobs = logprobs.gather(1, ids.clamp(min=0)[:, None])[:, 0]
            ids, logprobs = (each.to("cpu", non_blocking=True) for each in (ids, logprobs))
        own_step = self._last_step

        def read() -> Iterator[tuple[int, float]]:
            if on_gpu:
                own_step.synchronize()
            return zip(ids.tolist(), logprobs.tolist(), strict=True)

        return Drawn(kept, read, on_gpu and is_decoding)
