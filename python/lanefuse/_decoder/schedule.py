"""Decides which tokens run together, and in which pages of the cache they lie."""

import collections
import dataclasses
from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

PAGE_SIZE = 128  # Attention's block of keys.


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE_SIZE)


@dataclasses.dataclass
class Sequence:
    index: int
    ids: list[int]
    most_tokens: int
    """How long it may grow."""
    seed: int = 0
    cached: int = 0
    pages: "array[int]" = dataclasses.field(default_factory=lambda: array("i"))


class Span(NamedTuple):
    """The tokens of a sequence that one step computes."""

    sequence: Sequence
    start: int
    stop: int

    @property
    def is_last(self) -> bool:
        return self.stop == len(self.sequence.ids)


def schedule(sequences: Iterable[Sequence], pages: int, max_batch: int, chunk: int) -> Iterator[list[Span]]:
    """Gives each step's spans, of at most `chunk` tokens in all.

    The caller may append an id to a sequence whose last token has just run; if it doesn't, or takes ids back, the
    sequence is over. A sequence waits until there are pages for all that it may grow to, so none is ever put back.
    """
    waiting, free = collections.deque(sequences), array("i", range(pages))
    running: list[Sequence] = []
    while waiting or running:
        while waiting and len(running) < max_batch and (needed := pages_for(waiting[0].most_tokens)) <= len(free):
            waiting[0].pages, free = free[:needed], free[needed:]
            running.append(waiting.popleft())

        spans, room = [], chunk
        for sequence in running:  # The oldest come first, so those that decode don't wait for a prompt.
            if count := min(len(sequence.ids) - sequence.cached, room):
                spans.append(Span(sequence, sequence.cached, sequence.cached + count))
                sequence.cached += count
                room -= count
        yield spans

        for sequence in running:
            if sequence.cached >= len(sequence.ids):
                free = sequence.pages + free  # Used pages come first, since a CPU pays only for those it touches.
        running = [each for each in running if each.cached < len(each.ids)]
