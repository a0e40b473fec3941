#!/usr/bin/env python3
"""Checks ops/manifest against the code, or writes the op table of docs/ops.md from it."""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from python_signatures import PythonPackage

Entry = dict[str, Any]

KEYS: dict[str, type] = {
    "name": str,
    "family": str,
    "arguments": str,
    "python": str,
    "formula": str,
    "edge_cases": list,
    "dtypes": list,
    "signature": list,
    "shape_rules": list,
    "roofline": dict,
    "test_suite": str,
    "workloads": list,
}
VIEW_TYPES = {"input": "ConstAnyView", "output": "AnyView", "scratch": "Scratch"}
TABLE = re.compile(r"(?<=<!-- Made by tools/manifest.py --write-docs -->\n)(\|.*\n)*")


class Field(NamedTuple):
    type: str
    name: str
    default: object  # None where a value is required, or for a view.
    comment: str


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")


def parse_value(text: str) -> object:
    """A C++ initialiser as the manifest spells it."""
    if "," in text:
        return [parse_value(part.strip()) for part in text.split(",")]
    if enumerator := re.fullmatch(r"\w+::k(\w+)", text):
        return enumerator[1].lower()
    return json.loads(text.removesuffix("F")) if text else None


def struct_fields(source: str, name: str) -> list[Field]:
    body = re.search(rf"^struct {name} {{\n(.*?)^}};", source, re.DOTALL | re.MULTILINE)
    if not body:
        raise ValueError(f"the code has no struct {name}")
    fields = []
    for line in re.sub(r"\n\s*///<", "", body[1]).splitlines():
        field = re.fullmatch(r"\s*(.+?) (\w+)(?:{(.*?)}| =\s+(.*?));(.*)", line)
        if not field:
            raise ValueError(f"can't read this line of {name}: {line.strip()}")
        fields.append(Field(field[1], field[2], parse_value(field[3] or field[4] or ""), field[5]))
    return fields


def check_option(owner: str, option: Entry, field: Field) -> Iterator[str]:
    # A C++ field always has a value, so a required one starts as a 0 that the op refuses.
    agrees = field.default == option["default"] if "default" in option else not field.default
    if not agrees:
        yield f"{owner}::{field.name} defaults to {field.default}, but the entry says {option.get('default')}"


def check_signature(entry: Entry, source: str) -> Iterator[str]:
    name, arguments, signature = entry["name"], entry["arguments"], entry["signature"]
    for stream in ("CpuStream", "CudaStream"):
        if f"void {name}({stream} stream, const {arguments}& args);" not in source:
            yield f"the code does not declare {name}({stream}, {arguments})"
    fields = struct_fields(source, arguments)
    declared = [f"{field.type} {field.name}" for field in fields]
    listed = [f"{VIEW_TYPES.get(item['role']) or item['type']} {item['name']}" for item in signature]
    if declared != listed:
        yield f"{arguments} has ({', '.join(declared)}), but the entry says ({', '.join(listed)})"
        return
    for item, field in zip(signature, fields, strict=True):
        if item["role"] == "option":
            yield from check_option(arguments, item, field)
        elif item.get("optional", False) != ("optional" in field.comment):
            yield f"the code and the entry disagree on whether {field.name} is optional"
    first = next(field for item, field in zip(signature, fields, strict=True) if item.get("dtype") == "T")
    if (dtypes := re.findall(r"\b(?:b?f|[iu])\d+\b", first.comment)) != entry["dtypes"]:
        yield f"{arguments}::{first.name} takes {dtypes}, but the entry says {entry['dtypes']}"


def check_object(entry: Entry, source: str) -> Iterator[str]:
    described = entry["object"]
    config = described["config"]
    if f"class {described['name']} " not in source:
        yield f"the code has no class {described['name']}"
    fields = struct_fields(source, config)
    commitments = [field.name for field in fields if field.type.startswith("Commitment<")]
    if commitments != described["commitments"]:
        yield f"{config} has the commitments {commitments}, but the entry says {described['commitments']}"
    settings = {field.name: field for field in fields if field.name not in commitments}
    options = {item["name"]: item for item in entry["signature"] if item["role"] == "option"}
    if settings.keys() != options.keys():
        yield f"{config} has the options {list(settings)}, but the entry says {list(options)}"
        return
    for name, option in options.items():
        yield from check_option(config, option, settings[name])


def check_sizes(entry: Entry) -> Iterator[str]:
    signature = entry["signature"]
    shapes = [item["shape"] for item in signature if item["role"] == "input" and not item.get("optional")]
    for item in signature:
        if item["role"] == "option" and "default" not in item and item["name"] in re.findall(r"\w+", str(shapes)):
            yield f"{item['name']} is required, though the inputs give it"
    options = {item["name"] for item in signature if item["role"] == "option"}
    for workload in entry["workloads"]:
        formulas = f"{entry['roofline']['bytes']} {entry['roofline']['flops']}"
        unknown = set(re.findall(r"[A-Za-z]\w*", formulas)) - {"itemsize", *workload["sizes"]}
        unknown |= workload.get("options", {}).keys() - options
        unknown |= set(workload["dtypes"]) - set(entry["dtypes"])
        if unknown:
            yield f"the workload {workload['name']} leaves {sorted(unknown)} undefined"


def check_coverage(entry: Entry, tests: str, benchmarks: str) -> Iterator[str]:
    if f"LANEFUSE_TEST({entry['test_suite']}," not in tests or f"lf::{entry['arguments']}" not in tests:
        yield f"no cross-backend test in the suite {entry['test_suite']} calls it"
    if not entry["workloads"] or f'"{entry["name"]}"' not in benchmarks:
        yield "it has no benchmark: that takes a workload, and a case in bench/"


def op_table(entries: list[Entry]) -> str:
    rows = ["| Op | Object | Computes | Options | Edge cases |", "|---|---|---|---|---|"]
    for entry in sorted(entries, key=lambda entry: (entry["family"], entry["name"])):
        options = [
            f"`{item['name']}={json.dumps(item['default'])}`" if "default" in item else f"`{item['name']}`"
            for item in entry["signature"]
            if item["role"] == "option"
        ]
        cells = [
            f"[`{entry['name']}`](../ops/{entry['family']}/{entry['name']}.h)",
            f"`{entry['object']['name']}`" if "object" in entry else "",
            entry["formula"],
            ", ".join(options),
            " ".join(entry["edge_cases"]),
        ]
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows) + "\n"


def load(path: Path) -> Entry:
    entry: Entry = json.loads(read(path))
    for key, kind in KEYS.items():
        if not isinstance(entry, dict) or not isinstance(entry.get(key), kind):
            raise ValueError(f'it needs "{key}", as a {kind.__name__}')
    if entry["name"] != path.stem:
        raise ValueError(f"it is named {entry['name']!r}, unlike its file")
    return entry


def problems(root: Path, write_docs: bool) -> Iterator[str]:
    def joined(pattern: str) -> str:
        return "".join(map(read, root.glob(pattern)))

    source = joined("ops/*/*.h")
    on_both_backends = (text for text in map(read, root.glob("tests/ops/*")) if "LANEFUSE_TEST(" in text)
    tests = "".join(on_both_backends) + joined("tests/norm_ops.h")
    benchmarks = joined("bench/case_for.cpp") + joined("bench/pipeline_cases.cpp")
    paths = sorted(root.glob("ops/manifest/*.json"))
    for op in sorted(set(re.findall(r"^void (\w+)\(CpuStream", source, re.MULTILINE)) - {p.stem for p in paths}):
        yield f"{op} has no entry in ops/manifest"

    package = PythonPackage(root / "python/lanefuse")
    entries = []
    for path in paths:
        try:
            entry = load(path)
            found = [*check_signature(entry, source), *check_sizes(entry), *check_coverage(entry, tests, benchmarks)]
            found += check_object(entry, source) if "object" in entry else []
            found += package.problems(entry)
            entries.append(entry)
        except (ValueError, TypeError, AttributeError) as error:
            found = [str(error)]
        except KeyError as error:
            found = [f"{error} is missing"]
        yield from (f"{path.relative_to(root)}: {problem}" for problem in found)
    if len(entries) < len(paths):
        return

    docs = root / "docs/ops.md"
    fresh, tables = TABLE.subn(lambda _: op_table(entries), read(docs))
    if tables != 1:
        yield "docs/ops.md needs one marker for its op table"
    elif write_docs:
        docs.write_text(fresh, encoding="utf-8")
    elif fresh != read(docs):
        yield "the op table of docs/ops.md is out of date; run tools/manifest.py --write-docs"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=Path(__file__).parents[1], help="the checkout to look at")
    parser.add_argument("--write-docs", action="store_true", help="update the table too")
    arguments = parser.parse_args()
    found = list(problems(arguments.root, arguments.write_docs))
    print("\n".join(found) or "The manifest agrees with the code.", file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
