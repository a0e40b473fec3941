"""One op's entry, checked."""

import keyword
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .arguments import BROADCAST, LEADING, PER_ROW, Argument, Option, Scratch, View, read_argument
from .table import ManifestError, Table

ROOT = Path(__file__).resolve().parents[2]
_MOST_SIZES = 16  # kMaxSizes in spec.h
_MERGED = ("python", "object", "benchmark")
_KEYS = ("like", "family", "kernel", "gemm", "struct", "formula", "notes", "sizes", "arguments", *_MERGED)


def camel_case(name: str) -> str:
    return name.title().replace("_", "")


@dataclass(frozen=True)
class OpObject:
    name: str
    config: str
    commitments: dict[str, str]  # The size that each stands for.


@dataclass(frozen=True)
class Entry:
    table: Table
    name: str
    family: str
    kernel: str
    has_gemm: bool
    struct: str
    formula: str
    notes: list[str]
    size_words: dict[str, str]
    arguments: dict[str, Argument]
    object: OpObject | None

    @cached_property
    def views(self) -> list[View]:
        """In the order of checking, in which a size is known before a product needs it."""
        views = [each for each in self.arguments.values() if isinstance(each, View)]
        inputs = sorted(
            (view for view in views if not view.is_output),
            key=lambda view: any(len(length.sizes) > 1 for length in view.lengths),
        )
        return inputs + [view for view in views if view.is_output]

    @property
    def inputs(self) -> list[View]:
        return [view for view in self.views if not view.is_output]

    @property
    def outputs(self) -> list[View]:
        return [view for view in self.views if view.is_output]

    @property
    def options(self) -> list[Option]:
        return [each for each in self.arguments.values() if isinstance(each, Option)]

    @property
    def scratch(self) -> Scratch | None:
        return next((each for each in self.arguments.values() if isinstance(each, Scratch)), None)

    @property
    def sizes(self) -> list[str]:
        in_shapes = [size for view in self.views for length in view.lengths for size in length.sizes]
        return list(dict.fromkeys(in_shapes + [option.size for option in self.options if option.size]))

    @property
    def typed(self) -> View:
        """The view whose dtype picks the kernel."""
        required = [view for view in self.views if not view.dtype_of and not view.optional]
        return next((view for view in required if len(view.dtypes) > 1), required[0])

    @property
    def leading(self) -> View | None:
        """The view that says what "..." is."""
        return next((view for view in self.views if view.form == LEADING), None)


def _check_references(entry: Entry) -> None:
    arguments, inputs = entry.table.table("arguments"), [view.name for view in entry.inputs]
    required = [view for view in entry.views if not view.optional and not view.dtype_of]
    if not entry.outputs or not inputs or not required:
        entry.table.fail("arguments", "must have an input, an output, and a required view that lists its dtypes")
    if len(entry.sizes) >= _MOST_SIZES:
        entry.table.fail("arguments", f"must name fewer than {_MOST_SIZES} sizes")
    known = {option.size for option in entry.options}
    for place, view in enumerate(entry.views):
        key = f"{view.name}.{'output' if view.is_output else 'input'}"
        earlier = [each for each in entry.views[:place] if not each.optional]
        if view.dtype_of and view.dtype_of not in [each.name for each in earlier]:
            arguments.fail(f"{view.name}.dtype", f"names {view.dtype_of!r}, which is no dtype or earlier required view")
        if view.form in (BROADCAST, PER_ROW) and entry.leading not in earlier:
            arguments.fail(key, "needs an earlier required view whose shape starts with ...")
        for length in view.lengths:
            if len(length.sizes) > 1 and not known.issuperset(length.sizes):
                arguments.fail(key, f"multiplies {' and '.join(length.sizes)}, which other arguments must give")
            known.update(() if view.optional else length.sizes)
        for own, names in {"may_be": view.may_be, "goes_with": filter(None, [view.goes_with])}.items():
            for name in set(names) - set(inputs):
                arguments.fail(f"{view.name}.{own}", f"names {name!r}, which is no input")
    for name in set(entry.scratch.depends_on if entry.scratch else ()) - set(inputs):
        arguments.fail("scratch.scratch", f"names {name!r}, which is no input")
    for name, size in entry.object.commitments.items() if entry.object else ():
        if size not in {
            each for view in entry.inputs for length in view.lengths for each in (view.form, *length.sizes)
        }:
            entry.table.fail(f"object.commitments.{name}", f"is {size!r}, which no input's shape has")


def _op_object(table: Table, op: str) -> OpObject | None:
    table.allow(["name", "config", "commitments"])
    if not table.values:
        return None
    return OpObject(table.name("name"), table.name("config", f"{camel_case(op)}Config"), table.strings("commitments"))


class _Manifest:
    """Entries borrow from each other, so each is read when it is first needed."""

    def __init__(self, folder: Path) -> None:
        self.paths = {path.stem: path for path in sorted(folder.glob("[!.]*.toml"))}
        self.entries: dict[str, Entry | None] = {}

    def entry(self, name: str) -> Entry:
        entry = self.entries.get(name)
        if entry is None:
            self.entries[name] = None
            entry = self.entries[name] = self._read(name, Table.read(self.paths[name]))
        return entry

    def _other(self, table: Table, key: str) -> Entry:
        name = table.get(key, str)
        if name not in self.paths:
            table.fail(key, f"names {name!r}, which has no entry")
        if self.entries.get(name, True) is None:
            table.fail(key, f"names {name!r}, which leads back here")
        return self.entry(name)

    def _argument(self, arguments: Table, name: str) -> Argument:
        if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
            arguments.fail(name, "must be named by an identifier that is no keyword")
        if not isinstance(arguments.values[name], str):
            return read_argument(name, arguments.table(name))
        lender = self._other(arguments, name)
        if name not in lender.arguments:
            arguments.fail(name, f"names {lender.name!r}, which has no such argument")
        return lender.arguments[name]

    def _read(self, name: str, table: Table) -> Entry:
        if not (name.isascii() and name.isidentifier()):
            raise ManifestError(f"{table.path}: the file must be named after its op")
        table.allow(_KEYS)
        if "like" in table.values:
            base = self._other(table, "like").table
            merged = {key: base.table(key).values | table.table(key).values for key in _MERGED}
            table = Table(table.path, base.values | table.values | merged)
        arguments = table.table("arguments")
        entry = Entry(
            table,
            name,
            table.name("family"),
            table.name("kernel", name),
            table.get("gemm", bool, False),
            table.name("struct", f"{camel_case(name)}Args"),
            table.get("formula", str),
            table.items("notes", str, []),
            table.strings("sizes"),
            {each: self._argument(arguments, each) for each in arguments.values},
            _op_object(table.table("object"), name),
        )
        _check_references(entry)
        return entry


def load(folder: Path = ROOT / "ops" / "manifest") -> dict[str, Entry]:
    manifest = _Manifest(folder)
    return {name: manifest.entry(name) for name in manifest.paths}
