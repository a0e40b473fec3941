"""A definition's compiled forms, and how one is called."""

import os
import re
from collections.abc import Sequence
from typing import Any

import torch

from .. import _core
from .._torch_op import Kernel
from .cache import Entry, library_for
from .declarations import ScalarParameter
from .definition import Definition
from .toolchain import Compiler, Target


def compile_for(definition: Definition, types: Sequence[torch.dtype], target: Target) -> Entry:
    facts = [str(dtype).removeprefix("torch.") for dtype in types] + list(target.macros)
    what = f"{definition.name} for {target}" + f" ({', '.join(facts)})" * bool(facts)
    source = definition.with_entry(types)
    return library_for(source, Compiler(definition.name, target, source.folder), what)


def kernel_for(definition: Definition, types: Sequence[torch.dtype], target: Target) -> Kernel:
    """It takes the inputs, the scalars and the outputs."""
    op = definition.name
    declared = [
        (each.name, each.kind.__name__ if isinstance(each, ScalarParameter) else "Tensor")
        for each in definition.parameters
    ]
    compiled = _core.CompiledKernel(os.fsencode(compile_for(definition, types, target).library), op, declared)
    given = [*definition.inputs, *definition.scalars, *definition.outputs]
    order = [given.index(each) for each in definition.parameters]
    is_in_order = order == sorted(order)

    def kernel(*args: Any) -> None:
        try:
            compiled(*(args if is_in_order else [args[at] for at in order]))
        except ValueError as error:
            raise ValueError(_in_own_words(definition, str(error))) from None

    return kernel


def _in_own_words(definition: Definition, message: str) -> str:
    """A pattern knows neither the op's name nor those of its operands."""
    if definition.is_row_program:
        names = [each.name for each in definition.inputs + definition.outputs]
        message = re.sub(r"operand (\d+)", lambda found: names[int(found[1]) - 1], message)
        message = message.removeprefix("execute_rows: ")
    return f"{definition.name}: {message.removeprefix(f'{definition.name}: ')}"
