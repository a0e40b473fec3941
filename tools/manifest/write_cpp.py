"""Each op's public header, the tables that its calls are checked against, and its place in the build."""

from collections.abc import Iterable, Iterator
from typing import Any

from .arguments import ANY, BROADCAST, DTYPES, LEADING, PER_ROW, Argument, Length, Option, Scratch, View
from .entry import Entry, camel_case
from .text import NOTICE, call, description, wrapped
from .workloads import Workload, named_workloads

_HEADERS = "generated/include/lanefuse/ops"
_FORMS = {ANY: "kAny", LEADING: "kLeading", BROADCAST: "kBroadcast", PER_ROW: "kPerRow"}


def _braced(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def _quoted(texts: Iterable[str]) -> str:
    return _braced(f'"{text}"' for text in texts)


def _includes(headers: Iterable[str]) -> list[str]:
    return [f"#include <lanefuse/{header}>" for header in sorted(set(headers))]


def _file(headers: Iterable[str], blocks: Iterable[list[str]], namespace: str = "lanefuse", once: bool = True) -> str:
    top = [[f"// {NOTICE}", *["#pragma once"] * once], _includes(headers), [f"namespace {namespace} {{"]]
    parts = [*top, *blocks, [f"}}  // namespace {namespace}"]]
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


def _literal(option: Option, value: Any) -> str:
    if isinstance(value, list):
        return _braced(_literal(option, float(each)) for each in value)
    if isinstance(value, str):
        return f"{option.type.cpp}::k{camel_case(value)}"
    return f"{value!r}F" if isinstance(value, float) else str(value).lower()


def _type(argument: Argument) -> str:
    if isinstance(argument, View):
        return "AnyView" if argument.is_output else "AnyWeight" if argument.quantizable else "ConstAnyView"
    return argument.type.cpp if isinstance(argument, Option) else "Scratch"


def _field(argument: Argument) -> str:
    if isinstance(argument, Option) and argument.default is not None:
        return f"  {_type(argument)} {argument.name} = {_literal(argument, argument.default)};"
    return f"  {_type(argument)} {argument.name}{{}};"


def _arguments_struct(entry: Entry) -> list[str]:
    lines = [*wrapped(" ".join([f"{entry.formula}.", *entry.notes]), "/// "), f"struct {entry.struct} {{"]
    for argument in entry.arguments.values():
        lines += [*wrapped(description(entry, argument), "  /// "), _field(argument)]
    return [*lines, "};"]


def _functions(entry: Entry) -> list[str]:
    args = f"const {entry.struct}& args"
    lines = [f"void {entry.name}({stream} stream, {args});" for stream in ("CpuStream", "CudaStream")]
    return lines + [f"size_t scratch_bytes({args});"] * bool(entry.scratch)


def _signature(entry: Entry) -> list[str]:
    def tied(function: str, arguments: Iterable[Argument]) -> list[str]:
        fields = (f"args.{argument.name}" for argument in arguments)
        head = f"  static auto {function}([[maybe_unused]] auto& args) {{"
        return [head, *call("    return std::tie(", fields, ");"), "  }"]

    return [
        "template <>",
        f"struct detail::Signature<{entry.struct}> {{",
        "  static const Spec kSpec;",
        f"  using Types = DTypeSet<{', '.join(DTYPES[dtype].cpp for dtype in entry.typed.dtypes)}>;",
        *tied("views", entry.views),
        *tied("options", entry.options),
        f"  static void call(auto stream, const {entry.struct}& args) {{ {entry.name}(stream, args); }}",
        "};",
    ]


def _parameter(argument: Argument, may_be_left_out: bool) -> str:
    return f"const {_type(argument)}& {argument.name}" + " = {}" * may_be_left_out


def _object_class(entry: Entry) -> list[str]:
    if not entry.object:
        return []
    name, arguments = entry.object.name, list(entry.arguments.values())
    views = [each for each in arguments if isinstance(each, View)]
    first_output = next(place for place, view in enumerate(views) if view.is_output)
    last: list[Argument] = [each for each in arguments if isinstance(each, Scratch)]
    last += [view for view in views[first_output:] if view.optional]
    parameters = [_parameter(view, False) for view in views if view not in last]
    parameters += [_parameter(each, True) for each in last]

    def value(argument: Argument) -> str:
        return f"config().{argument.name}" if isinstance(argument, Option) else argument.name

    sizes = _braced(f"config.{commitment}" for commitment in entry.object.commitments)
    lines = [
        f"class {name} : public detail::OpObject<{entry.struct}, {entry.object.config}> {{",
        " public:",
        f"  explicit {name}(const Config& config = {{}})",
        f"      : OpObject(config, {{{sizes}}}) {{}}",
        "",
    ]
    if entry.scratch:
        needed = [view for view in views if view.name in entry.scratch.depends_on]
        fields = [f".{each.name} = {value(each)}" for each in arguments if each in needed or isinstance(each, Option)]
        declared = (_parameter(view, view.optional) for view in needed)
        lines += call("  [[nodiscard]] size_t scratch_bytes(", declared, ") const {")
        lines += [*call(f"    return lanefuse::scratch_bytes({entry.struct}{{", fields, "});"), "  }", ""]
    lines += call("  void forward(", ["AnyStream auto stream", *parameters], ") const {")
    return [*lines, *call("    call(stream, {", map(value, arguments), "});"), "  }", "};"]


def _header(entry: Entry, entries: list[Entry]) -> str:
    headers = ["core/execution_model/call/op_object.h", f"ops/{entry.family}/options.h"]
    headers += [header for option in entry.options for header in option.type.headers]
    headers += ["ops/quant/weight.h" for view in entry.inputs if view.quantizable]
    # An op that is made of others comes with them.
    lenders = {value for value in entry.table.table("arguments").values.values() if isinstance(value, str)}
    headers += [_public_header(other) for other in entries if other.name in lenders]
    return _file(headers, [_arguments_struct(entry), _functions(entry), _object_class(entry), _signature(entry)])


def _shared_types(entry: Entry) -> Iterator[tuple[str, str, list[str]]]:
    """The key that declares each, its name and its definition."""
    for option in entry.options:
        if option.choices:
            enumerators = ", ".join(f"k{camel_case(choice)}" for choice in option.choices)
            definition = f"enum class {option.type.cpp} : uint8_t {{ {enumerators} }};"
            yield f"arguments.{option.name}.choices", option.type.cpp, [definition]
    if entry.object:
        lines = [f"struct {entry.object.config} {{"]
        lines += [f"  Commitment<int64_t> {name}{{}};" for name in entry.object.commitments]
        lines += ["  Commitment<DType> dtype{};", *map(_field, entry.options), "};"]
        yield "object.config", entry.object.config, lines


def _options_header(family: list[Entry]) -> str:
    types: dict[str, tuple[Entry, list[str]]] = {}
    for entry in family:
        for key, name, lines in _shared_types(entry):
            first, known = types.setdefault(name, (entry, lines))
            if known != lines:
                entry.table.fail(key, f"makes {name} differ from that of {first.name}")
    return _file(["core/execution_model/call/spec.h"], [lines for _, lines in types.values()])


def _designated(name: str, **fields: object) -> str:
    """Fields that are None or empty are left at their defaults."""
    given = [f".{key} = {value}" for key, value in fields.items() if value not in (None, "", "{}")]
    return _braced([f'.name = "{name}"', *given])


def _spec(entry: Entry) -> list[str]:
    places = {view.name: place for place, view in enumerate(entry.views)}
    sizes: dict[str, object] = {LEADING: "kRows", **{size: place for place, size in enumerate(entry.sizes)}}
    sharable = {name for view in entry.outputs if view.may_be for name in (view.name, *view.may_be)}

    def length(rule: Length) -> str:
        return _braced([rule.factor, *[*(sizes[size] for size in rule.sizes), "kNone", "kNone"][:2], rule.plus])

    views = [
        _designated(
            view.name,
            dtype_of=places.get(view.dtype_of),
            dtypes=_braced(f"DType::{dtype}" for dtype in view.dtypes),
            widens="true" * view.widens,
            form=view.form and f"ShapeForm::{_FORMS[view.form]}",
            lengths=_braced(map(length, view.lengths)),
            optional="true" * view.optional,
            goes_with=places.get(view.goes_with),
            in_place="InPlace::kAllowed" * (view.name in sharable),
        )
        for view in entry.views
    ]
    options = [
        _designated(
            option.name,
            choices=_quoted(option.choices),
            size=sizes.get(option.size),
            least=option.least,
            most=option.most,
            is_axis="true" * option.is_axis,
        )
        for option in entry.options
    ]
    lines = [
        f"constinit const Spec Signature<{entry.struct}>::kSpec{{",
        f'    .name = "{entry.name}",',
        f"    .sizes = {_quoted(entry.size_words.get(size, size).replace('·', '*') for size in entry.sizes)},",
    ]
    for key, rules in {"views": views, "options": options}.items():
        lines += [f"    .{key} = {{", *(f"        {rule}," for rule in rules), "    },"]
    lines.append(f"    .typed_view = {places[entry.typed.name]},")
    if entry.object:
        commitments = (_braced([f'"{name}"', sizes[size]]) for name, size in entry.object.commitments.items())
        lines += [f'    .object = "{entry.object.name}",', f"    .commitments = {_braced(commitments)},"]
    return [*lines, "};"]


def _public_header(entry: Entry) -> str:
    return f"ops/{entry.family}/{entry.name}.h"


def kernel_header(entry: Entry) -> str:
    return f"ops/{entry.family}/{entry.kernel}_kernel.h"


def _scratch_sizes(entries: list[Entry]) -> str:
    functions = [
        [
            f"size_t scratch_bytes(const {args}& args) {{",
            f"  return detail::Definition<{args}>::scratch_bytes(args);",
            "}",
        ]
        for args in (entry.struct for entry in entries if entry.scratch)
    ]
    return _file([kernel_header(entry) for entry in entries if entry.scratch], functions, once=False)


def _build_entries(entries: list[Entry]) -> str:
    lines = [f"# {NOTICE}"]
    # The longest builds start first.
    kernels = dict.fromkeys((not entry.has_gemm, entry.family, entry.kernel) for entry in entries)
    for is_exact, family, kernel in sorted(kernels):
        sharing = [entry for entry in entries if (entry.family, entry.kernel) == (family, kernel)]
        for entry in sharing:
            if entry.has_gemm == is_exact:
                entry.table.fail("gemm", f"must be the same for all ops of {kernel_header(entry)}")
        lines.append(f"_lanefuse_add_shipped_ops({family}/{kernel}{'' if is_exact else ' WITH_GEMM'}")
        lines += [*(f"  {entry.name} {entry.struct}" for entry in sharing), ")"]
    return "\n".join(lines) + "\n"


def _workload(workload: Workload) -> str:
    entry, options = workload.entry, []
    for option in entry.options:
        value = workload.options.get(option.name, option.default)
        if not isinstance(value, list | None):
            options.append(_braced([f'"{option.name}"', option.choices.index(value) if option.choices else value + 0]))
    sizes = (_braced([f'"{name}"', size]) for name, size in sorted(workload.sizes.items()))
    arrays = (
        _braced([f'"{array.name}"', f"DType::{array.dtype}", _braced(array.shape), f'"{array.draw}"'])
        for array in workload.arrays
    )
    names = [f'"{text}"' for text in (entry.family, entry.name, workload.name)]
    counts = [workload.bytes, workload.flops]
    return _braced([*names, f"DType::{workload.dtype}", _braced(sizes), _braced(options), _braced(arrays), *counts])


def files(entries: list[Entry]) -> dict[str, str]:
    families = {each.family: [entry for entry in entries if entry.family == each.family] for each in entries}
    every_op = call("using ShippedOps = std::tuple<", (entry.struct for entry in entries), ">;")
    workloads = [f"{_workload(workload)}," for entry in entries for workload in named_workloads(entry)]
    return {
        **{f"{_HEADERS}/{entry.family}/{entry.name}.h": _header(entry, entries) for entry in entries},
        **{f"{_HEADERS}/{name}/options.h": _options_header(family) for name, family in families.items()},
        f"{_HEADERS}/all.h": _file(map(_public_header, entries), [every_op], "lanefuse::detail"),
        "generated/specs.cpp": _file(["ops/all.h"], map(_spec, entries), "lanefuse::detail", once=False),
        "generated/scratch_bytes.cpp": _scratch_sizes(entries),
        "generated/shipped_ops.cmake": _build_entries(entries),
        "generated/workloads.inc": "\n".join([f"// {NOTICE}", *workloads]) + "\n",
    }
