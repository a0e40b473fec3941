"""Checks the Python package's functions and op objects against their manifest entries. It only reads the source."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import Any

REQUIRED = "required"


def _default(node: ast.expr | None) -> object:
    """As the manifest spells it."""
    value = REQUIRED if node is None else ast.literal_eval(node)
    return list(value) if isinstance(value, tuple) else value


class PythonPackage:
    def __init__(self, folder: Path) -> None:
        self._functions: dict[str, ast.FunctionDef] = {}
        self._classes: dict[str, ast.ClassDef] = {}
        exported = {
            alias.name: f"{node.module}.py"
            for node in self._statements(folder / "__init__.py")
            if isinstance(node, ast.ImportFrom) and node.level == 1 and node.module
            for alias in node.names
        }
        for module in set(exported.values()):
            for node in self._statements(folder / module):
                if isinstance(node, ast.FunctionDef) and exported.get(node.name) == module:
                    self._functions[node.name] = node  # The last, after any overloads.
                elif isinstance(node, ast.ClassDef) and (node.name in exported or node.name.startswith("_")):
                    self._classes[node.name] = node

    @staticmethod
    def _statements(path: Path) -> list[ast.stmt]:
        return ast.parse(path.read_bytes(), path).body

    def problems(self, entry: dict[str, Any]) -> Iterator[str]:
        yield from self._check_function(entry)
        if "object" in entry:
            yield from self._check_object(entry)

    def _check_function(self, entry: dict[str, Any]) -> Iterator[str]:
        name = entry["name"]
        if name not in self._functions:
            yield f"the Python package exports no function {name}"
            return
        arguments = self._functions[name].args
        for parameter in (*arguments.args, *arguments.kwonlyargs):
            parameter.annotation = None
        if (written := f"{name}({ast.unparse(arguments)})") != entry["python"]:
            yield f"Python has {written}, but the entry says {entry['python']}"
        given = [*[None] * (len(arguments.args) - len(arguments.defaults)), *arguments.defaults, *arguments.kw_defaults]
        defaults = {each.arg: node for each, node in zip((*arguments.args, *arguments.kwonlyargs), given, strict=True)}
        for item in entry["signature"]:
            if item["role"] not in ("input", "option"):
                continue
            wanted = None if item.get("optional") else item.get("default", REQUIRED)
            if item["name"] not in defaults:
                yield f"Python's {name} lacks {item['name']}"
            elif (actual := _default(defaults[item["name"]])) != wanted:
                yield f"in Python's {name}, {item['name']} is {actual} by default, but the entry says {wanted}"

    def _fields(self, name: str) -> dict[str, object]:
        node = self._classes[name]
        inherited = [self._fields(base.id) for base in node.bases if isinstance(base, ast.Name)]
        own = {
            line.target.id: _default(line.value)
            for line in node.body
            if isinstance(line, ast.AnnAssign) and isinstance(line.target, ast.Name) and line.target.id[0] != "_"
        }
        return {key: value for fields in (*inherited, own) for key, value in fields.items()}

    def _check_object(self, entry: dict[str, Any]) -> Iterator[str]:
        name = entry["object"]["name"]
        if name not in self._classes:
            yield f"the Python package exports no class {name}"
            return
        options = {
            item["name"]: item.get("default", REQUIRED) for item in entry["signature"] if item["role"] == "option"
        }
        wanted = dict.fromkeys(entry["object"]["commitments"]) | options
        if (fields := self._fields(name)) != wanted:
            yield f"Python's {name} has the fields {fields}, but the entry says {wanted}"
