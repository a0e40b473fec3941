"""What all op objects share. One holds an op's options, and infers shapes and dtype at each call.

Sizes and `dtype` are optional commitments: a call that differs raises ValueError. Threads may share an object.
"""

import dataclasses
import json
from typing import Any, TypeVar

from ._torch_op import kernel_from

T = TypeVar("T", bound=type)


class OpObject:
    _kernel: Any
    _recipe: str

    def __init_subclass__(cls) -> None:
        if "forward" in vars(cls) and "__call__" not in vars(cls):
            cls.__call__ = vars(cls)["forward"]  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        # A subclass has the kernel of the shipped class that it derives from.
        own: Any = next(kind for kind in type(self).__mro__ if kind.__module__ == __name__)
        config = {field.name: getattr(self, field.name) for field in dataclasses.fields(own)}
        # NumPy's scalars become numbers, and dtypes their names.
        recipe = json.dumps([own.__name__, config], default=lambda value: getattr(value, "item", value.__str__)())
        self.__dict__.update(_recipe=recipe, _kernel=kernel_from(recipe))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_kernel"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _kernel=kernel_from(state["_recipe"]))

    def plan_count(self) -> int:
        """How many plans it holds, one for each device, shape and dtype: at most 64."""
        return int(self._kernel.plan_count())


def shipped(kind: T) -> T:
    """Makes this module a generated class's home, since pickles name a class by its module."""
    kind.__module__ = __name__
    globals()[kind.__name__] = kind
    return kind
