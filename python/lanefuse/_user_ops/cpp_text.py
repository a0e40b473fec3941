"""As much of C++'s syntax as it takes to find a kernel file's functions."""

import re
from collections.abc import Iterator
from typing import NamedTuple

KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class co_await
co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default delete do
double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace
new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires return
short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef
typeid typename union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
_NOT_CODE = re.compile(
    r"""//.*|/\*[\s\S]*?\*/|R"(\w*)\([\s\S]*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'"""
    r"|^[ \t]*#[ \t]*if[ \t]+0\b[\s\S]*?^[ \t]*#[ \t]*(?:else|endif).*|^[ \t]*#(?:\\\n|.)*",
    re.MULTILINE,
)


def code_only(text: str) -> str:
    """With spaces in the place of comments, strings, directives and `#if 0` blocks, so that offsets stay the same."""
    return _NOT_CODE.sub(lambda found: re.sub(r".", " ", found[0]), text)


def has_own_includes(text: str) -> bool:
    return re.search(r'#\s*include\s*"', text) is not None


def split_list(text: str) -> list[str]:
    """At the commas outside any brackets. In a default value, < and > are taken for operators."""
    items, depth, in_default = [""], 0, False
    for character in text:
        opening, closing = ("({[", ")}]") if in_default else ("<({[", ">)}]")
        depth += (character in opening) - (character in closing)
        if character == "," and depth == 0:
            items.append("")
            in_default = False
        else:
            items[-1] += character
            in_default |= character == "=" and depth == 0
    return [" ".join(item.split()) for item in items]


def tagged(tag: str, comments: str) -> list[str]:
    """What follows each `@tag`. It goes on to the next line after a separator, an operator or an open bracket."""
    lines = [re.sub(r"^\s*(?:/[/*][/*!]?|\*(?!/))|\*/.*", "", line).strip() for line in comments.splitlines()]
    found = []
    for at, line in enumerate(lines):
        if start := re.search(rf"@{tag}\b(.*)", line):
            text = start[1]
            for later in lines[at + 1 :]:
                is_open = sum(map(text.count, "([")) > sum(map(text.count, ")]"))
                goes_on = (
                    is_open or text.endswith(("+", "*", ",")) or (text.endswith(";") and re.match(r"\w+[\[:]", later))
                )
                if not goes_on:
                    break
                text += f" {later}"
            found.append(text.strip())
    return found


class Declaration(NamedTuple):
    namespace: str
    head: str  # Its code, up to the braces or the semicolon.
    as_written: str  # With the comments above it.
    has_body: bool


def declarations(text: str) -> Iterator[Declaration]:
    """Those outside any class or function."""
    code = code_only(text)
    scopes: list[str | None] = []  # A namespace's name, which may be empty, or else None.
    start = parentheses = 0
    for mark in re.finditer(r"[{};()]", code):
        parentheses += (mark[0] == "(") - (mark[0] == ")")
        if parentheses > 0 or mark[0] == ")":
            continue
        head = " ".join(code[start : mark.start()].split())
        namespace = re.fullmatch(r"(?:inline )?namespace ?([\w:]*)|extern()", head)
        if mark[0] != "}" and not namespace and None not in scopes:
            yield Declaration("::".join(filter(None, scopes)), head, text[start : mark.start()], mark[0] == "{")
        if mark[0] == "{":
            scopes.append((namespace[1] or "") if namespace else None)
        elif mark[0] == "}" and scopes:
            scopes.pop()
        start = mark.end()
