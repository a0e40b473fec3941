"""RoPE's frequencies, as a config scales them.

They are worked out in decimal, since the last bit of pow and log differs among machines.
"""

import decimal
import math
from decimal import Decimal
from typing import NamedTuple

from .options import Options

_FULL_TURN = Decimal(math.tau)


class Rope(NamedTuple):
    frequencies: tuple[float, ...]
    scale: float
    context: int
    """The most tokens that a sequence may have."""


def _share(value: Decimal) -> Decimal:
    return min(max(value, Decimal(0)), Decimal(1))


def _llama3(options: Options, frequencies: list[Decimal], trained: int) -> list[Decimal]:
    """The share of each frequency that is slowed, by the turns that it made in training."""
    low = options.number("low_freq_factor")
    high = Decimal(options.number("high_freq_factor", above=low))
    return [_share((high - trained * each / _FULL_TURN) / (high - Decimal(low))) for each in frequencies]


def _yarn(options: Options, count: int, base: Decimal, trained: int) -> list[Decimal]:
    """The same, by the frequency's index."""

    def index_with(turns: float) -> Decimal:
        return count * (trained / (Decimal(turns) * _FULL_TURN)).ln() / base.ln()

    first, last = index_with(options.number("beta_fast", 32)), index_with(options.number("beta_slow", 1))
    if options.flag("truncate", True):
        first, last = Decimal(math.floor(first)), Decimal(math.ceil(last))
    first, last = max(first, Decimal(0)), min(last, Decimal(2 * count - 1))
    return [_share((index - first) / (last - first or Decimal("0.001"))) for index in range(count)]


def _yarn_scale(options: Options, factor: Decimal) -> float:
    def gain(weight: float) -> Decimal:
        return 1 + Decimal(weight) * max(factor, Decimal(1)).ln() / 10

    above, below = options.number("mscale", 0), options.number("mscale_all_dim", 0)
    return options.number("attention_factor", float(gain(above) / gain(below) if above and below else gain(1)))


def read_rope(options: Options, head_size: int, base: float, context: int) -> Rope:
    """From a config's rope_parameters or rope_scaling. Those may override the base."""
    kinds = ("default", "linear", "llama3", "yarn")
    kind = options.choice("rope_type", *kinds, default=options.choice("type", *kinds, default="default"))
    options.only("partial_rotary_factor", 1)
    with decimal.localcontext(decimal.Context(prec=30)):
        theta, count = Decimal(options.number("rope_theta", base, above=1)), head_size // 2
        frequencies = [(theta.ln() * -index / count).exp() for index in range(count)]
        factor = Decimal(1 if kind == "default" else options.number("factor"))
        trained = options.count("original_max_position_embeddings", context)
        slowed, scale = [Decimal(1)] * count, 1.0
        if kind == "llama3":
            slowed = _llama3(options, frequencies, trained)
        elif kind == "yarn":
            slowed, scale = _yarn(options, count, theta, trained), _yarn_scale(options, factor)
            context = max(context, int(trained * factor))  # Qwen's configs keep the length from before the scaling.
        options.refuse_unread()
        pairs = zip(frequencies, slowed, strict=True)
        return Rope(tuple(float(each * (1 - share + share / factor)) for each, share in pairs), scale, context)
