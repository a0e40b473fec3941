"""Makes a torch op of a definition."""

import functools
import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._arguments import empty_like
from .._gradients import Unread
from .._torch_op import Backward, Kernel, torch_op
from .declarations import SCALAR_KINDS, ScalarParameter, names_in
from .definition import Definition
from .kernels import kernel_for
from .plan import Described, Plan, plan_call
from .toolchain import Target

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


class Registration:
    """A definition's two torch ops. Both take the inputs and the scalars, and `write` the outputs after those."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.kernels: dict[tuple[torch.device, tuple[torch.dtype, ...]], Kernel] = {}
        self._inputs = len(definition.inputs)
        self._arguments = self._inputs + len(definition.scalars)
        dims = [dim for each in definition.inputs + definition.outputs for dim in each.dims or ()]
        sizes = {name for dim in dims for name in names_in(dim)}
        scalars = enumerate(definition.scalars, self._inputs)
        self._sizes = [(at, each.name) for at, each in scalars if each.kind is int and each.name in sizes]
        self._known_plan = functools.lru_cache(maxsize=1024)(self._plan)
        # A compiled graph is cached under its ops' names, so these follow the definition.
        name = f"lanefuse_user::{definition.name}_{hashlib.sha256(repr(definition).encode()).hexdigest()[:12]}"
        parameters = dict.fromkeys((each.name for each in definition.inputs), Tensor) | {
            each.name: each.kind for each in definition.scalars
        }
        written = dict.fromkeys((each.name for each in definition.outputs), Tensor)
        result = Tensor if len(written) == 1 else tuple[(Tensor,) * len(written)]  # type: ignore[misc]
        self.allocate = torch_op(name, self._launch)(_declared(self._allocate, parameters, result))
        write = _declared(self._write, parameters | written, None)
        self.write = torch_op(f"{name}_out", self._launch, mutates=list(written))(write)

    def plan(self, args: Sequence[Any]) -> Plan:
        tensors = tuple([(each.shape, each.dtype) for each in (*args[: self._inputs], *args[self._arguments :])])
        sizes = tuple([args[at] for at, _ in self._sizes]) if self._sizes else ()
        try:
            return self._known_plan(tensors, sizes)
        except TypeError:  # Symbolic sizes have no hash.
            return self._plan(tensors, sizes)

    def _plan(self, tensors: Sequence[tuple[torch.Size, torch.dtype]], sizes: Sequence[int]) -> Plan:
        integers = {name: size for (_, name), size in zip(self._sizes, sizes, strict=True)}
        return plan_call(self.definition, [Described(tuple(shape), dtype) for shape, dtype in tensors], integers)

    def _allocate(self, kernel: Kernel, *args: Any) -> Any:
        plan = self.plan(args)
        if plan.is_like_first:
            output = empty_like(args[0])
            kernel(plan, *args, output)
            return output
        outputs = [args[0].new_empty(shape, dtype=dtype) for shape, dtype in plan.outputs]
        kernel(plan, *args, *outputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _write(self, kernel: Kernel, *args: Any) -> None:
        kernel(self.plan(args), *args)

    def _launch(self, plan: Plan, *args: Any) -> None:
        key = args[0].device, plan.types
        if (kernel := self.kernels.get(key)) is None:
            if key[0].type not in ("cpu", "cuda"):
                name = self.definition.inputs[0].name
                raise ValueError(f"{self.definition.name}: {name} must be on the CPU or CUDA, but is on {key[0]}")
            kernel = self.kernels[key] = kernel_for(self.definition, plan.types, Target.of(key[0]))
        kernel(*(expanded(plan, args) if plan.expanded else args))


def expanded(plan: Plan, args: Sequence[Any]) -> list[Any]:
    return [each.expand(args[0].shape) if at in plan.expanded else each for at, each in enumerate(args)]


def _declared(body: Callable[..., Any], hints: Mapping[str, type], result: object) -> Any:
    """The body, with the signature that torch_op makes a schema from."""
    declared: Any = functools.partial(body)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, kind, annotation=hint) for name, hint in {"_": Kernel, **hints}.items()]
    declared.__signature__ = inspect.Signature(parameters, return_annotation=result)
    return declared


_registered = functools.cache(Registration)


class UserOp:
    """A kernel of your own as a torch op. It takes its inputs, then its scalars, and optionally `out=`.

    It compiles on its first call with each device and set of dtypes.
    """

    def __init__(self, definition: Definition, recipe: tuple[Callable[..., Any], tuple[Any, ...]]) -> None:
        self._registration = _registered(definition)
        if definition.source.folder:  # Its headers may have changed since it was last defined.
            self._registration.kernels.clear()
        self._definition, self._recipe = definition, recipe
        self._allocate, self._write = self._registration.allocate, self._registration.write
        self.__name__ = definition.name
        self._names = tuple([each.name for each in definition.inputs] + [each.name for each in definition.scalars])
        self._kinds = (Tensor,) * len(definition.inputs) + tuple(each.kind for each in definition.scalars)
        self._defaults = (None,) * len(definition.inputs) + tuple(each.default for each in definition.scalars)
        self._outputs = tuple(each.name for each in definition.outputs)

    def __call__(self, /, *args: Any, out: Tensor | Sequence[Tensor] | None = None, **named: Any) -> Any:
        values = self._bind(args, named)
        if out is None:
            return self._allocate(*values)
        outputs = tuple(out) if isinstance(out, (tuple, list)) else (out,)
        if len(outputs) != len(self._outputs) or not all(isinstance(each, Tensor) for each in outputs):
            kinds = ", ".join([type(each).__name__ for each in outputs])
            raise ValueError(f"{self.__name__}: out must be a tensor for {' and '.join(self._outputs)}, but is {kinds}")
        self._write(*values, *outputs)
        return outputs[0] if len(outputs) == 1 else outputs

    def register_backward(self, function: Backward, *, unread: Unread | None = None) -> Backward:
        """Makes the op differentiable, as for an op of lanefuse.torch_op. It serves as a decorator.

        The function takes the gradient of the result, and then any inputs and scalars by their names, and `output`. It
        gives the inputs' gradients, in their order or as a dict by name.
        """
        self._allocate.register_backward(function, unread=unread)
        return function

    def _bind(self, args: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
        values = [*args, *self._defaults[len(args) :]]
        if len(args) > len(self._names):
            raise TypeError(f"{self.__name__} takes {', '.join(self._names)}, but was given {len(args)} arguments")
        for name, value in named.items():
            if name not in self._names[len(args) :]:
                fault = f"got {name} twice" if name in self._names else f"takes {', '.join(self._names)}, not {name}"
                raise TypeError(f"{self.__name__} {fault}")
            values[self._names.index(name)] = value
        for at, kind in enumerate(self._kinds):
            if type(values[at]) is not kind:
                values[at] = _converted(self.__name__, self._names[at], kind, values[at])
            if kind is Tensor and values[at].dtype is torch.bool:
                values[at] = values[at].view(torch.uint8)
        return values

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return self._recipe

    def __repr__(self) -> str:
        definition = self._definition
        parameters = [*map(str, definition.inputs), *map(_with_default, definition.scalars)]
        return f"<{self.__name__}({', '.join(parameters)}) -> {', '.join(map(str, definition.outputs))}>"


def _with_default(scalar: ScalarParameter) -> str:
    return scalar.name if scalar.default is None else f"{scalar.name}={scalar.default}"


def _converted(op: str, name: str, kind: Any, value: Any) -> Any:
    if isinstance(value, Tensor if kind is Tensor else _SYMBOLIC):
        return value
    accepted, meaning = SCALAR_KINDS.get(kind, (Tensor, "a tensor"))
    if value is None:
        raise TypeError(f"{op} needs {name}, which is {meaning}")
    if not isinstance(value, accepted):
        given = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
        raise ValueError(f"{op}: {name} must be {meaning}, but is of type {given}")
    return kind(value)
