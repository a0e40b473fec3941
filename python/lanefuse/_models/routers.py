"""Routers that linear and fused_topk can stand for: a softmax of one product, and its best few."""

import operator
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import sympy
import torch
from torch import Tensor, nn

from .._arguments import FLOATS, autocast_dtype
from .._generated import ops
from .calls import safe_to_keep
from .exact import with_source
from .expert_layer import MOST_EXPERTS
from .formula import INPUT, PRODUCT_RULES, BranchWatcher, Rule, Unfit, autocast_to, is_same, text_of
from .linears import Layer, Situation, TracerWithoutProducts, matrices_of, probes_for, recognise_layer
from .stand_in import Path, Reader, check_one_input, paths_of

_MOST_CHOICES = 32
_softmax, _best, _total = map(sympy.Function, ("softmax", "topk", "sum"))
_RULES: dict[str, Rule] = {
    **PRODUCT_RULES,
    **{
        name: lambda x, *_, step=step, **__: step(x)
        for name, step in (("_softmax", _softmax), ("topk", _best), ("sum", _total))
    },
}
_LOGITS, _WEIGHTS, _IDS = range(3)


class Options(NamedTuple):
    top_k: int
    renormalize: bool
    product_dtype: torch.dtype
    results: tuple[tuple[int, torch.dtype], ...]
    """Whether each is the logits, the weights or the ids, and its dtype."""


def _renormalizes(weights: sympy.Expr, logits: sympy.Expr) -> bool:
    best = _best(_softmax(logits))
    if not any(is_same(weights, each) for each in (best, best / _total(best), _softmax(_best(logits)))):
        raise Unfit(f"computes {text_of(weights.subs(INPUT, sympy.Symbol('x')))}")
    return not is_same(weights, best)


def _trace(reader: Reader, situation: Situation, tokens: int) -> tuple[Layer, Options]:
    """As for a linear layer, it reads no value back."""
    tracer = TracerWithoutProducts(_RULES)
    shape = [tokens] * (situation.rank - 1) + [situation.width]
    x = tracer.named(INPUT.name, torch.ones(shape, dtype=situation.dtype, device=situation.device))
    _, probe_for = probes_for(tracer, situation.device)
    with autocast_to(situation.autocast, situation.device.type), BranchWatcher(lambda size: size % tokens == 0), tracer:
        results = reader.run_forward((x,), probe_for)
    if type(results) is not tuple or not all(isinstance(each, Tensor) and each.dim() == 2 for each in results):
        raise Unfit("returns something other than a tuple of matrices")
    formulas = [tracer.formula_of(each) if each.is_floating_point() else None for each in results]
    roles = [_IDS if each is None else _WEIGHTS if each.has(_best) else _LOGITS for each in formulas]
    if sorted(roles) not in ([_WEIGHTS, _IDS], [_LOGITS, _WEIGHTS, _IDS]):
        raise Unfit("returns other things than logits, weights and ids")
    weights: Any = formulas[roles.index(_WEIGHTS)]
    logits = min((each.args[0] for each in weights.atoms(_best, _softmax)), key=sympy.count_ops)
    if _LOGITS in roles and not is_same(formulas[roles.index(_LOGITS)], logits):
        raise Unfit("returns other logits than it chooses by")
    described = tuple((role, each.dtype) for role, each in zip(roles, results, strict=True))
    top_k = results[roles.index(_IDS)].shape[1]
    return recognise_layer(logits), Options(top_k, _renormalizes(weights, logits), tracer.product_dtype, described)


def _confirm(reader: Reader, situation: Situation, tokens: int, layer: Layer, options: Options) -> None:
    """The formula against the module itself, in float32, with each expert the best for some token."""
    generator, matrix = torch.Generator().manual_seed(0), reader.read(layer.weight)

    def drawn(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")

    weights = {name: drawn(*reader.read(name).shape) / situation.width**0.5 for name in layer if name}
    if matrix.shape[1] != situation.width or len(matrix) > MOST_EXPERTS or options.top_k > _MOST_CHOICES:
        raise Unfit(f"chooses {options.top_k} experts by a weight of shape {list(matrix.shape)}")
    x = drawn(tokens, situation.width)
    x[: len(matrix)] += 8 * weights[layer.weight]
    theirs = reader.run_forward((x[(None,) * (situation.rank - 2)],), lambda name, _: weights[name])
    logits = torch.nn.functional.linear(x, weights[layer.weight], weights.get(layer.bias or ""))
    best, ids = logits.topk(options.top_k)
    expected = logits, best.softmax(-1) if options.renormalize else logits.softmax(-1).gather(1, ids), ids
    for (role, _), result in zip(options.results, theirs, strict=True):
        if result.shape != expected[role].shape or not torch.allclose(
            result.float(), expected[role].float(), 1e-4, 1e-4
        ):
            raise Unfit("chooses or orders its experts in another way than fused_topk")


class Routers:
    inputs: tuple[int, ...] = (1,)

    def may_include(self, module: nn.Module) -> bool:
        matrices = matrices_of(module)
        return len(matrices) == 1 and 0 < len(matrices[0]) <= MOST_EXPERTS and not module._modules

    def is_named_so(self, name: str, module: nn.Module) -> bool:
        return type(module).__name__.endswith("Router") and len(matrices_of(module)) == 1

    def survey(self, module: nn.Module) -> Iterator[list[Hashable]]:
        (matrix,) = matrices_of(module)
        dtype = matrix.dtype if matrix.dtype in FLOATS else torch.float32
        yield [Situation(dtype, torch.device("cpu"), None, 2, matrix.shape[1])]

    def situation(self, module: nn.Module, *inputs: Tensor) -> Hashable:
        (x,) = inputs
        return x.dtype, x.device, autocast_dtype(x.device), x.dim(), operator.index(x.shape[-1]) if x.dim() else 0

    def examine(self, reader: Reader, situation: Any) -> tuple[tuple[Path | None, ...], Options]:
        situation = Situation(*situation)
        check_one_input(reader.module)
        if situation.dtype not in FLOATS or situation.rank not in (2, 3):
            raise Unfit(f"is given {situation.rank} dimensions of {situation.dtype}")
        (matrix,) = matrices_of(reader.module)
        # So that only a number of tokens is a multiple of it.
        tokens = next(
            each for each in range(_MOST_CHOICES + 1, 2 * MOST_EXPERTS) if all(size % each for size in matrix.shape)
        )
        layer, options = _trace(reader, situation, tokens)
        _confirm(reader, situation, len(matrix) + tokens, layer, options)
        return paths_of(*layer), options

    def run(self, module: nn.Module, options: Options, *inputs_and_weights: Any) -> Any:
        x, weight, bias = [None if each is None else each.to(options.product_dtype) for each in inputs_and_weights]
        assert x is not None and weight is not None
        logits = ops.linear(x.flatten(0, -2), weight, bias, None, False, None, None)
        returned = next((logits.to(dtype) for role, dtype in options.results if role == _LOGITS), logits)
        if returned.dtype in (logits.dtype, torch.float32):  # So that its hooks see the gradient.
            logits = returned
        exact = logits, *ops.fused_topk(safe_to_keep(logits), options.top_k, "softmax", options.renormalize, None, 1, 1)
        results = []
        for role, dtype in options.results:
            # A model may write over it.
            result = exact[role].to(dtype, copy=role != _LOGITS and exact[role].requires_grad)
            if role == _WEIGHTS and dtype is not torch.float32:
                result = with_source(result, exact[role].detach() - result.detach())
            results.append(result)
        return tuple(results)
