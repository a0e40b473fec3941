"""Ops from the functions of a kernel file."""

import os
from collections import defaultdict
from pathlib import Path

from .cpp_text import declarations, has_own_includes
from .definition import Excerpt, Source
from .op import UserOp
from .signatures import FUNCTION, definition_of


class KernelFile:
    """The functions of a kernel file whose first parameter is an lf::Stream, each as an attribute that is an op."""

    def __init__(self, text: str, path: str) -> None:
        self._made_from = text, path
        folder = Path(path).parent if has_own_includes(text) else None
        source = Source(f'#line 1 "kernel_file"\n{text}\n', (Excerpt("kernel_file", path, text),), folder)
        self._faults: dict[str, str] = {}
        self._ops: dict[str, UserOp] = {}
        comments: defaultdict[str, str] = defaultdict(str)  # Those above a prototype count too.
        for found in declarations(text):
            if not (function := FUNCTION.fullmatch(found.head)):
                continue
            name = function["name"]
            comments[name] += found.as_written
            if not found.has_body:
                continue
            try:
                if self._ops.pop(name, None) or name in self._faults:
                    raise ValueError(f"{name}: {path} has several functions of that name")
                definition = definition_of(function, source, found.namespace, comments[name])
                self._ops[name] = UserOp(definition, (getattr, (self, name)))
            except ValueError as fault:  # The file's other functions are still of use.
                self._faults[name] = str(fault)
        if not self._ops:
            reasons = "; ".join(self._faults.values()) or "it needs a function such as void f(lf::Stream stream, ...)"
            raise ValueError(f"load: {path} has no op: {reasons}")
        self.__dict__ |= self._ops

    def __getattr__(self, name: str) -> UserOp:
        raise AttributeError(self._faults.get(name, f"{self!r} has no op {name}"))

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return KernelFile, self._made_from

    def __repr__(self) -> str:
        return f"<{self._made_from[1]}: {', '.join(self._ops)}>"


KernelFile.__module__ = "lanefuse"  # A pickle names it, and must load in later releases.


def load(path: str | os.PathLike[str]) -> KernelFile:
    """Makes a torch op of each function in a kernel file that takes an lf::Stream.

    Views of const elements are its inputs, and other views its outputs. A function may be a template over their
    types. Outputs have the first input's shape, unless a comment above the function says otherwise:
    `/// @tensors x[..., K]; weight[N, K]; y[..., N]`. `/// @scratch` gives a Scratch's bytes, as a C++ expression.
    """
    file = Path(path).expanduser().absolute()
    text = file.read_text("utf-8-sig", "replace")  # Other encodings differ only in comments.
    if "\0" in text:
        raise ValueError(f"load: {file} is not UTF-8 text; if it is UTF-16, save it again as UTF-8")
    return KernelFile(text, str(file))
