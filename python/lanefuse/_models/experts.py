"""transformers' experts modules that fused_experts can stand for."""

import operator
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import sympy
import torch
import torch.nn.functional as F
from sympy import Expr
from torch import Tensor, nn

from .._generated import ops
from .formula import (
    FLOATS,
    BranchWatcher,
    Rule,
    Tracer,
    Unfit,
    autocast_dtype,
    gelu,
    is_same,
    matmul,
    silu,
    text_of,
    unchanged,
)
from .stand_in import MISSING, Path, Reader, check_weight, input_names

_MOST_EXPERTS = 1024
_WEIGHTS = ("gate_up_proj", "down_proj")
_PROBE_HIDDEN, _PROBE_FFN = 12, 5

# A class has code of its own, "eager", which transformers may replace by one of these at any time. They all compute
# what the class's flags and its _apply_gate say, so one can be examined for the rest.
_IMPLEMENTATIONS = ("batched_mm", "grouped_mm", "auto", "sonicmoe", "deepgemm", "lanefuse")

# As a formula, and on tensors.
_ACTIVATIONS: dict[str, tuple[Rule, Callable[[Tensor], Tensor]]] = {
    "silu": (silu, F.silu),
    "gelu": (gelu, F.gelu),
    "gelu_tanh": (lambda x: gelu(x, "tanh"), lambda x: F.gelu(x, approximate="tanh")),
}


class Situation(NamedTuple):
    implementation: str | None
    top_k: int = 2
    dtype: torch.dtype = torch.float32
    weights_dtype: torch.dtype = torch.float32
    """Of the routing weights."""
    autocast: torch.dtype | None = None


class Options(NamedTuple):
    activation: str
    is_transposed: bool


def _accumulated(total: Expr, dim: int, index: object, term: Expr, alpha: float = 1) -> Expr:
    """Each expert's term has the same formula."""
    return term * alpha if total in (0, term * alpha) else total + term * alpha


def _masked(x: Expr, mask: object, value: Expr) -> Expr:
    if value != 0:
        raise Unfit(f"fills in {value}")
    return x


def _product(a: Expr, b: Expr) -> Expr:
    """Which side the weights are on depends only on their layout."""
    return matmul(*sorted((a, b), key=sympy.default_sort_key))


_RULES: dict[str, Rule] = {
    **dict.fromkeys(("index", "index_select", "select", "slice", "split", "split_with_sizes", "repeat"), unchanged),
    **dict.fromkeys(("t", "transpose", "permute", "sum"), unchanged),
    "mm": _product,
    "bmm": _product,
    "index_add": _accumulated,
    "masked_fill": _masked,
}


def _recognise(formula: Expr) -> str:
    hidden, weights, gate_up, down = sympy.symbols(["hidden", "weights", *_WEIGHTS])
    projected = _product(hidden, gate_up)
    for name, (activation, _) in _ACTIVATIONS.items():
        if is_same(formula, weights * _product(activation(projected) * projected, down)):
            return name
    raise Unfit(f"computes {text_of(formula)}")


def _expert_count(reader: Reader, is_transposed: bool) -> int:
    shapes = []
    for name in _WEIGHTS:
        if not isinstance(weight := reader.read(name), Tensor):
            raise Unfit(f"has no {name}")
        check_weight(name, weight)
        shape = list(weight.shape)
        shapes.append([*shape[:1], *shape[:0:-1]] if is_transposed else shape)
    gate_up, down = shapes
    if len(down) != 3 or gate_up != [down[0], 2 * down[2], down[1]]:
        raise Unfit(f"has weights of shapes {gate_up} and {down}")
    if not 0 < down[0] <= _MOST_EXPERTS:
        raise Unfit(f"has {down[0]} experts, and fused_experts takes up to {_MOST_EXPERTS}")
    return down[0]


class _Probe:
    """Every expert gets tokens, but the matrices are small, since real ones may not fit the CPU."""

    def __init__(self, reader: Reader, experts: int, is_transposed: bool, top_k: int) -> None:
        generator = torch.Generator().manual_seed(0)

        def drawn(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")

        tokens = max(experts, _PROBE_HIDDEN, top_k) + 2  # Unlike any other size.
        self._reader, self._is_transposed = reader, is_transposed
        self._row_counts = tokens, tokens * top_k
        self._matrices = drawn(experts, 2 * _PROBE_FFN, _PROBE_HIDDEN), drawn(experts, _PROBE_HIDDEN, _PROBE_FFN)
        self._ids = torch.arange(tokens * top_k, device="cpu").view(-1, top_k) % experts
        self._hidden, self._weights = drawn(tokens, _PROBE_HIDDEN), drawn(tokens, top_k)

    def _operands(self, situation: Situation) -> dict[str, Tensor]:
        stored = [each.mT.contiguous() if self._is_transposed else each for each in self._matrices]
        matrices = (each.to(situation.autocast or situation.dtype) for each in stored)
        inputs = dict(hidden=self._hidden.to(situation.dtype), weights=self._weights.to(situation.weights_dtype))
        return dict(zip(_WEIGHTS, matrices, strict=True)) | inputs

    def _forward(self, situation: Situation, operands: dict[str, Tensor]) -> Any:
        def probe_for(name: str, weight: Tensor) -> Tensor:
            if name not in _WEIGHTS:
                raise Unfit(f"also uses {name}")
            return operands[name]

        overrides: dict[Path, object] = {("config", "_experts_implementation"): situation.implementation}
        inputs = operands["hidden"], self._ids.clone(), operands["weights"]
        return self._reader.run_forward(inputs, probe_for, overrides)

    def trace(self, situation: Situation) -> str:
        """The activation."""
        tracer = Tracer(_RULES)
        operands = {name: tracer.named(name, each) for name, each in self._operands(situation).items()}
        autocast = torch.autocast("cpu", situation.autocast, enabled=situation.autocast is not None)
        with autocast, BranchWatcher(self._row_counts.__contains__), tracer:
            result = self._forward(situation, operands)
        activation = _recognise(tracer.formula_of(result))
        if result.dtype is not situation.dtype:
            raise Unfit(f"turns {situation.dtype} into {result.dtype}")
        return activation

    def confirm(self, implementation: str) -> str:
        """The activation in float32, where the formula can be checked against the module itself."""
        situation = Situation(implementation)
        activation, operands = self.trace(situation), self._operands(situation)
        gate_up, down = (each[self._ids] for each in self._matrices)
        for hidden in (self._hidden, self._hidden * 1e3):
            theirs = self._forward(situation, dict(operands, hidden=hidden))
            gate, up = torch.einsum("th,tkfh->tkf", hidden, gate_up).chunk(2, -1)
            expected = torch.einsum("tkf,tkhf,tk->th", _ACTIVATIONS[activation][1](gate) * up, down, self._weights)
            # The floor is for a token whose gates are all shut, where an activation's own rounding is all there is.
            allowed = 1e-3 * expected.norm(dim=-1) + 1e-6 * expected.abs().max()
            if theirs.shape != expected.shape or ((theirs - expected).norm(dim=-1) > allowed).any():
                raise Unfit("pairs or weighs its rows in another way than fused_experts")
        return activation


def _implementation_of(module: Any) -> str | None:
    implementation: str | None = module.config._experts_implementation
    return implementation


class Experts:
    inputs = 3

    def may_include(self, module: nn.Module) -> bool:
        return hasattr(module, "_apply_gate")

    def is_named_so(self, name: str, module: nn.Module) -> bool:
        return self.may_include(module) or type(module).__name__.endswith("Experts") or name.endswith(".experts")

    def survey(self, module: nn.Module) -> Iterator[list[Hashable]]:
        yield [Situation(getattr(getattr(module, "config", None), "_experts_implementation", None))]

    def situation(self, module: nn.Module, *inputs: Tensor) -> Hashable:
        hidden, ids, weights = inputs
        top_k = operator.index(ids.shape[-1]) if ids.dim() == 2 else 2  # run() refuses other ranks.
        return _implementation_of(module), top_k, hidden.dtype, weights.dtype, autocast_dtype(hidden.device)

    def examine(self, reader: Reader, situation: Any) -> tuple[tuple[Path | None, ...], Options]:
        situation = Situation(*situation)
        if isinstance(reader.module, (nn.ModuleList, nn.ModuleDict)):
            raise Unfit("keeps each expert in a module of its own")
        if len(names := input_names(reader.module)) != self.inputs:
            raise Unfit(f"takes ({', '.join(names)}), not tokens with their experts' ids and weights")
        if (is_transposed := reader.read("is_transposed")) is MISSING or reader.read("config") is MISSING:
            raise Unfit("doesn't use transformers' interface for experts")
        if situation.implementation not in (None, "eager", *_IMPLEMENTATIONS):
            raise Unfit(f"runs the experts implementation {situation.implementation!r}")
        experts = _expert_count(reader, is_transposed)
        if situation.dtype not in FLOATS or situation.weights_dtype not in FLOATS or situation.top_k == 0:
            raise Unfit(
                f"is given {situation.dtype} tokens, each with {situation.top_k} {situation.weights_dtype} weights"
            )
        probe = _Probe(reader, experts, is_transposed, situation.top_k)
        own, generic = probe.confirm("eager"), probe.confirm("batched_mm")
        if own != generic:
            raise Unfit(f"has the activation {own} or {generic}, depending on the experts implementation")
        examined = "batched_mm" if situation.implementation in _IMPLEMENTATIONS else "eager"
        situation = situation._replace(implementation=examined)
        if situation != Situation(examined, situation.top_k) and (other := probe.trace(situation)) != own:
            raise Unfit(f"has the activation {own} or {other}, depending on the dtype")
        return tuple((name,) for name in _WEIGHTS), Options(own, is_transposed)

    def run(self, module: nn.Module, options: Options, *inputs_and_weights: Any) -> Tensor:
        hidden, ids, weights, gate_up, down = inputs_and_weights
        device = hidden.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else hidden.dtype
        if hidden.dtype not in FLOATS or gate_up.dtype is not dtype or down.dtype is not dtype:
            raise Unfit(f"is asked for products in {dtype}, of {hidden.dtype} tokens and {down.dtype} weights")
        if hidden.dim() != 2 or ids.dim() != 2 or weights.dtype not in FLOATS:
            raise Unfit(
                f"is given tokens of {hidden.dim()} dimensions, ids of {ids.dim()}, and {weights.dtype} weights"
            )
        if options.is_transposed:
            gate_up, down = gate_up.mT, down.mT
        # An id past the last marks an expert that another rank holds. The eager code always passes over it.
        if getattr(module, "_is_expert_parallel", True) or _implementation_of(module) in (None, "eager"):
            ids = ids.masked_fill(ids == len(down), -1)
        routing = (weights.float(), ids, gate_up, down, options.activation, None, 1.0, None)
        return ops.fused_experts(hidden.to(dtype), *routing).to(hidden.dtype)
