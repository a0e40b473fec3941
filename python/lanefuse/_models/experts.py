"""transformers' experts modules that fused_experts can stand for."""

import operator
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import sympy
import torch
from torch import Tensor, nn

from .._arguments import FLOATS, autocast_dtype
from .exact import source_of
from .expert_layer import PROBE_HIDDEN, RULES, Gating, Layout, Options, Probe, recognise
from .formula import BranchWatcher, Tracer, Unfit, autocast_to
from .stand_in import MISSING, Path, Reader, input_names

# A class has code of its own, "eager", which transformers may replace by one of these at any time. They all compute
# what the class's flags and its _apply_gate say, so one can be examined for the rest.
_IMPLEMENTATIONS = ("batched_mm", "grouped_mm", "auto", "sonicmoe", "deepgemm", "lanefuse")


class Situation(NamedTuple):
    implementation: str | None
    top_k: int = 2
    dtype: torch.dtype = torch.float32
    weights_dtype: torch.dtype = torch.float32
    """Of the routing weights."""
    autocast: torch.dtype | None = None


class _RoutedProbe:
    """Every expert gets tokens."""

    def __init__(self, reader: Reader, layout: Layout, top_k: int) -> None:
        self._probe, self._layout = Probe(reader, layout), layout
        tokens = max(self._probe.experts, PROBE_HIDDEN, top_k) + 2  # Unlike any other size.
        self._row_counts = tokens, tokens * top_k
        self._ids = torch.arange(tokens * top_k, device="cpu").view(-1, top_k) % self._probe.experts
        self._hidden, self._weights = self._probe.drawn(tokens, PROBE_HIDDEN), self._probe.drawn(tokens, top_k)

    def _operands(self, situation: Situation) -> dict[str, Tensor]:
        inputs = dict(hidden=self._hidden.to(situation.dtype), weights=self._weights.to(situation.weights_dtype))
        return self._probe.weights(situation.autocast or situation.dtype) | inputs

    def _forward(self, situation: Situation, operands: dict[str, Tensor]) -> Any:
        inputs = operands["hidden"], self._ids.clone(), operands["weights"]
        return self._probe.forward(inputs, operands, {("config", "_experts_implementation"): situation.implementation})

    def trace(self, situation: Situation) -> Gating:
        tracer = Tracer(RULES)
        operands = {name: tracer.named(name, each) for name, each in self._operands(situation).items()}
        with autocast_to(situation.autocast, "cpu"), BranchWatcher(self._row_counts.__contains__), tracer:
            result = self._forward(situation, operands)
        gating = recognise(tracer.formula_of(result), self._layout, sympy.Symbol("weights"))
        if result.dtype is not situation.dtype:
            raise Unfit(f"turns {situation.dtype} into {result.dtype}")
        return gating

    def confirm(self, implementation: str) -> Options:
        situation = Situation(implementation)
        gating, operands = self.trace(situation), self._operands(situation)

        def module(hidden: Tensor) -> Any:
            return self._forward(situation, dict(operands, hidden=hidden))

        return self._probe.confirm(gating, module, self._hidden, self._ids, self._weights)


def routing_weights(given: Tensor) -> Tensor:
    """In float32, and unrounded if a patched router gave them."""
    lost = source_of(given)
    if not isinstance(lost, Tensor):
        return given.float()
    unrounded = given + lost  # The gradient still passes what was given.
    return unrounded.where(unrounded.to(given.dtype) == given, given)  # A write through .data leaves no other trace.


def _implementation_of(module: Any) -> str | None:
    implementation: str | None = module.config._experts_implementation
    return implementation


class Experts:
    inputs: tuple[int, ...] = (3,)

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
        if len(names := input_names(reader.module)) not in self.inputs:
            raise Unfit(f"takes ({', '.join(names)}), not tokens with their experts' ids and weights")
        if (is_transposed := reader.read("is_transposed")) is MISSING or reader.read("config") is MISSING:
            raise Unfit("doesn't use transformers' interface for experts")
        if situation.implementation not in (None, "eager", *_IMPLEMENTATIONS):
            raise Unfit(f"runs the experts implementation {situation.implementation!r}")
        layout = Layout(reader.read("has_gate") is not False, reader.read("has_bias") is True, is_transposed)
        if situation.dtype not in FLOATS or situation.weights_dtype not in FLOATS or situation.top_k == 0:
            raise Unfit(
                f"is given {situation.dtype} tokens, each with {situation.top_k} {situation.weights_dtype} weights"
            )
        probe = _RoutedProbe(reader, layout, situation.top_k)
        own, generic = probe.confirm("eager"), probe.confirm("batched_mm")
        if own != generic:
            raise Unfit("has other steps with another experts implementation")
        examined = "batched_mm" if situation.implementation in _IMPLEMENTATIONS else "eager"
        situation = situation._replace(implementation=examined)
        if situation != Situation(examined, situation.top_k) and probe.trace(situation) != own.gating:
            raise Unfit(f"has other steps in {situation.dtype} than in float32")
        return layout.paths, own

    def run(self, module: nn.Module, options: Options, *inputs_and_weights: Any) -> Tensor:
        hidden, ids, weights, gate_up, down, *biases = inputs_and_weights
        dtype = autocast_dtype(hidden.device) or hidden.dtype
        if hidden.dtype not in FLOATS or gate_up.dtype is not dtype or down.dtype is not dtype:
            raise Unfit(f"is asked for products in {dtype}, of {hidden.dtype} tokens and {down.dtype} weights")
        if hidden.dim() != 2 or ids.dim() != 2 or weights.dtype not in FLOATS:
            raise Unfit(
                f"is given tokens of {hidden.dim()} dimensions, ids of {ids.dim()}, and {weights.dtype} weights"
            )
        # An id past the last marks an expert that another rank holds. The eager code always passes over it.
        if getattr(module, "_is_expert_parallel", True) or _implementation_of(module) in (None, "eager"):
            ids = ids.masked_fill(ids == len(down), -1)
        return options.run(hidden.to(dtype), routing_weights(weights), ids, gate_up, down, *biases).to(hidden.dtype)


class SortedExperts:
    """Llama 4's. They take no routing: each expert gets an equal run of the rows."""

    inputs: tuple[int, ...] = (1,)
    _LAYOUT = Layout(gated=True, has_biases=False, is_transposed=True)

    def may_include(self, module: nn.Module) -> bool:
        return all(name in module._parameters for name in self._LAYOUT.names) and len(input_names(module)) == 1

    def is_named_so(self, name: str, module: nn.Module) -> bool:
        return self.may_include(module)

    def survey(self, module: nn.Module) -> Iterator[list[Hashable]]:
        yield [(torch.float32, 2)]

    def situation(self, module: nn.Module, *inputs: Tensor) -> Hashable:
        (hidden,) = inputs
        if (autocast := autocast_dtype(hidden.device)) not in (None, hidden.dtype):
            raise Unfit(f"is asked for products in {autocast}, of {hidden.dtype} tokens")
        return hidden.dtype, hidden.dim()

    def examine(self, reader: Reader, situation: Any) -> tuple[tuple[Path | None, ...], Options]:
        dtype, rank = situation
        if dtype not in FLOATS or rank != 2:
            raise Unfit(f"is given {rank} dimensions of {dtype}")
        probe = Probe(reader, self._LAYOUT)
        run = max(probe.experts, PROBE_HIDDEN) + 2  # Unlike any other size.
        hidden, tracer = probe.drawn(probe.experts * run, PROBE_HIDDEN), Tracer(RULES)
        weights = {name: tracer.named(name, each) for name, each in probe.weights(dtype).items()}
        tokens = tracer.named("hidden", hidden.to(dtype))
        with BranchWatcher((run, len(hidden)).__contains__), tracer:
            result = probe.forward((tokens,), weights, probe.hidden_size_attributes)
        gating = recognise(tracer.formula_of(result), self._LAYOUT, sympy.S.One)
        if result.dtype is not dtype:
            raise Unfit(f"turns {dtype} into {result.dtype}")

        def module(hidden: Tensor) -> Any:
            return probe.forward((hidden,), probe.weights(torch.float32), probe.hidden_size_attributes)

        return self._LAYOUT.paths, probe.confirm(gating, module, hidden, *self._routing(hidden, probe.experts))

    @staticmethod
    def _routing(hidden: Tensor, experts: int) -> tuple[Tensor, Tensor]:
        ids = torch.arange(experts, device=hidden.device)[:, None].expand(-1, hidden.shape[0] // experts).reshape(-1, 1)
        return ids, torch.ones_like(ids, dtype=torch.float32)

    def run(self, module: nn.Module, options: Options, *inputs_and_weights: Any) -> Tensor:
        hidden, *parameters = inputs_and_weights
        ids, weights = self._routing(hidden, len(parameters[0]))
        return options.run(hidden, weights, ids, *parameters)  # It refuses rows that the experts can't share equally.
