"""What is known about a module in one situation, and for how long."""

import contextlib
import operator
import threading
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch._dynamo.comptime import comptime
from torch.utils._python_dispatch import _disable_current_modes

from .formula import Unfit
from .stand_in import MISSING, Path, Reader, Refused, fetch, summary


class Examiner(Protocol):
    def examine(self, reader: Reader, situation: Any) -> tuple[tuple[Path | None, ...], Any]:
        """Where the op's weights are, and its options. It may raise Unfit."""


class Family(Examiner, Protocol):
    """Modules that one of our ops can stand for. To add a family, write one of these and list it in selection.py."""

    inputs: tuple[int, ...]
    """How many tensors a call may have, with the least first. Those beyond the least may be None."""

    def may_include(self, module: nn.Module) -> bool:
        """Whether the module is worth examining."""

    def is_named_so(self, name: str, module: nn.Module) -> bool:
        """Whether a user would look for the module in the report. Names decide nothing else."""

    def survey(self, module: nn.Module) -> Iterator[list[Hashable]]:
        """Lists of situations to try when patching. One list will do, if its every situation is served or refused."""

    def situation(self, module: nn.Module, *inputs: Tensor) -> Hashable:
        """What a call's plan depends on, other than the module's attributes. It may raise Unfit."""

    def run(self, module: nn.Module, options: Any, *inputs_and_weights: Any) -> Any:
        """Our op. It may raise Unfit, before it does anything that must not be done twice."""


class Plan(NamedTuple):
    guards: tuple[tuple[Path, object], ...]
    """What the examination read, apart from the bindings."""
    bindings: tuple[tuple[Any, ...], ...]
    """Reader.bindings as columns: the owners, the names, a default for each, and the values."""
    weights: tuple[int, ...] = ()
    """The place among the guards of each of the op's weights, or -1 for none."""
    options: Any = None
    obstacle: str | None = None
    is_refused: bool = False
    """Whether the obstacle is only that the module is not made for such an input."""
    steers_gradients: bool = False


def _weights_if_valid(plan: Plan, module: nn.Module) -> tuple[Any, ...] | None:
    """None if the module is not as the plan found it."""
    owners, names, defaults, bound = plan.bindings
    if bound and not all(map(operator.is_, map(getattr, owners, names, defaults), bound)):
        return None
    values = []
    for path, seen in plan.guards:
        value = fetch(module, path)
        if value is not seen and (found := summary(value)) is not seen and found != seen:
            return None
        values.append(value)
    values.append(None)
    return tuple([values[place] for place in plan.weights])


# A model has many modules of one class, which share their plans. The newest come first.
_known: dict[Hashable, tuple[Plan, ...]] = {}
_MOST_VARIANTS = 256


def _find(family: Examiner, module: nn.Module, situation: Hashable) -> tuple[Plan, tuple[Any, ...] | None]:
    key = type(family), type(module), type(module).forward, situation
    for plan in _known.get(key, ()):
        if (weights := _weights_if_valid(plan, module)) is not None:
            return plan, weights
    plan = _examine(family, module, situation)
    _known[key] = (plan, *_known.get(key, ()))[:_MOST_VARIANTS]
    return plan, _weights_if_valid(plan, module)


def options_and_weights(family: Examiner, module: nn.Module, situation: Hashable) -> tuple[Any, tuple[Any, ...]]:
    """What Family.run needs. Raises Unfit if our op can't stand for the module in this situation."""
    if "parametrizations" in module._modules:  # To read such a weight runs code, which may cache or change things.
        raise Unfit("has a parametrized weight")
    if torch.compiler.is_dynamo_compiling():
        # The compiler can't trace an examination. It does trace the guards, and so compiles again when one fails.
        comptime(_find_for_the_compiler)
        plan = getattr(_for_the_compiler, _name_of_latest())
        weights = _weights_if_valid(plan, module)
    else:
        plan, weights = _find(family, module, situation)
    if plan.obstacle or weights is None:
        raise Unfit(plan.obstacle or "has an attribute that changes whenever it is read")
    if plan.steers_gradients and torch.is_grad_enabled():
        raise Unfit("stops or changes its gradients. Call it under torch.no_grad()")
    return plan.options, weights


class _CompiledPlans:
    """Each plan is an attribute of its own, since the compiler takes what it has read once to stay the same."""

    latest = ""


_for_the_compiler = _CompiledPlans()


def _find_for_the_compiler(context: Any) -> None:
    """Runs while options_and_weights is traced, with access to its locals."""
    family, module = (
        context.get_local(name)._i_will_not_complain_if_bc_breaks_VariableTracker().value
        for name in ("family", "module")
    )
    plan, _ = _find(family, module, context.get_local("situation").as_python_constant())
    _for_the_compiler.latest = f"plan_{id(plan)}"
    setattr(_for_the_compiler, _for_the_compiler.latest, plan)


@torch.compiler.assume_constant_result  # type: ignore[misc]
def _name_of_latest() -> str:
    return _for_the_compiler.latest


_one_at_a_time = threading.RLock()  # A probe silences warnings, which is a setting of the whole process.


@contextlib.contextmanager
def _apart_from_the_caller() -> Iterator[None]:
    """In inference mode, a tracer would be shown other ops."""
    with _disable_current_modes(), torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
        yield


def _what_was_read(reader: Reader) -> Plan:
    rows = [(owner, name, MISSING, value) for (owner, name), value in reader.bindings.items()]
    return Plan(tuple(reader.seen.items()), tuple(zip(*rows, strict=True)) or ((),) * 4)


def _examine(family: Examiner, module: nn.Module, situation: Hashable) -> Plan:
    reader = Reader(module)
    try:
        with _one_at_a_time, _apart_from_the_caller():
            paths, options = family.examine(reader, situation)
    except Unfit as reason:
        return _what_was_read(reader)._replace(obstacle=str(reason), is_refused=isinstance(reason, Refused))
    places = tuple(-1 if path is None else list(reader.seen).index(path) for path in paths)
    return _what_was_read(reader)._replace(
        weights=places, options=options, steers_gradients=reader.gradients.has_seen_one
    )


def obstacle_to_patching(family: Family, module: nn.Module) -> Plan | None:
    """A plan that says why the family can't take the module, if it can't."""
    failures = []
    for situations in family.survey(module):
        plans = [_find(family, module, each)[0] for each in situations]
        deciding = [plan for plan in plans if not plan.is_refused] or plans
        failure = next((plan for plan in deciding if plan.obstacle), None)
        if failure is None:
            return None
        failures.append(failure)
    return min(failures, key=lambda plan: plan.is_refused)
