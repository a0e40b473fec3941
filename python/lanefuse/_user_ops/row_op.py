"""An op from the body of a row program."""

import functools
import keyword
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

import torch

from .cpp_text import KEYWORDS, code_only
from .declarations import (
    CPP_TYPES,
    DTYPES,
    LEADING,
    SCALAR_KINDS,
    ScalarParameter,
    TensorParameter,
    check_sizes_are_known,
    parse_tensor,
)
from .op import UserOp
from .row_program import RowProgram, kind_for

Kind = Literal["reducing", "columnwise", "selecting", "short", "pieces"]
_KINDS = get_args(Kind)
_TAKEN = {"lanefuse", "lf", "op_object", "row", "scratch", "std", "stream", "RowProgram"}


class RowOp(UserOp):
    """What row_op returns."""

    def __init__(self, program: RowProgram, remake: "functools.partial[RowOp]") -> None:
        super().__init__(program.definition(Path.cwd()), (remake, ()))
        self._program = program

    def export(self, path: str | os.PathLike[str], /, **dtypes: torch.dtype) -> None:
        """Writes the op as a kernel file, for lanefuse_add_kernels() or `load`.

        `dtypes` gives the inputs' dtypes by name. The first input's is float32 by default, and serves for the rest.
        """
        program = self._program
        free = {each.name: each.type_name for each in program.inputs if each.type_name}
        for name, dtype in dtypes.items():
            if name not in free:
                raise ValueError(f"export: {program.name} needs dtypes for {', '.join(free) or 'nothing'}, not {name}")
            if dtype not in CPP_TYPES:
                raise ValueError(f"export: {name} must be one of torch's {', '.join(DTYPES)}, but is {dtype!r}")
        usual = program.inputs[0].dtype or dtypes.get(program.inputs[0].name, torch.float32)
        types = {type_name: CPP_TYPES[dtypes.get(name, usual)] for name, type_name in free.items()}
        Path(path).write_text(program.kernel_file(types), "utf-8")


def _check_name(op: str, name: object, taken: set[str]) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"{op}: the name {name!r} must be a letter, and then letters, digits or underscores")
    if name in KEYWORDS.split() or keyword.iskeyword(name):
        raise ValueError(f"{op}: the name {name!r} is a keyword of C++ or Python")
    if name in taken:
        raise ValueError(f"{op}: the name {name!r} is {'reserved' if name in {*_TAKEN, 'out'} else 'used twice'}")
    taken.add(name)


def _scalar(op: str, name: str, default: Any) -> ScalarParameter:
    if default is torch.int64:
        return ScalarParameter(name, int, is_wide=True)
    for kind, (accepted, _) in SCALAR_KINDS.items():
        if default is kind:
            return ScalarParameter(name, kind)
        if isinstance(default, accepted):
            return ScalarParameter(name, kind, kind(default))
    raise ValueError(
        f"{op}: the scalar {name} must be a float, an int, a bool or one of those types, but is {default!r}"
    )


def _tensors(op: str, argument: str, texts: Sequence[str]) -> list[TensorParameter]:
    if isinstance(texts, str) or not isinstance(texts, Sequence) or not texts:
        raise ValueError(f'{op}: {argument} must be a list of one or more names, such as ["x"], but is {texts!r}')
    return [parse_tensor(op, text, argument == "outputs") for text in texts]


def row_op(
    body: str,
    inputs: Sequence[str] = ("x",),
    outputs: Sequence[str] = ("y",),
    scalars: Mapping[str, float | type | torch.dtype] | None = None,
    *,
    helpers: str = "",
    name: str = "row_op",
    kind: Kind | None = None,
) -> RowOp:
    """A torch op from the body of a row program's `exec`, for the CPU and CUDA.

    Args:
        body: C++ statements. They see `row`, and each input, output and scalar by its name.
        inputs: names, each with an optional shape and dtype. The first gives the rows, [..., N]. A bare name
            broadcasts to those; "w[N]" has a value for each column, "s[...]" one for each row, "s[..., K]" and "s[K]"
            several, and "t[R, N]" is a table.
        outputs: the same. They have the first input's shape and dtype unless they say otherwise, as
            "total[...]: float32" does. "g[N]" sums what all rows store in it.
        scalars: each one's default, which also gives its type; or for one without a default float, int, bool or
            torch.int64. An int has 32 bits.
        helpers: C++ to stand before the program, such as functions and Operations.
        name: the op's, in messages and profiles.
        kind: the program's RowKind. By default it follows from what the body calls.
    """
    _check_name("row_op", name, set(_TAKEN))
    for argument, text in (("body", body), ("helpers", helpers)):
        if not isinstance(text, str):
            raise ValueError(f"{name}: {argument} must be a string of C++, but is of type {type(text).__name__}")
    if kind not in (None, *_KINDS):
        raise ValueError(f"{name}: kind must be one of {', '.join(_KINDS)}, but is {kind!r}")
    if not isinstance(scalars, Mapping | None):
        raise ValueError(f'{name}: scalars must map names to defaults, as in {{"eps": 1e-6}}, but is {scalars!r}')
    read, written = _tensors(name, "inputs", inputs), _tensors(name, "outputs", outputs)
    scalars = scalars or {}
    options = [_scalar(name, *each) for each in scalars.items()]
    taken = set(_TAKEN)
    for each in written:
        _check_name(name, each.name, taken)
    taken.add("out")  # It is a keyword of the call.
    for given in [each.name for each in read] + [each.name for each in options]:
        _check_name(name, given, taken)

    rows = read[0].dims or (LEADING, "N")
    if len(rows) != 2 or rows[0] != LEADING:
        raise ValueError(f"{name}: the first input gives the rows, so it must have shape [..., N], but is {read[0]}")
    read[0] = replace(read[0], dims=rows)
    read = [each if each.dtype else replace(each, type_name=f"{each.name}_type") for each in read]
    written = [replace(each, dims=each.dims or rows) for each in written]
    written = [
        each if each.dtype else replace(each, dtype=read[0].dtype, type_name=read[0].type_name) for each in written
    ]
    check_sizes_are_known(name, [*read, *options, *written])
    for each in written:
        if not re.search(rf"\b{each.name}\b", code_only(body)):
            raise ValueError(f"{name}: the body never names the output {each.name}, which would stay uninitialised")
    program = RowProgram(name, body, helpers, kind or kind_for(body), tuple(read), tuple(options), tuple(written))
    defaults = {each.name: scalars[each.name] if each.default is None else each.default for each in options}
    remake = functools.partial(row_op, body, [*inputs], [*outputs], defaults, helpers=helpers, name=name, kind=kind)
    return RowOp(program, remake)


row_op.__module__ = "lanefuse"  # A pickle names it, and must load in later releases.
