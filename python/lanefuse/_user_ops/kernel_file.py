"""Ops from the functions of a kernel file."""

import keyword
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from .cpp_text import definitions, has_own_includes, split_list
from .declarations import CPP_TYPES, Parameter, ScalarParameter, TensorParameter, check_sizes_are_known, parse_tensor
from .definition import Definition, Excerpt, Source
from .op import UserOp

_FUNCTION = re.compile(
    r"(?:template ?<(?P<types>[^()]*)> ?)?(?:inline )?void (?P<name>\w+) ?"
    r"\( ?(?:const )?(?:\w*::)*Stream\b[^,]*,(?P<parameters>.*)\)"
)
_DTYPES = {cpp.removeprefix("lf::"): dtype for dtype, cpp in CPP_TYPES.items()}
_DTYPES["int"] = _DTYPES["int32_t"]
_INTEGER = re.compile(r"u?int(8|16|32|64)_t|size_t|((unsigned|int|long|short) ?)+")


def _default(kind: Any, text: str) -> float | None:
    """One that is not a plain number leaves the scalar without a default."""
    number = text.strip().replace("'", "")
    try:
        if kind is bool:
            return ["false", "true"].index(number) == 1
        return float(number.rstrip("fF")) if kind is float else int(number.rstrip("uUlL"), 0)
    except ValueError:
        return None


def _parameter(op: str, name: str, cpp_type: str, default: str, type_names: list[str]) -> Parameter:
    if keyword.iskeyword(name) or name in ("_", "op_object"):  # Python or torch_op has a use for these.
        name += "_"
    if view := re.fullmatch(r"View ?<(.*)>", cpp_type):
        element, is_const = re.subn(r"\bconst\b", "", view[1])
        channel = re.sub(r"Pixel ?<(.*),.*>", r"\1", element).strip()
        type_name = channel if channel in type_names else None
        if not is_const and not type_name and channel not in _DTYPES:
            raise ValueError(f"{op}: the output {name} must spell out its dtype, but is a {cpp_type}")
        tensor = TensorParameter(name, not is_const, None, _DTYPES.get(channel), type_name)
    elif cpp_type in ("AnyView", "ConstAnyView"):
        tensor = TensorParameter(name, cpp_type == "AnyView")
    elif cpp_type in ("float", "double", "bool") or _INTEGER.fullmatch(cpp_type):
        kind = bool if cpp_type == "bool" else float if cpp_type in ("float", "double") else int
        return ScalarParameter(name + "_" * (name == "out"), kind, _default(kind, default))
    else:
        raise ValueError(f"{op}: {name} must be a View, an AnyView, a Scratch, a number or a bool, but is a {cpp_type}")
    return tensor if tensor.is_output or name != "out" else replace(tensor, name="out_")


def _with_declared(op: str, parameters: list[Parameter], comments: str) -> list[Parameter]:
    by_name = {each.name: each for each in parameters}
    listed = ";".join(re.findall(r"@tensors\b(.*)", comments))
    listed = re.sub(r"\w+", lambda word: word[0] + "_" * (word[0] not in by_name and f"{word[0]}_" in by_name), listed)
    for text in filter(None, map(str.strip, listed.split(";"))):
        declared = parse_tensor(op, text)
        tensor = by_name.get(declared.name)
        if not isinstance(tensor, TensorParameter):
            raise ValueError(f"{op}: @tensors names {declared.name}, which is none of its views")
        by_name[tensor.name] = replace(tensor, dims=declared.dims, dtype=tensor.dtype or declared.dtype)
    return list(by_name.values())


def _definition(source: Source, namespace: str, function: re.Match[str], comments: str) -> Definition:
    op = function["name"]
    type_names = [each.rpartition(" ")[2] for each in split_list(function["types"])] if function["types"] else []
    parameters, names, takes_scratch = [], [], False
    for text in split_list(function["parameters"]):
        declaration, _, default = re.sub(r"\[\[.*?]] ?|(?:\b\w+)?::", "", text).partition("=")
        found = re.fullmatch(r"(?:const )?(.*?)(?: ?\bconst\b)?(?: ?& ?| |(?<=>))(\w+) ?", declaration)
        if not found:
            raise ValueError(f"{op}: each parameter needs a type and a name, but one is {text!r}")
        names.append(found[2])
        if found[1] == "Scratch":
            takes_scratch = True
        else:
            parameters.append(_parameter(op, found[2], found[1], default, type_names))
    parameters = _with_declared(op, parameters, comments)
    check_sizes_are_known(op, parameters)
    scratch = re.search(r"@scratch\b(.*)", comments)
    if takes_scratch and not scratch:
        raise ValueError(
            f"{op}: it takes a Scratch, so a comment above it must give the size,"
            " as in /// @scratch lf::scan_scratch_bytes<float>(x.extent())"
        )
    lambda_head = f"[]({', '.join(f'auto& {name}' for name in names)}) -> size_t"
    scratch_bytes = f"{lambda_head} {{ return {scratch[1]}\n; }}" if scratch else ""
    definition = Definition(op, source, tuple(parameters), tuple(type_names), namespace, scratch_bytes)
    if not definition.inputs or not definition.outputs:
        raise ValueError(f"{op}: it needs an input, which is a View of const elements, and an output")
    for name in set(type_names) - {each.type_name for each in definition.inputs + definition.outputs}:
        raise ValueError(f"{op}: its template parameter {name} must be the element type of a View")
    return definition


class KernelFile:
    """The functions of a kernel file whose first parameter is an lf::Stream, each as an attribute that is an op."""

    def __init__(self, text: str, path: str) -> None:
        self._made_from = text, path
        folder = Path(path).parent if has_own_includes(text) else None
        source = Source(f'#line 1 "kernel_file"\n{text}\n', (Excerpt("kernel_file", path, text),), folder)
        self._faults: dict[str, str] = {}
        self._ops: dict[str, UserOp] = {}
        for namespace, head, written in definitions(text):
            if not (function := _FUNCTION.fullmatch(head)):
                continue
            name = function["name"]
            try:
                if self._ops.pop(name, None) or name in self._faults:
                    raise ValueError(f"{name}: {path} has several functions of that name")
                self._ops[name] = UserOp(_definition(source, namespace, function, written), (getattr, (self, name)))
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
