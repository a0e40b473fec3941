"""Reads a kernel file's function as the definition of an op."""

import keyword
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .cpp_text import split_list, tagged
from .declarations import CPP_TYPES, Parameter, ScalarParameter, TensorParameter, check_sizes_are_known, parse_tensor
from .definition import Definition, Source

FUNCTION = re.compile(
    r"(?:template ?<(?P<types>[^()]*?)> ?(?:requires\b.*? )?)?(?:(?:extern|inline|static|\[\[.*?]]) ?)*"
    r"void (?P<name>\w+) ?\( ?(?P<stream>(?:const )?(?:(?:\w*::)*Stream|auto)\b[^,]*),(?P<parameters>.*)\)"
    r"(?: ?noexcept)?"
)
_DTYPES = {cpp.removeprefix("lf::"): dtype for dtype, cpp in CPP_TYPES.items()}
_DTYPES["int"] = _DTYPES["int32_t"]
_INTEGER = re.compile(r"u?int(8|16|32|64)_t|size_t|((unsigned|int|long|short) ?)+")


def _plain(text: str) -> str:
    """Without attributes and namespaces."""
    return re.sub(r"\[\[.*?]] ?|(?:\b\w+)?::", "", text).strip()


def _default(kind: Any, text: str) -> float | None:
    """One that is not a plain number leaves the scalar without a default."""
    number = text.strip().replace("'", "")
    try:
        if kind is bool:
            return ["false", "true"].index(number) == 1
        return float(number.rstrip("fF")) if kind is float else int(number.rstrip("uUlL"), 0)
    except ValueError:
        return None


def _parameter(op: str, name: str, cpp_type: str, default: str, template: Mapping[str, str]) -> Parameter:
    if view := re.fullmatch(r"View ?<(.*)>", cpp_type):
        element, is_const = re.subn(r"\bconst\b", "", view[1])
        channel = re.sub(r"Pixel ?<(.*),.*>", r"\1", element).strip()
        if channel in template:
            return TensorParameter(name, not is_const, type_name=channel)
        if not is_const and channel not in _DTYPES:
            raise ValueError(f"{op}: the output {name} must spell out its dtype, but is a {cpp_type}")
        return TensorParameter(name, not is_const, dtype=_DTYPES.get(channel))
    if cpp_type in ("AnyView", "ConstAnyView"):
        return TensorParameter(name, cpp_type == "AnyView")
    if cpp_type in ("float", "double", "bool") or _INTEGER.fullmatch(cpp_type):
        kind = bool if cpp_type == "bool" else float if cpp_type in ("float", "double") else int
        return ScalarParameter(name, kind, _default(kind, default))
    raise ValueError(f"{op}: {name} must be a View, an AnyView, a Scratch, a number or a bool, but is a {cpp_type}")


def _python_name(parameter: Parameter) -> str:
    """With an underscore, if Python or the op's call has a use for the name."""
    is_passed = not (isinstance(parameter, TensorParameter) and parameter.is_output)
    name = parameter.name
    is_taken = keyword.iskeyword(name) or name in ("_", "op_object") or (name == "out" and is_passed)
    return f"{name}_" if is_taken else name


def _with_shapes(op: str, parameters: list[Parameter], comments: str) -> list[Parameter]:
    by_name = {_python_name(each): replace(each, name=_python_name(each)) for each in parameters}
    renamed = {each.name: _python_name(each) for each in parameters}
    listed = re.sub(r"\w+", lambda word: renamed.get(word[0], word[0]), ",".join(tagged("tensors", comments)))
    for text in filter(None, split_list(listed.replace(";", ","))):
        declared = parse_tensor(op, text)
        tensor = by_name.get(declared.name)
        if not isinstance(tensor, TensorParameter):
            raise ValueError(f"{op}: @tensors names {declared.name}, which is none of its views")
        by_name[tensor.name] = replace(tensor, dims=declared.dims, dtype=tensor.dtype or declared.dtype)
    return list(by_name.values())


def _template(op: str, text: str | None, parameters_text: str) -> dict[str, str]:
    """The template parameters that a call must give, and their defaults."""
    template = {}
    for each in split_list(text) if text else []:
        declaration, _, default = each.partition("=")
        template[declaration.split()[-1]] = _plain(default)
    for name in reversed([*template]):
        if not template[name] or re.search(rf"\b{name}\b", parameters_text):
            break
        del template[name]
    for name in template:
        if not re.search(rf"View ?<[^>]*\b{name}\b", parameters_text):
            raise ValueError(f"{op}: its template parameter {name} must be the element type of a View")
    return template


def _with_default_types(parameters: list[Parameter], template: Mapping[str, str]) -> list[Parameter]:
    """A type that no input decides takes its default."""
    decided = {each.type_name for each in parameters if isinstance(each, TensorParameter) and not each.is_output}
    return [
        replace(each, dtype=each.dtype or _DTYPES.get(template[each.type_name]))
        if isinstance(each, TensorParameter) and each.type_name and each.type_name not in decided
        else each
        for each in parameters
    ]


def _scratch_bytes(op: str, names: list[str], comments: str) -> str:
    if not (sizes := tagged("scratch", comments)):
        raise ValueError(
            f"{op}: it takes a Scratch, so a comment above it must give the size,"
            " as in /// @scratch lf::scan_scratch_bytes<float>(x.extent())"
        )
    return f"[]({', '.join(f'auto& {name}' for name in names)}) -> size_t {{ return {sizes[-1].rstrip(';')}\n; }}"


def definition_of(function: re.Match[str], source: Source, namespace: str, comments: str) -> Definition:
    op = function["name"]
    if "auto" in function["stream"].replace("&", " ").split():
        raise ValueError(f"{op}: its stream must be an lf::Stream, but is auto")
    template = _template(op, function["types"], function["parameters"])
    parameters, names, takes_scratch = [], [], False
    for text in split_list(function["parameters"]):
        declaration, _, default = _plain(text).partition("=")
        found = re.fullmatch(r"(?:const )?(.*?)(?: ?\bconst\b)?(?: ?& ?| |(?<=>))(\w+) ?", declaration)
        if not found:
            raise ValueError(f"{op}: each parameter needs a type and a name, but one is {text!r}")
        cpp_type, name = found.groups()
        names.append(name)
        if cpp_type == "Scratch":
            takes_scratch = True
        else:
            parameters.append(_parameter(op, name, cpp_type, default, template))
    parameters = _with_default_types(_with_shapes(op, parameters, comments), template)
    check_sizes_are_known(op, parameters)
    definition = Definition(
        op,
        source,
        tuple(parameters),
        tuple(template),
        namespace=namespace,
        scratch_bytes=_scratch_bytes(op, names, comments) if takes_scratch else "",
        stream="const ::lanefuse::Stream&" if "&" in function["stream"] else "::lanefuse::Stream",
    )
    if not definition.inputs or not definition.outputs:
        raise ValueError(f"{op}: it needs an input, which is a View of const elements, and an output")
    return definition
