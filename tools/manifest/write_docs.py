"""The docs' table of ops."""

import json

from .entry import Entry
from .text import NOTICE

_INTRODUCTION = """# The table of ops

Each name links to the op's header, which documents every argument. [The shipped ops](../ops.md) says how to call them.
Options are spelled as in Python; in C++, `"silu"` is `ExpertActivation::kSilu`.
An object can also be committed to a `dtype`.

| Op | Object, and its commitments | Computes | Options | Edge cases |
|---|---|---|---|---|"""


def _row(entry: Entry) -> str:
    options = [
        f"`{option.name}`" if option.default is None else f"`{option.name}={json.dumps(option.default)}`"
        for option in entry.options
    ]
    cells = [
        f"[`{entry.name}`](../../generated/include/lanefuse/ops/{entry.family}/{entry.name}.h)",
        f"`{entry.object.name}`: {', '.join(f'`{name}`' for name in entry.object.commitments)}" if entry.object else "",
        entry.formula,
        ", ".join(options),
        " ".join(entry.notes),
    ]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def files(entries: list[Entry]) -> dict[str, str]:
    rows = map(_row, sorted(entries, key=lambda entry: entry.family))
    return {"docs/generated/op-table.md": "\n".join([f"<!-- {NOTICE} -->", _INTRODUCTION, *rows]) + "\n"}
