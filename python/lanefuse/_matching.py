"""Matrix products on the CPU with a GPU's bits."""

import contextlib
from collections.abc import Iterator
from typing import Literal

from . import _core

Unit = Literal["hopper", "blackwell", "ampere", "ada"]


@contextlib.contextmanager
def matching(unit: Unit | None) -> Iterator[None]:
    """Within this, the calling thread's matrix products on the CPU add as that GPU's tensor cores do.

    None asks for the CPU's own, quicker way again. Ops on a GPU, and ops without a matrix product, are unchanged.
    """
    before = _core.exchange_matching(unit)
    try:
        yield
    finally:
        _core.exchange_matching(before)
