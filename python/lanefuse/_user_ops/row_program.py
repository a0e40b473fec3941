"""Writes the kernel file around a row program's body."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .cpp_text import code_only, has_own_includes
from .declarations import CPP_TYPES, LEADING, Parameter, ScalarParameter, TensorParameter
from .definition import Definition, Excerpt, Source

_MOST_AUTO_OPERANDS = 8  # nvcc aborts on more.
_WITHIN_COLUMNS = "columns|index|keep|length|load|position|store|store_keep|sum_terms|update"


def kind_for(body: str) -> str:
    """The quickest kind that can run it. A body that hands `row` to a helper may do anything with it."""
    uses = set(re.findall(r"\brow\b(?:\s*\.\s*(?:template\s+)?(\w+))?", code_only(body)))
    if "top_k" in uses:
        return "selecting"
    if uses & {"shift", "other_half"}:
        return "short"
    return "columnwise" if all(re.fullmatch(_WITHIN_COLUMNS, each) for each in uses) else "reducing"


def _declared(scalar: ScalarParameter) -> str:
    integer = "int64_t" if scalar.is_wide else "int32_t"
    return f"{integer if scalar.kind is int else scalar.kind.__name__} {scalar.name}"


def _paragraphs(*blocks: Sequence[str]) -> str:
    """It leaves out empty lines, and blocks that have no others."""
    return "\n\n".join("\n".join(filter(None, lines)) for lines in blocks if any(lines))


@dataclass(frozen=True)
class RowProgram:
    name: str
    body: str
    helpers: str
    kind: str
    inputs: tuple[TensorParameter, ...]
    scalars: tuple[ScalarParameter, ...]
    outputs: tuple[TensorParameter, ...]

    @property
    def width(self) -> str:
        return (self.inputs[0].dims or ("N",))[-1]

    def is_total(self, tensor: TensorParameter) -> bool:
        return tensor.is_output and tensor.dims == (self.width,)

    @property
    def scratch_bytes(self) -> str:
        totals = sum(map(self.is_total, self.outputs))
        return " + ".join([f"lf::column_total_scratch_bytes<float>({self.inputs[0].name}.extent())"] * totals)

    def operand(self, tensor: TensorParameter) -> str:
        """Its shape says how the program sees it."""
        name, rows = tensor.name, self.inputs[0].name
        access = "lf::PerThreadWrite" if tensor.is_output else "lf::PerThreadRead"
        dims = tensor.dims or (LEADING, self.width)
        if self.is_total(tensor):
            return f"lf::ColumnTotal{{lf::Sum<float>{{}}, {access}{{{name}}}}}"
        if dims in ((LEADING, self.width), (self.width,)):
            return f"{access}{{{name}}}"
        if dims == (LEADING,):
            return f"lf::PerRow{{{access}{{{name}.reshape(RowProgram::per_row({rows}.shape(), 1))}}}}"
        if dims[0] == LEADING and len(dims) == 2:
            return f"lf::PerRow{{{access}{{{name}}}}}"
        if not tensor.is_output and len(dims) == 1:
            shape = f"RowProgram::per_row({rows}.shape(), {name}.shape()[0])"
            return f"lf::PerRow{{{access}{{{name}.broadcast_to({shape})}}}}"
        if not tensor.is_output and dims[0] != LEADING and dims[-1] == self.width:
            return f"lf::{'Table' if len(dims) == 2 else 'Tables'}{{{access}{{{name}}}}}"
        forms = ["[..., N]", "[...]", "[..., K]", "[N]"] + ([] if tensor.is_output else ["[K]", "[R, N]"])
        raise ValueError(f"{self.name}: {tensor} must have one of the shapes {', '.join(forms)}, for rows of [..., N]")

    def struct(self, body: str) -> str:
        names = [each.name for each in self.inputs + self.outputs]
        named = names[_MOST_AUTO_OPERANDS:]
        operands = [f"{name}_operand {name}" if name in named else f"auto {name}" for name in names]
        members = [f"  static constexpr auto kKind = lf::RowKind::k{self.kind.title()};"]
        members += [f"  {_declared(each)};" for each in self.scalars]
        per_row = [
            "  static lf::Dims per_row(lf::Dims shape, int64_t values) {",
            "    shape[shape.rank() - 1] = values;",
            "    return shape;",
            "  }",
        ]
        one_dim = [each.dims for each in self.inputs + self.outputs if each.dims and len(each.dims) == 1]
        template = f"  template <{', '.join(f'class {name}_operand' for name in named)}>" if named else ""
        return _paragraphs(
            ["struct RowProgram {", *members],
            per_row if any(dims != (self.width,) for dims in one_dim) else [],
            [template, f"  LF_FN void exec(auto& row, {', '.join(operands)}) const {{", body, "  }", "};"],
        )

    def function(self, types: Mapping[str, str]) -> list[str]:
        def view(tensor: TensorParameter) -> str:
            element = CPP_TYPES[tensor.dtype] if tensor.dtype else types[tensor.type_name or ""]
            return f"lf::View<{'' if tensor.is_output else 'const '}{element}> {tensor.name}"

        first = {"stream": "lf::Stream"} | ({"scratch": "lf::Scratch"} if self.scratch_bytes else {})
        parameters = [f"{cpp_type} {name}" for name, cpp_type in first.items()]
        parameters += [*map(view, self.inputs), *map(_declared, self.scalars), *map(view, self.outputs)]
        program = f"RowProgram{{{', '.join(each.name for each in self.scalars)}}}"
        operands = "".join(f",\n                   {self.operand(each)}" for each in self.inputs + self.outputs)
        call = f"  lf::execute_rows({', '.join([*first, program])}{operands});"
        return [f"void {self.name}({', '.join(parameters)}) {{", call, "}"]

    def text(self, helpers: str, body: str, heading: Sequence[str], types: Mapping[str, str]) -> str:
        start = ["#include <lanefuse/kernel.h>\n\nnamespace lf = lanefuse;"]
        struct = [f"namespace {{\n\n{self.struct(body)}\n\n}}  // namespace"]
        return _paragraphs(start, [helpers], struct, [*heading, *self.function(types)]) + "\n"

    def definition(self, folder: Path) -> Definition:
        type_names = tuple(each.type_name for each in self.inputs if each.type_name)
        template = f"template <{', '.join(f'class {name}' for name in type_names)}>" if type_names else ""
        heading = ['#line 1 "generated"', template]
        helpers, body = f'#line 1 "helpers"\n{self.helpers}', f'#line 1 "body"\n{self.body}'
        source = Source(
            self.text(helpers, body, heading, {name: name for name in type_names}),
            (Excerpt("helpers", "the helpers", self.helpers), Excerpt("body", "the body", self.body)),
            folder if has_own_includes(self.helpers) else None,
        )
        scratch = f"[](auto&, auto& {self.inputs[0].name}, auto&...) {{ return {self.scratch_bytes}; }}"
        parameters: tuple[Parameter, ...] = (*self.inputs, *self.scalars, *self.outputs)
        scratch = scratch if self.scratch_bytes else ""
        return Definition(self.name, source, parameters, type_names, scratch_bytes=scratch, is_row_program=True)

    def kernel_file(self, types: Mapping[str, str]) -> str:
        """For people to read, with these types in the place of the template's."""
        heading = [
            "// Declare this in a header twice: with lf::CpuStream, and with lf::CudaStream.",
            f"/// @tensors {'; '.join(str(each) for each in self.inputs + self.outputs if each.dims)}",
            f"/// @scratch {self.scratch_bytes}" if self.scratch_bytes else "",
        ]
        helpers, body = (textwrap.dedent(each).strip() for each in (self.helpers, self.body))
        return self.text(helpers, textwrap.indent(body, "    "), heading, types)
