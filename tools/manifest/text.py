"""Words and line breaks that the writers share."""

import textwrap
from collections.abc import Iterable, Sequence

from .arguments import ANY, BROADCAST, DTYPES, PER_ROW, Argument, Option, Scratch, View
from .entry import Entry

NOTICE = "Written by ./dev generate from ops/manifest. Do not edit."


def listed(words: Sequence[str], last: str = "or") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def wrapped(text: str, first: str, rest: str | None = None, width: int = 110) -> list[str]:
    later = first if rest is None else rest
    return textwrap.wrap(text, width, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)


def call(head: str, items: Iterable[str], tail: str, width: int = 110) -> list[str]:
    """One line, or else the items on lines of their own."""
    parts = [item.replace(" ", "\0") for item in items]
    lines = [head + ", ".join(parts) + tail]
    if len(lines[0]) > width:
        indent = " " * (len(head) - len(head.lstrip()))
        lines = [head, *wrapped(", ".join(parts), indent + "    ", width=width), indent + tail]
    return [line.replace("\0", " ") for line in lines]


def _view_facts(entry: Entry, view: View, in_python: bool) -> list[str]:
    def spelled(dtype: str) -> str:
        return DTYPES[dtype].torch if in_python else dtype

    dtypes = [f"{view.dtype_of}'s dtype"] * bool(view.dtype_of) + [spelled(dtype) for dtype in view.dtypes]
    dtypes += [f"{spelled('i64')} for {spelled('i32')}"] * view.widens
    lengths = [view.form] * bool(view.form) + [length.text(entry.size_words, " · ") for length in view.lengths]
    shape = f"[{', '.join(lengths)}]" if view.form != ANY else "a tensor" if in_python else "a view"
    if entry.leading and view.form in (BROADCAST, PER_ROW):
        per_row = "[..., 1]" if in_python else "[...] or [..., 1]"
        shape = f"broadcasts to {entry.leading.name}" if view.form == BROADCAST else per_row
    presence = f"with {view.goes_with}, " if view.goes_with else "optional " if view.optional else ""
    facts = [f"{presence}{shape}, in {listed(dtypes)}" + ", or a QuantizedWeight" * view.quantizable]
    return facts + [f"it may be exactly {listed(view.may_be)}"] * (bool(view.may_be) and not in_python)


def description(entry: Entry, argument: Argument, in_python: bool = False) -> str:
    match argument:
        case View():
            facts = _view_facts(entry, argument, in_python)
        case Scratch():
            facts = ["scratch_bytes(args) bytes"]
        case Option(most=int()):
            facts = [f"from {argument.least} to {argument.most}"]
        case Option(least=int()):
            facts = [f"{argument.least} or more"]
        case Option():
            facts = ["the dimension that the shapes show last"] * argument.is_axis
    return "; ".join(filter(None, [*facts, argument.doc]))
