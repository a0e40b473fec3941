"""What a layer of experts may compute for fused_experts to stand for it, and the probe that checks it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import sympy
import torch
from sympy import Expr
from torch import Tensor

from .. import _activations
from .._generated import ops
from .calls import safe_to_keep
from .formula import PRODUCT_RULES, Rule, Unfit, exact, gelu, is_same, product, relu, sigmoid, silu, text_of, unchanged
from .stand_in import Path, Reader, check_weight, resized_attributes

MOST_EXPERTS = 1024
PROBE_HIDDEN, _PROBE_FFN = 12, 5

_at_most, _at_least = map(sympy.Function, ("min", "max"))

# gpt_oss also adds 1 to up.
ACTIVATIONS: dict[str, Rule] = {
    "silu": silu,
    "gelu": gelu,
    "gelu_tanh": lambda x: gelu(x, "tanh"),
    "relu": relu,
    "relu2": lambda x: relu(x) ** 2,
    "gpt_oss": lambda x: x * sigmoid(exact(1.702) * x),
}


def _accumulated(total: Expr, dim: int, index: object, term: Expr, alpha: float = 1) -> Expr:
    """Each expert's term has the same formula."""
    return term * alpha if total in (0, term * alpha) else total + term * alpha


def _masked(x: Expr, mask: object, value: Expr) -> Expr:
    if value != 0:
        raise Unfit(f"fills in {value}")
    return x


def _clamped(x: Expr, min: Expr | None = None, max: Expr | None = None) -> Expr:
    x = x if max is None else _at_most(x, max)
    return x if min is None else _at_least(x, min)


RULES: dict[str, Rule] = {
    **PRODUCT_RULES,
    **dict.fromkeys(("index", "index_select", "select", "slice", "split", "split_with_sizes", "repeat"), unchanged),
    "sum": unchanged,
    "index_add": _accumulated,
    "masked_fill": _masked,
    "relu": relu,
    "clamp": _clamped,
}


class Layout(NamedTuple):
    """What a module's attributes say of its weights."""

    gated: bool
    has_biases: bool
    is_transposed: bool

    @property
    def names(self) -> tuple[str, ...]:
        matrices = ("gate_up_proj" if self.gated else "up_proj", "down_proj")
        return matrices + (tuple(f"{name}_bias" for name in matrices) if self.has_biases else ())

    @property
    def paths(self) -> tuple[Path | None, ...]:
        return (*((name,) for name in self.names), None, None)[:4]

    def shapes(self, experts: int, hidden: int, ffn: int) -> list[list[int]]:
        """Of the weights as fused_experts takes them."""
        lines = 2 * ffn if self.gated else ffn
        return [[experts, lines, hidden], [experts, hidden, ffn], [experts, lines], [experts, hidden]][
            : len(self.names)
        ]


class Gating(NamedTuple):
    activation: str
    limit: float | None


class Options(NamedTuple):
    layout: Layout
    gating: Gating
    interleaved: bool

    def activated(self, sums: Tensor) -> Tensor:
        """The steps between the two products, in torch."""
        activation, limit = self.gating
        return _activations.activated(
            sums, activation, self.layout.gated, self.interleaved, torch.inf if limit is None else limit
        )

    def run(self, hidden: Tensor, weights: Tensor, ids: Tensor, *parameters: Any, quantization: Any = ()) -> Tensor:
        first, second, *biases = parameters
        if self.layout.is_transposed:
            first, second = first.mT, second.mT
        activation, limit = self.gating
        if limit is None and activation == "gpt_oss":  # It has one by default.
            limit = torch.inf
        rest: Any = (*biases, self.layout.gated, self.interleaved, limit, *quantization)
        return ops.fused_experts(
            safe_to_keep(hidden), safe_to_keep(weights), ids, first, second, activation, None, 1.0, None, *rest
        )


def recognise(formula: Expr, layout: Layout, weight: Expr) -> Gating:
    """`weight` multiplies each expert's result."""
    hidden, first, second, *biases = sympy.symbols(["hidden", *layout.names])
    first_bias, second_bias = biases or (0, 0)
    bounds = {each.args[1] for each in formula.atoms(_at_most)}
    limit = bounds.pop() if len(bounds) == 1 and all(each.is_number and each >= 0 for each in bounds) else None
    gate = _clamped(product(hidden, first) + first_bias, max=limit)
    up = _clamped(gate, min=None if limit is None else -limit)
    for name, activation in ACTIVATIONS.items():
        activated = activation(gate) * (up + int(name == "gpt_oss") if layout.gated else 1)
        if (layout.gated or name != "gpt_oss") and is_same(
            formula, weight * (product(activated, second) + second_bias)
        ):
            return Gating(name, None if limit is None else float(limit))
    raise Unfit(f"computes {text_of(formula)}")


class Probe:
    """A module's weights at small sizes, since real ones may not fit the CPU. It has all the experts."""

    def __init__(self, reader: Reader, layout: Layout) -> None:
        self._reader, self._layout = reader, layout
        self._generator = torch.Generator().manual_seed(0)
        self.experts, hidden, _ = self._sizes()
        self._weights = [self.drawn(*shape) for shape in layout.shapes(self.experts, PROBE_HIDDEN, _PROBE_FFN)]
        self.hidden_size_attributes = resized_attributes(reader.module, {hidden: PROBE_HIDDEN})

    def _sizes(self) -> list[int]:
        shapes = []
        for name in self._layout.names:
            if not isinstance(weight := self._reader.read(name), Tensor):
                raise Unfit(f"has no {name}")
            check_weight(name, weight)
            shape = list(weight.shape)
            shapes.append([*shape[:1], *shape[:0:-1]] if self._layout.is_transposed else shape)
        if len(shapes[1]) != 3 or shapes != self._layout.shapes(*shapes[1]):
            raise Unfit(f"has weights of shapes {' and '.join(map(str, shapes))}")
        if not 0 < shapes[1][0] <= MOST_EXPERTS:
            raise Unfit(f"has {shapes[1][0]} experts, and fused_experts takes up to {MOST_EXPERTS}")
        return shapes[1]

    def drawn(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator, dtype=torch.float32, device="cpu")

    def weights(self, dtype: torch.dtype) -> dict[str, Tensor]:
        """As the module would hold them."""
        stored = [
            each.mT.contiguous() if self._layout.is_transposed and each.dim() == 3 else each for each in self._weights
        ]
        return {name: each.to(dtype) for name, each in zip(self._layout.names, stored, strict=True)}

    def forward(self, inputs: tuple[Tensor, ...], weights: dict[str, Tensor], overrides: dict[Path, object]) -> Any:
        def probe_for(name: str, weight: Tensor) -> Tensor:
            if name not in self._layout.names:
                raise Unfit(f"also uses {name}")
            return weights[name]

        return self._reader.run_forward(inputs, probe_for, overrides)

    def _expected(self, options: Options, hidden: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
        first, second, *biases = (each[ids] for each in self._weights)
        first_bias, second_bias = biases or (0, 0)
        activated = options.activated(torch.einsum("th,tkfh->tkf", hidden, first) + first_bias)
        results = torch.einsum("tkf,tkhf->tkh", activated, second) + second_bias
        return torch.einsum("tkh,tk->th", results, weights)

    def confirm(self, gating: Gating, module: Callable[[Tensor], Tensor], hidden: Tensor, *routing: Tensor) -> Options:
        """The formula against the module itself, in float32. `routing` is the ids and the weights that it uses."""

        def agrees(options: Options, hidden: Tensor) -> bool:
            theirs, expected = module(hidden), self._expected(options, hidden, *routing)
            # The floor is for a token whose gates are all shut, where an activation's own rounding is all there is.
            allowed = 1e-3 * expected.norm(dim=-1) + 1e-6 * expected.abs().max()
            return theirs.shape == expected.shape and not ((theirs - expected).norm(dim=-1) > allowed).any()

        for interleaved in (False, True):
            options = Options(self._layout, gating, interleaved)
            if agrees(options, hidden) and agrees(options, hidden * 1e3):
                return options
        raise Unfit("pairs or weighs its rows in another way than fused_experts")
