"""Turns a C++ kernel into an op that PyTorch can trace, compile and capture."""

import functools
import inspect
import json
import numbers
import uuid
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.utils._pytree import tree_leaves, tree_map_only

from . import _core
from ._core import is_addressable, is_plain, is_plain_but_for_autograd
from ._gradients import (
    Gradients,
    Unread,
    refuse_backward,
    refuse_backward_of_writes,
    refuse_forward_mode,
    register_backward,
)
from ._memory import aligned_twins, bytes_of, refuse_missing_storage

Kernel = Callable[..., None]
P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
Backward = TypeVar("Backward", bound=Callable[..., Gradients])


class Committed(Protocol):
    """An op object: its kernel, and the text from which a compiled graph makes another."""

    _kernel: Kernel
    _recipe: str


def kernel_from(recipe: str) -> Any:
    name, config = json.loads(recipe)
    return getattr(_core, name)(**config)


_shared_kernel_from = functools.lru_cache(maxsize=256)(kernel_from)


def _schema(body: Callable[..., object], mutates: Sequence[str]) -> str:
    signature = inspect.signature(body, eval_str=True)
    recipe = inspect.Parameter("op_object", inspect.Parameter.POSITIONAL_OR_KEYWORD, default="", annotation=str)

    def prototype() -> None: ...

    parameters = [*list(signature.parameters.values())[1:], recipe]
    prototype.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return torch.library.infer_schema(prototype, mutates_args=mutates)


class TorchOp(Protocol[P, R_co]):
    """What torch_op returns: the function that it decorates, without the kernel."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    def register_backward(self, function: Backward, *, unread: Unread | None = None) -> Backward:
        """Makes the op differentiable, and returns the function, so that this serves as a decorator.

        The function takes the gradient of the result first, or a list if there are several. Its other parameters name
        what it needs, and only that is saved: any of the op's arguments, `output` or `output_0`, `output_1` and so on,
        and `needs`, the set of the arguments that need gradients. It gives the gradients of the op's tensors, in their
        order or as a dict by name.

        Args:
            unread: from a call's arguments as a dict and its `needs`, the names of tensors whose values the function
                won't read this time. It then gets only their shapes and dtypes.
        """

    def _through(self, owner: Committed, *args: Any) -> R_co:
        """The same call with an op object's kernel, which holds it to the commitments."""


def _run_on_aligned_memory(op: str, run: Callable[..., R], arguments: dict[str, Any], mutates: Sequence[str]) -> R:
    tensors = [
        (name, each) for name, value in arguments.items() for each in tree_leaves(value) if isinstance(each, Tensor)
    ]
    for name, tensor in tensors:
        refuse_missing_storage(op, name, tensor)
    twins = aligned_twins(tensor for _, tensor in tensors)
    result = run(*tree_map_only(Tensor, lambda each: twins.get(id(each), each), list(arguments.values())))
    for name, tensor in tensors:
        if name in mutates and id(tensor) in twins:
            bytes_of(tensor).copy_(bytes_of(twins[id(tensor)]))
    return result


def _functionalizable(definition: Any, written: Sequence[str]) -> Callable[..., Any]:
    """torch.compile turns an op's writes into new tensors by itself, but torch.func.functionalize refuses them."""
    parameters = definition._opoverload._schema.arguments

    def call(*args: Any, **kwargs: Any) -> Any:
        layer = None if is_dynamo_compiling() else torch._C._functorch.peek_interpreter_stack()
        if layer is None or layer.key() != torch._C._functorch.TransformType.Functionalize:
            return definition(*args, **kwargs)
        from torch._higher_order_ops.auto_functionalize import auto_functionalized

        by_name = {each.name: each.default_value for each in parameters if each.has_default_value()}
        by_name |= dict(zip((each.name for each in parameters), args, strict=False)) | kwargs
        outputs = auto_functionalized(definition._opoverload, **by_name)
        results, values = outputs[: -len(written)], outputs[-len(written) :]
        for target, value in zip(tree_leaves([by_name[each] for each in written]), tree_leaves(values), strict=True):
            target.copy_(value)
        return results[0] if len(results) == 1 else results

    return call


def _register(name: str, kernel: Kernel, mutates: Sequence[str], body: Callable[..., R]) -> Callable[..., R]:
    names = list(inspect.signature(body).parameters)[1:]
    count, op = len(names), name.rpartition(":")[2]

    def run(*args: Any) -> R:
        refuse_forward_mode(name)
        recipe = args[count] if len(args) > count else ""
        chosen = _shared_kernel_from(recipe) if recipe.startswith("[") else kernel
        if is_addressable(args):
            return body(chosen, *args[:count])
        return _run_on_aligned_memory(
            op, functools.partial(body, chosen), dict(zip(names, args, strict=False)), mutates
        )

    def fake(*args: Any) -> R:
        # One meta tensor is enough for torch to call this, which would leave real outputs unwritten.
        on_meta = {each: value.is_meta for each, value in zip(names, args, strict=False) if isinstance(value, Tensor)}
        for meta in filter(on_meta.get, on_meta):
            if not all(on_meta[each] for each in (next(iter(on_meta)), *mutates)):
                raise ValueError(f"{op}: {meta} is on meta, but other tensors are not")
        return body(lambda *_: None, *args[:count])

    definition = torch.library.custom_op(name, run, mutates_args=mutates, schema=_schema(body, mutates))
    definition.register_fake(fake)
    if mutates:
        refuse_backward_of_writes(definition, name, [names.index(each) for each in mutates])
        return _functionalizable(definition, [each for each in names if each in mutates])
    refuse_backward(definition, name)
    return definition


def _refuse_wrong_types(op: str, parameters: Sequence[inspect.Parameter], args: Sequence[object]) -> None:
    """For arguments that made the allocation fail, before C++ saw them."""
    for parameter, value in zip(parameters, args, strict=False):
        for hint, kind, meaning in ((Tensor, Tensor, "a tensor"), (int, numbers.Integral, "an integer")):
            if parameter.annotation is hint and not isinstance(value, kind):
                raise ValueError(f"{op}: {parameter.name} must be {meaning}, but is of type {type(value).__name__}")


def _recording(
    name: str, run: Callable[..., R], remember: Callable[..., None], backward: Callable[..., Any]
) -> Callable[..., R]:
    """An eager call that autograd records. Through the dispatcher, a step of training would wait for Python."""

    def forward(ctx: Any, *args: Any) -> R:
        result = run(*args)
        remember(ctx, args, result)
        return result

    steps = dict(forward=staticmethod(forward), backward=staticmethod(backward))
    return type(name.replace("::", "_"), (torch.autograd.Function,), steps).apply  # type: ignore[attr-defined, no-any-return]


def _make_op(name: str, kernel: Kernel, mutates: Sequence[str], body: Callable[..., Any]) -> Any:
    """Closures, since a call through a class takes half a microsecond more."""
    registered = _register(name, kernel, mutates, body)
    signature = inspect.signature(body)
    parameters = list(signature.parameters.values())[1:]
    places = [(list(signature.parameters).index(each) - 1, each) for each in mutates]

    def mutate(chosen: Kernel, /, *args: Any, **kwargs: Any) -> Any:
        result = body(chosen, *args, **kwargs)
        torch.autograd.graph.increment_version([args[at] if at < len(args) else kwargs[each] for at, each in places])
        return result

    eager = mutate if mutates else body
    defaults = tuple(each.default for each in parameters)
    required = defaults.count(inspect.Parameter.empty)
    tag = ""
    recorded: Callable[..., Any] | None = None

    def set_backward(function: Backward, *, unread: Unread | None = None) -> Backward:
        nonlocal tag, recorded
        if mutates:
            raise ValueError(f"{op.__name__}: an op that writes to its arguments can't have a backward")
        steps = register_backward(registered, name, function, unread)
        schema = str(registered._opoverload._schema)  # type: ignore[attr-defined]
        if "Tensor[]" not in schema.replace("?", ""):  # Autograd doesn't look inside a list.
            recorded = _recording(name, functools.partial(body, kernel), *steps)
        # torch caches a compiled backward on disk by the forward's graph, and would miss a change to a user's.
        tag = "" if name.startswith("lanefuse::") else uuid.uuid4().hex
        return function

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            if not is_dynamo_compiling():
                if is_plain((*args, *kwargs.values()) if kwargs else args):
                    return eager(kernel, *args, **kwargs) if kwargs else eager(kernel, *args)
                if recorded and not kwargs and len(args) >= required and is_plain_but_for_autograd(args):
                    return recorded(*args, *defaults[len(args) :])
            return registered(*args, **kwargs, op_object=tag) if tag else registered(*args, **kwargs)
        except (AttributeError, RuntimeError, TypeError):
            _refuse_wrong_types(op.__name__, parameters, args)
            raise

    def through(owner: Committed, *args: Any) -> Any:
        try:
            if is_dynamo_compiling() or not is_plain(args):
                return registered(*args, op_object=owner._recipe)
            return eager(owner._kernel, *args)
        except (AttributeError, RuntimeError, TypeError):
            _refuse_wrong_types(op.__name__, parameters, args)
            raise

    op: Any = call
    op.__name__, op.__doc__ = name.rpartition(":")[2], body.__doc__
    op.__signature__ = signature.replace(parameters=parameters)
    op._through, op.register_backward = through, set_backward
    return op


def torch_op(
    name: str, kernel: Kernel, *, mutates: Sequence[str] = ()
) -> Callable[[Callable[Concatenate[Kernel, P], R]], TorchOp[P, R]]:
    """Registers a C++ kernel as the op `name`, such as "my_ops::leaky_relu", for every device.

    The decorated function takes a kernel and then the op's arguments, with type hints. It allocates the outputs,
    calls the kernel and returns them. Given a kernel that does nothing, it is also the op's fake implementation.
    `mutates` names the arguments that the kernel writes. The op has no gradient without `register_backward`.
    """
    return functools.partial(_make_op, name, kernel, mutates)
