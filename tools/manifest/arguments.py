"""The kinds of argument that an op takes: views, options and scratch."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .table import Table

ANY, BROADCAST, PER_ROW, LEADING = "any", "broadcast", "per row", "..."


class DType(NamedTuple):
    cpp: str
    torch: str
    size: int


DTYPES = {
    "f32": DType("float", "float32", 4),
    "f16": DType("fp16", "float16", 2),
    "bf16": DType("bf16", "bfloat16", 2),
    "e4m3": DType("e4m3", "float8_e4m3fn", 1),
    "u8": DType("uint8_t", "uint8", 1),
    "i32": DType("int32_t", "int32", 4),
    "i64": DType("int64_t", "int64", 8),
}


class OptionType(NamedTuple):
    cpp: str
    hint: str
    default_kind: type
    headers: tuple[str, ...] = ()


OPTION_TYPES = {
    "bool": OptionType("bool", "bool", bool),
    "int": OptionType("int", "int", int),
    "float": OptionType("float", "float", float),
    "optional int": OptionType("std::optional<int>", "int | None", int),
    "optional float": OptionType("std::optional<float>", "float | None", float),
    "3 floats": OptionType("std::array<float, 3>", "Sequence[float]", list),
    "boxes": OptionType("std::span<const Box>", "Tensor", type(None), ("ops/image/box.h",)),
}


class Length(NamedTuple):
    """One dimension: the factor, times the named sizes, plus a constant."""

    factor: int
    sizes: tuple[str, ...]
    plus: int

    def text(self, spelled: dict[str, str], times: str = " * ") -> str:
        factors = [str(self.factor)] * (self.factor != 1 or not self.sizes)
        product = times.join(factors + [spelled.get(size, size) for size in self.sizes])
        return f"{product} + {self.plus}" if self.plus else product


@dataclass(frozen=True)
class View:
    name: str
    doc: str
    is_output: bool
    form: str  # ANY, BROADCAST, PER_ROW, LEADING, or empty if the lengths are the whole shape.
    lengths: tuple[Length, ...]
    dtype_of: str  # The argument whose dtype it may have, or empty.
    dtypes: tuple[str, ...]
    widens: bool
    optional: bool
    goes_with: str
    may_be: tuple[str, ...]
    quantizable: bool


@dataclass(frozen=True)
class Option:
    name: str
    doc: str
    type: OptionType
    choices: tuple[str, ...]
    default: Any  # None if it is required, or optional.
    size: str
    least: int | None
    most: int | None
    is_axis: bool

    @property
    def is_optional(self) -> bool:
        return self.type.hint.endswith("| None")


@dataclass(frozen=True)
class Scratch:
    name: str
    doc: str
    depends_on: tuple[str, ...]


Argument = View | Option | Scratch


def _shape(table: Table, key: str) -> tuple[str, tuple[Length, ...]]:
    text = table.get(key, str)
    if text in (ANY, BROADCAST, PER_ROW):
        return text, ()
    parts = "".join(text.split()).removeprefix("[").removesuffix("]").split(",")
    form = LEADING if parts[0] == LEADING else ""
    lengths = []
    for part in parts[bool(form) :]:
        match = re.fullmatch(r"(\d+)|(?:([1-9]\d*)\*)?([A-Z]\w*(?:\*[A-Z]\w*)?)(?:\+(\d+))?", part, re.ASCII)
        if not match:
            table.fail(key, f"must be a shape such as '[..., 2 * N]' or '[T * K, L + 1, 3]', but is {text!r}")
        constant, factor, sizes, plus = match.groups()
        lengths.append(Length(int(constant or factor or 1), tuple(sizes.split("*")) if sizes else (), int(plus or 0)))
    return form, tuple(lengths)


def _view(name: str, table: Table, role: str) -> View:
    own_keys = ["may_be", "goes_with", "widens"] if role == "output" else ["optional", "quantizable"]
    table.allow([role, "doc", "dtype", *own_keys])
    dtypes = re.split(r"\s*,\s*|\s+or\s+", table.get("dtype", str).strip())
    dtype_of = "" if dtypes[0] in DTYPES else dtypes.pop(0)
    if not DTYPES.keys() >= set(dtypes):
        table.fail("dtype", f"must list some of {', '.join(DTYPES)}, but is {table.values['dtype']!r}")
    goes_with = table.get("goes_with", str, "")
    return View(
        name,
        table.get("doc", str, ""),
        role == "output",
        *_shape(table, role),
        dtype_of,
        tuple(dtypes),
        table.get("widens", bool, False),
        table.get("optional", bool, bool(goes_with)),
        goes_with,
        tuple(table.items("may_be", str, [])),
        table.get("quantizable", bool, False),
    )


def check_value(table: Table, key: str, option: Option) -> Any:
    value = table.values[key]
    if option.type.default_kind is float and type(value) is int:
        value = float(value)
    if type(value) is not option.type.default_kind or (option.choices and value not in option.choices):
        table.fail(key, f"must be a value of {option.type.hint}, but is {value!r}")
    return value


def _option(name: str, table: Table) -> Option:
    table.allow(["option", "doc", "choices", "default", "size", "least", "most", "axis"])
    choices = tuple(table.items("choices", str, []))
    kind = table.get("option", str)
    if not choices and kind not in OPTION_TYPES:
        table.fail("option", f"must be one of {', '.join(OPTION_TYPES)}, or have choices, but is {kind!r}")
    spelled = ", ".join(f'"{choice}"' for choice in choices)
    option = Option(
        name,
        table.get("doc", str, ""),
        OptionType(table.name("option"), f"Literal[{spelled}]", str) if choices else OPTION_TYPES[kind],
        choices,
        None,
        table.get("size", str, ""),
        table.get("least", int) if "least" in table.values or "most" in table.values else None,
        table.get("most", int) if "most" in table.values else None,
        table.get("axis", bool, False),
    )
    return replace(option, default=check_value(table, "default", option)) if "default" in table.values else option


def read_argument(name: str, table: Table) -> Argument:
    for role in ("input", "output"):
        if role in table.values:
            return _view(name, table, role)
    if "option" in table.values:
        return _option(name, table)
    if name != "scratch" or "scratch" not in table.values:
        table.fail("", "needs one of the keys input, output and option")
    table.allow(["scratch", "doc"])
    return Scratch(name, table.get("doc", str, ""), tuple(table.items("scratch", str)))
