"""An entry's [python] section: the public function's parameters, and the torch ops behind it."""

import ast
import itertools
import re
from dataclasses import dataclass, replace

from .arguments import Option, View
from .entry import Entry
from .table import Table

WRITES = ("out", "inplace")


def parts_of(weight: str) -> list[str]:
    """A schema takes a QuantizedWeight as its codes, in the weight's own place, and these."""
    return [f"{weight}_format", f"{weight}_scales", f"{weight}_zeros"]


@dataclass(frozen=True)
class Parameter:
    name: str
    hint: str
    default: str | None = None
    keyword_only: bool = False

    def __str__(self) -> str:
        return f"{self.name}: {self.hint}" + ("" if self.default is None else f" = {self.default}")


@dataclass(frozen=True)
class TorchOp:
    name: str
    parameters: list[Parameter]
    returned: list[View]
    targets: dict[str, str]  # The parameter that each of the other outputs is written to.


def _from_argument(entry: Entry, name: str) -> Parameter | None:
    argument = entry.arguments.get(name)
    if isinstance(argument, View) and argument.quantizable:
        return Parameter(name, "Tensor | QuantizedWeight")
    if isinstance(argument, View) and not argument.is_output:
        return Parameter(name, "Tensor | None", "None") if argument.optional else Parameter(name, "Tensor")
    if isinstance(argument, Option) and argument.is_optional:
        return Parameter(name, argument.type.hint, "None")
    if isinstance(argument, Option):
        default = tuple(argument.default) if isinstance(argument.default, list) else argument.default
        return Parameter(name, argument.type.hint, None if default is None else repr(default).replace("'", '"'))
    if name == "out" and len(entry.outputs) == 1:
        return Parameter(name, "Tensor | None", "None")
    if name == "inplace" and all(view.may_be for view in entry.outputs):
        return Parameter(name, "bool", "False")
    return None


def _parse(entry: Entry, section: Table, key: str, is_complete: bool = True) -> list[Parameter]:
    """A name alone is an argument's, and gets its hint and default from that."""
    try:
        (definition,) = ast.parse(f"def _({section.get(key, str)}): ...").body
    except (SyntaxError, ValueError) as error:
        section.fail(key, f"must be a list of parameters: {error}")
    assert isinstance(definition, ast.FunctionDef)
    listed = definition.args
    defaults = [*[None] * (len(listed.args) - len(listed.defaults)), *listed.defaults, *listed.kw_defaults]
    parameters = []
    for given, default in zip(listed.args + listed.kwonlyargs, defaults, strict=True):
        if given.annotation:
            parameter = Parameter(given.arg, ast.unparse(given.annotation), ast.unparse(default) if default else None)
        elif default or not (found := _from_argument(entry, given.arg)):
            section.fail(key, f"has {given.arg}, which needs a type hint unless it is just an input or option")
        else:
            parameter = found
        parameters.append(replace(parameter, keyword_only=given in listed.kwonlyargs))
    needed = {view.name for view in entry.inputs} | {option.name for option in entry.options}
    for name in needed - {each.name for each in parameters} if is_complete else ():
        section.fail(key, f"lacks {name}")
    return parameters


class PythonApi:
    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.section = section = entry.table.table("python")
        section.allow(["signature", "docs", "prepare", "schema", "sizes", "outputs", "returns", "with_optional_output"])
        self.parameters = _parse(entry, section, "signature", is_complete="schema" not in section.values)
        self.names = [parameter.name for parameter in self.parameters]
        has_default = [each.default is not None for each in self.parameters if not each.keyword_only]
        if has_default != sorted(has_default):
            section.fail("signature", "has a required parameter after one with a default")
        section.table("docs").allow(self.names)
        section.table("outputs").allow([view.name for view in entry.outputs])
        self.docs = section.strings("docs")
        self.prepare = section.get("prepare", str, "")
        try:
            ast.parse(self.prepare)
        except SyntaxError as error:
            section.fail("prepare", f"must be Python statements: {error}")
        self.result_class = section.name("returns") if "returns" in section.values else ""

        passed = [each for each in self.parameters if each.name in entry.arguments and each.name not in WRITES]
        if "schema" in section.values:
            passed = _parse(entry, section, "schema")
        # What follows the scratch has its default in the schema too, so that adding an option breaks no call.
        added = list(itertools.dropwhile(lambda name: name != "scratch", entry.arguments))
        if "schema" in section.values:  # So do the optional inputs that a written schema ends with.
            added += [each.name for each in itertools.takewhile(lambda each: each.default == "None", passed[::-1])]
        passed = [
            Parameter(
                each.name,
                re.sub(r"Literal\[.*\]", "str", each.hint).removesuffix(" | QuantizedWeight"),
                each.default if each.name in added else None,
            )
            for each in passed
        ]
        for weight in (view.name for view in entry.inputs if view.quantizable):
            hints = ("str | None", "Tensor | None", "Tensor | None")
            passed += [Parameter(name, hint, "None") for name, hint in zip(parts_of(weight), hints, strict=True)]
            self.prepare += f"\n{weight}, {', '.join(parts_of(weight))} = weight_parts({weight})"
        self.trigger = next((view.goes_with for view in entry.outputs if view.goes_with), "")
        given = {view.name: view.name for view in entry.outputs if view.name in [each.name for each in passed]}
        self.plain = TorchOp(
            entry.name,
            [each for each in passed if each.name != self.trigger],
            [view for view in entry.outputs if not view.goes_with and view.name not in given],
            given,
        )
        self.variant = self._variant(passed)

    def _variant(self, passed: list[Parameter]) -> TorchOp | None:
        """A schema is fixed, so writing into a tensor or returning one more takes an op of its own."""
        name, outputs = self.entry.name, self.entry.outputs
        if sum(write in self.names for write in WRITES) + bool(self.trigger) > 1:
            self.section.fail("signature", "may have only one of out, inplace and an optional output")
        if "out" in self.names:
            parameters = sorted([*passed, Parameter("out", "Tensor")], key=lambda each: each.default is not None)
            return TorchOp(f"{name}_out", parameters, [], {outputs[0].name: "out"})
        if "inplace" in self.names:
            return TorchOp(f"{name}_", passed, [], {view.name: view.may_be[0] for view in outputs})
        if self.trigger:
            required = [replace(each, hint="Tensor") if each.name == self.trigger else each for each in passed]
            return TorchOp(self.section.name("with_optional_output"), required, outputs, {})
        return None
