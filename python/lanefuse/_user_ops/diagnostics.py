"""Cuts a compiler's output down to its first error, at the user's own line."""

import re
import signal

from .definition import Source

USER_FOLDER = "user_folder"
_ERROR = re.compile(r"^.*?(?:\berror(?: #[\w-]+)? ?:|fatal +:|(?=undefined reference to))\s*(.*)", re.MULTILINE)
_LONGEST_MESSAGE = 300
_HINTS = {
    "load() takes": "an input with values for each row is read as s[i]",
    "store() takes": "an output with values for each row takes row.store_at(s, i, value)",
    "calling a __host__ function": "mark it LF_FN",
}


class CompileError(RuntimeError):
    """A kernel could not be compiled. `log` is all that the compiler said."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


def _place(source: Source, log: str, error: re.Match[str]) -> tuple[str, int] | None:
    """The innermost of the user's lines on the way to the error. GCC lists those before it, and others after it."""
    names = "|".join([*(each.label for each in source.excerpts), rf"{USER_FOLDER}/[^:(\n]+"])
    mention = re.compile(rf"(?m)(?:^|from )({names})[:(](\d+)|at line (?P<line>\d+) of (?P<file>{names})$")
    later = _ERROR.search(log, error.end())
    for part in (error[0], log[: error.start()], log[error.end() : later.start() if later else None]):
        if found := mention.search(part):
            return found[1] or found["file"], int(found[2] or found["line"])
    return None


def _shortened(message: str) -> str:
    if ours := re.search(r'lanefuse: (.*?)"?$', message):  # One of the library's static assertions.
        return ours[1]
    message = re.sub(r"\b(?:lanefuse|detail|cpu|cuda|N_[A-Z0-9_]+)::|\{anonymous\}::", "", message)
    message = re.sub(r"(?<=\w)<[^'\"]{40,}>", "<...>", message)
    return message if len(message) <= _LONGEST_MESSAGE else message[:_LONGEST_MESSAGE] + "..."


def compile_error(op: str, target: str, source: Source, status: int, log: str) -> CompileError:
    error = _ERROR.search(log)
    if error is None:
        ending = f"was stopped by {signal.Signals(-status).name}" if status < 0 else f"ended with status {status}"
        said = log.strip().rpartition("\n")[2][:_LONGEST_MESSAGE]
        return CompileError(f"{op}: the compiler for {target} {ending}" + f": {said}" * bool(said), log)
    message = "; ".join([_shortened(error[1]), *(hint for start, hint in _HINTS.items() if start in error[1])])
    if (place := _place(source, log, error)) is None:
        return CompileError(f"{op}: it doesn't compile for {target}: {message}", log)
    label, number = place
    title, lines = label.replace(USER_FOLDER, str(source.folder), 1), []
    for excerpt in source.excerpts:
        if excerpt.label == label:
            title, lines = excerpt.title, excerpt.text.rstrip().split("\n")
            number = min(number, len(lines))  # What is missing at the end shows only on a later line.
    quoted = f"\n    {lines[number - 1].strip()}" if lines else ""
    return CompileError(f"{op}: line {number} of {title}, compiled for {target}: {message}{quoted}", log)
