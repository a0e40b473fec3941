"""An op at given sizes: its arrays, and the bytes and flops of its roofline. Both languages' benchmarks use these."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from .arguments import BROADCAST, DTYPES, PER_ROW, View, check_value
from .entry import Entry
from .table import Table

DRAWS = (
    "normal",
    "near one",
    "small",
    "weights",
    "peaked",
    "logits",
    "skewed logits",
    "expert ids",
    "ascending",
    "permutation",
    "16 runs",
    "group sizes",
    "group starts",
)
_SHARED_KEYS = ("dtypes", "options", "given", "draws")


class Array(NamedTuple):
    name: str
    dtype: str
    shape: list[int]
    draw: str  # Empty for an output.

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * DTYPES[self.dtype].size


@dataclass(frozen=True)
class Workload:
    entry: Entry
    name: str
    sizes: dict[str, int]
    dtype: str = "bf16"
    own_options: dict[str, Any] = field(default_factory=dict)
    own_given: tuple[str, ...] = ()
    own_draws: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        sizes = ",".join(f"{key}={size}" for key, size in sorted(self.sizes.items()))
        return f"{self.op}/{self.name}/{sizes}/{self.dtype}"

    @property
    def op(self) -> str:
        return self.entry.name

    @property
    def _section(self) -> Table:
        return self.entry.table.table("benchmark")

    @property
    def options(self) -> dict[str, Any]:
        """Those that are not left at their defaults."""
        sizes = {each.name: self.sizes[each.size] for each in self.entry.options if each.size in self.sizes}
        return sizes | self._section.table("options").values | self.own_options

    @cached_property
    def _variables(self) -> dict[str, Any]:
        known = {option.name: option.default for option in self.entry.options} | self.options | self.sizes
        known |= {"itemsize": DTYPES[self.dtype].size, "min": min}
        for name, formula in self._section.strings("sizes").items():
            known.setdefault(name, self._evaluate(f"sizes.{name}", formula, known))
        return known

    def _evaluate(self, key: str, formula: str, variables: dict[str, Any], kind: type = int) -> Any:
        try:
            value = eval(formula, {"__builtins__": {}}, variables)
        except (ArithmeticError, LookupError, NameError, SyntaxError, TypeError) as error:
            self._section.fail(key, f"can't be worked out for {self}: {error}")
        if type(value) is not kind:
            self._section.fail(key, f"must give {kind.__name__}, but gives {value!r} for {self}")
        return value

    def _shape(self, view: View) -> list[int]:
        shapes = {"...": "[M]"} | self._section.strings("shapes")

        def given_as(key: str) -> list[int]:
            return list(self._evaluate(f"shapes.{key}", shapes[key], self._variables, list))

        if view.name in shapes or view.form in shapes.keys() - {"..."}:
            return given_as(view.name if view.name in shapes else view.form)
        if view.form in (BROADCAST, PER_ROW) and self.entry.leading:
            whole = self._shape(self.entry.leading)
            return whole if view.form == BROADCAST else [*whole[:-1], 1]
        lengths = [self._evaluate("workloads", length.text({}), self._variables) for length in view.lengths]
        return given_as("...") + lengths if view.form else lengths

    @cached_property
    def arrays(self) -> list[Array]:
        given = {*self._section.items("given", str, []), *self.own_given}
        draws = self._section.strings("draws") | self.own_draws
        arrays: dict[str, Array] = {}
        for view in self.entry.views:
            if not view.optional or (view.goes_with or view.name) in given:
                own = self.dtype if view == self.entry.typed else view.dtypes[0] if view.dtypes else ""
                dtype = arrays[view.dtype_of].dtype if view.dtype_of else own
                draw = "" if view.is_output else draws.get(view.name, "normal")
                arrays[view.name] = Array(view.name, dtype, self._shape(view), draw)
        return list(arrays.values())

    @property
    def bytes(self) -> int:
        """The fewest that the op must move: by default each array once."""
        if "bytes" not in self._section.values:
            return sum(array.bytes for array in self.arrays)
        return int(self._evaluate("bytes", self._section.get("bytes", str), self._variables))

    @property
    def flops(self) -> int:
        return int(self._evaluate("flops", self._section.get("flops", str), self._variables))


def _check_shared_keys(entry: Entry, table: Table) -> None:
    options = table.table("options")
    options.allow([option.name for option in entry.options])
    for option in entry.options:
        if option.name in options.values:
            check_value(options, option.name, option)
    table.table("draws").allow([view.name for view in entry.inputs])
    lists = {
        "dtypes": (table.items("dtypes", str, []), entry.typed.dtypes),
        "given": (table.items("given", str, []), tuple(view.name for view in entry.inputs if view.optional)),
        "draws": (list(table.strings("draws").values()), DRAWS),
    }
    for key, (values, allowed) in lists.items():
        for value in set(values) - set(allowed):
            table.fail(key, f"has {value!r}, which is none of {list(allowed)}")


def named_workloads(entry: Entry) -> Iterator[Workload]:
    section = entry.table.table("benchmark")
    section.allow(["bytes", "flops", "sizes", "shapes", "workloads", *_SHARED_KEYS])
    _check_shared_keys(entry, section)
    if not section.items("workloads", dict):
        section.fail("workloads", "is empty")
    for index, values in enumerate(section.items("workloads", dict)):
        table = Table(section.path, values, f"benchmark.workloads[{index}].")
        table.allow(["name", "sizes", *_SHARED_KEYS])
        _check_shared_keys(entry, table)
        sizes = table.table("sizes")
        ranges = [
            sizes.items(name, int) if isinstance(value, list) else [sizes.get(name, int)]
            for name, value in sizes.values.items()
        ]
        dtypes = table.items("dtypes", str, section.items("dtypes", str, ["bf16"]))
        for chosen, dtype in itertools.product(itertools.product(*ranges), dtypes):
            yield Workload(
                entry,
                table.get("name", str),
                dict(zip(sizes.values, chosen, strict=True)),
                dtype,
                table.table("options").values,
                tuple(table.items("given", str, [])),
                table.strings("draws"),
            )
