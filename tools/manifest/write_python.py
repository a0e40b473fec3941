"""The package's torch ops, typed functions and op objects."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from .arguments import DTYPES, LEADING, PER_ROW, Option, View
from .entry import Entry
from .python_api import Parameter, PythonApi, TorchOp, parts_of
from .text import NOTICE, call, description, listed, wrapped

_FOLDER = "python/lanefuse/_generated"
_WIDTH = 120
_IMPORTS = {
    "from collections.abc import": ["Sequence"],
    "from dataclasses import": ["KW_ONLY", "dataclass"],
    "from typing import": ["Literal", "NamedTuple", "overload"],
    "import": ["torch"],
    "from torch import": ["Tensor"],
    "from .. import": ["_core"],
    "from .._objects import": ["OpObject", "shipped"],
    "from .._quantized import": ["QuantizedWeight", "weight_parts"],
    "from .._torch_op import": ["Kernel", "torch_op"],
    "from . import": ["ops"],
}


def _import(source: str, names: list[str]) -> list[str]:
    line = f"{source} {', '.join(names)}"
    return [line] if len(line) <= _WIDTH else call(f"{source} (", names, ")", _WIDTH)


def _module(summary: str, blocks: Iterable[list[str]], imports: dict[str, list[str]]) -> str:
    code = "\n\n\n".join("\n".join(lines) for lines in blocks if lines)
    words = set(re.findall(r"(?<![\w.])\w+", re.sub(r'(?s)""".*?"""', "", code)))
    used = {source: [name for name in names if name in words] for source, names in (_IMPORTS | imports).items()}
    lines = [line for source, names in used.items() if names for line in _import(source, names)]
    return "\n".join([f"# {NOTICE}", f'"""{summary}"""', "", *lines, "", "", code]) + "\n"


def _declared(parameters: list[Parameter]) -> list[str]:
    keywords = [str(each) for each in parameters if each.keyword_only]
    return [str(each) for each in parameters if not each.keyword_only] + ["*"] * bool(keywords) + keywords


def _hint_of(outputs: list[View]) -> str:
    return f"tuple[{', '.join(['Tensor'] * len(outputs))}]" if len(outputs) > 1 else "Tensor" if outputs else "None"


def _size(api: PythonApi, output: View, size: str) -> str:
    """Any value will do for wrong input, which C++ then refuses."""
    if given := api.section.strings("sizes").get(size):
        return given
    for option in api.entry.options:
        if option.size == size:
            name = option.name
            return f"{name} if 0 < {name} <= {option.most} else 0" if option.most else f"max({name}, 0)"
    for view in api.entry.inputs:
        for place, length in enumerate(view.lengths):
            if length.sizes == (size,) and not length.plus and not view.optional:
                found = f"size_of({view.name}, {place - len(view.lengths)})"
                return found if length.factor == 1 else f"{found} // {length.factor}"
    api.section.fail("sizes", f"must say how to find {size} for {output.name}, since no input has it")


def _allocation(api: PythonApi, output: View, found: dict[str, str]) -> str:
    """It adds the sizes that it needs to `found`."""
    entry = api.entry
    if written := api.section.strings("outputs").get(output.name):
        return written
    owner = output.dtype_of or entry.inputs[0].name
    if output.dtype_of and output.dtypes and "out_dtype" in [each.name for each in api.plain.parameters]:
        dtype = "out_dtype"
    elif output.dtype_of:
        dtype = f"torch.int64 if {owner}.dtype is torch.int32 else None" if output.widens else ""
    elif len(output.dtypes) == 1:
        dtype = f"torch.{DTYPES[output.dtypes[0]].torch}"
    else:
        dtype = "dtype"
        if dtype not in [each.name for each in api.plain.parameters]:
            api.section.fail("schema", f"needs a dtype, to choose that of {output.name}")
    model = entry.arguments[owner]
    if isinstance(model, View) and (model.form, model.lengths) == (output.form, output.lengths):
        return f"empty_like({', '.join(filter(None, [owner, dtype]))})"
    # Sizes are separate arguments, since parsing a tuple takes most of a microsecond.
    found |= {size: _size(api, output, size) for length in output.lengths for size in length.sizes}
    sizes = [length.text({}) for length in output.lengths]
    if entry.leading and output.form in (LEADING, PER_ROW):
        leading = f"*{entry.leading.name}.shape[:-{len(entry.leading.lengths)}]"
        sizes = [leading, *sizes] if output.form == LEADING else [f"*{entry.leading.name}.shape[:-1]", "1"]
    return f"{owner}.new_empty({', '.join(sizes + [f'dtype={dtype}'] * bool(dtype))})"


def _torch_op(api: PythonApi, op: TorchOp) -> list[str]:
    entry = api.entry
    mutates = ", ".join(f'"{name}"' for name in op.targets.values())
    present = {each.name for each in op.parameters} | {view.name for view in op.returned}
    values = [op.targets.get(view.name, view.name) for view in entry.views] + [each.name for each in entry.options]
    values = [value if value in present else "None" for value in values]
    for place, view in enumerate(entry.views):
        if view.quantizable:
            format_name, *others = parts_of(view.name)
            parts = ", ".join([format_name, view.name, *others])
            values[place] = f"{view.name} if {format_name} is None else ({parts})"
    returned = ", ".join(view.name for view in op.returned)
    sizes: dict[str, str] = {}
    allocations = [f"    {view.name} = {_allocation(api, view, sizes)}" for view in op.returned]
    return [
        f'@torch_op("lanefuse::{op.name}", _core.{entry.name}{f", mutates=[{mutates}]" * bool(mutates)})',
        *call(
            f"def {op.name}(", ["kernel: Kernel", *map(str, op.parameters)], f") -> {_hint_of(op.returned)}:", _WIDTH
        ),
        *(f"    {size} = {value}" for size, value in sizes.items()),
        *allocations,
        *call("    kernel(", values, ")", _WIDTH),
        *[f"    return {returned}"] * bool(returned),
    ]


def _docstring(api: PythonApi) -> list[str]:
    entry = api.entry
    docs = {name: description(entry, argument, in_python=True) for name, argument in entry.arguments.items()}
    results = {view.name: docs[view.name] for view in entry.outputs if view.name not in {*api.names} - {"out"}}
    if api.variant and "out" in api.names:
        may_be = entry.outputs[0].may_be
        docs["out"] = "where to write the result" + f"; it may be exactly {listed(may_be)}" * bool(may_be)
    if api.variant and "inplace" in api.names:
        docs["inplace"] = f"writes the results over {listed(list(api.variant.targets.values()), 'and')}"
    lines = wrapped(f'"""{entry.formula}.', "    ", width=_WIDTH)
    lines += ["", *wrapped(" ".join(entry.notes), "    ", width=_WIDTH)] if entry.notes else []
    arguments = {name: (docs | api.docs).get(name, "") for name in api.names}
    for title, items in {"Args": arguments, "Returns": results}.items():
        lines += ["", f"    {title}:"]
        for name, text in items.items():
            lines += wrapped(f"{name}: {text}.", " " * 8, " " * 12, _WIDTH) if text else []
    return [*lines, '    """']


def _body(api: PythonApi, indent: str, op_name: str, invoke: Callable[[TorchOp], tuple[str, list[str]]]) -> list[str]:
    def statement(depth: int, start: str, op: TorchOp, end: str = "") -> list[str]:
        function, arguments = invoke(op)
        return call(f"{indent}{'    ' * (depth - 1)}{start}{function}(", arguments, f"){end}", _WIDTH)

    lines = [indent + line for line in api.prepare.replace("{op}", op_name).splitlines() if line]
    start, end = (f"return {api.result_class}(*", ")") if api.result_class else ("return ", "")
    if not api.plain.returned:
        return [*lines, *statement(1, "", api.plain), f"{indent}return {', '.join(api.plain.targets.values())}"]
    if not api.variant:
        return lines + statement(1, start, api.plain, end)
    condition = "not inplace" if "inplace" in api.names else f"{api.trigger or 'out'} is None"
    lines += [f"{indent}if {condition}:", *statement(2, start, api.plain, end)]
    if api.trigger:
        return lines + statement(1, "return ", api.variant)
    return [*lines, *statement(1, "", api.variant), f"{indent}return {', '.join(api.variant.targets.values())}"]


def _heads(api: PythonApi, start: str, parameters: list[Parameter], first: list[str]) -> list[str]:
    """The def, after its overloads if an input decides how many outputs there are."""

    def head(declared: list[Parameter], result: str, end: str = "") -> list[str]:
        return call(start, [*first, *_declared(declared)], f") -> {result}:{end}", _WIDTH)

    if not (api.trigger and api.variant):
        return head(parameters, api.result_class or _hint_of(api.plain.returned or api.entry.outputs))
    lines = []
    for op, hint, default in ((api.plain, "None", "None"), (api.variant, "Tensor", None)):
        fixed = [replace(each, hint=hint, default=default) if each.name == api.trigger else each for each in parameters]
        lines += [start.split("def")[0] + "@overload", *head(fixed, _hint_of(op.returned), " ...")]
    return lines + head(parameters, "Tensor | " * (len(api.plain.returned) == 1) + "tuple[Tensor, ...]")


def _function(api: PythonApi) -> list[str]:
    name = api.entry.name
    body = _body(api, "    ", f'"{name}"', lambda op: (f"ops.{op.name}", [each.name for each in op.parameters]))
    return [*_heads(api, f"def {name}(", api.parameters, []), *_docstring(api), *body]


def _result_class(api: PythonApi) -> list[str]:
    lines = [f"class {api.result_class}(NamedTuple):", f'    """What {api.entry.name} returns."""', ""]
    for view in api.entry.outputs:
        lines += [f"    {view.name}: Tensor", f'    """{description(api.entry, view, in_python=True)}."""']
    return lines if api.result_class else []


def _object(api: PythonApi) -> list[str]:
    entry = api.entry
    if not entry.object:
        return []
    options = [each for each in api.parameters if isinstance(entry.arguments.get(each.name), Option)]
    sizes = entry.object.commitments
    meanings = {name: "number of rows" if size == LEADING else f"size {size}" for name, size in sizes.items()}
    committed = [name + f" (the {meanings[name]})" * (sizes[name] == LEADING) for name in sizes]
    summary = f"{entry.name}, with its options fixed. It may be committed to {listed([*committed, 'dtype'], 'and')}."
    fields = [*(str(each) for each in options if each.default is None), "_: KW_ONLY"]
    fields += [*(f"{name}: int | None = None" for name in sizes), "dtype: torch.dtype | None = None"]
    fields += [str(each) for each in options if each.default is not None]

    def from_self(code: str) -> str:
        for option in options:
            code = re.sub(rf"(?<![\w.]){option.name}\b", f"self.{option.name}", code)
        return code

    body = _body(
        api,
        " " * 8,
        "type(self).__name__",
        lambda op: (f"ops.{op.name}._through", ["self", *(from_self(each.name) for each in op.parameters)]),
    )
    return [
        "@shipped",
        "@dataclass(frozen=True)",
        f"class {entry.object.name}(OpObject):",
        *wrapped(f'"""{summary}"""', "    ", width=_WIDTH),
        "",
        *(f"    {field}" for field in fields),
        "",
        *_heads(api, "    def forward(", [each for each in api.parameters if each not in options], ["self"]),
        f'        """The arguments and results are those of {entry.name}."""',
        *map(from_self, body),
        "",
        "    __call__ = forward",
    ]


def files(entries: list[Entry], helpers: list[str]) -> dict[str, str]:
    """`helpers` are the names in the package's _arguments.py, which entries may use."""
    apis = [PythonApi(entry) for entry in entries]
    imports = {"from .._arguments import": helpers}
    ops = [_torch_op(api, op) for api in apis for op in (api.plain, api.variant) if op]
    names = {entry.name for entry in entries} | {api.result_class for api in apis if api.result_class}
    names |= {entry.object.name for entry in entries if entry.object}
    exported = ["__all__ = [", *(f'    "{name}",' for name in sorted(names)), "]"]
    public = [block for api in apis for block in (_result_class(api), _function(api), _object(api))]
    return {
        f"{_FOLDER}/__init__.py": f"# {NOTICE}\n",
        f"{_FOLDER}/ops.py": _module("The shipped ops as torch ops. Each only allocates its outputs.", ops, imports),
        f"{_FOLDER}/api.py": _module("The shipped ops' functions and objects.", [exported, *public], imports),
    }
