"""As much of C++'s syntax as it takes to find a kernel file's functions."""

import re
from collections.abc import Iterator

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
    r"|^[ \t]*#(?:\\\n|.)*",
    re.MULTILINE,
)


def code_only(text: str) -> str:
    """With spaces in the place of comments, strings and directives, so that offsets stay as they are."""
    return _NOT_CODE.sub(lambda found: re.sub(r".", " ", found[0]), text)


def has_own_includes(text: str) -> bool:
    return re.search(r'#\s*include\s*"', text) is not None


def split_list(text: str) -> list[str]:
    """At the commas outside any brackets."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "<({[") - (character in ">)}]")
        if character == "," and depth == 0:
            items.append("")
        else:
            items[-1] += character
    return [" ".join(item.split()) for item in items]


def definitions(text: str) -> Iterator[tuple[str, str, str]]:
    """Each thing with braces that other files can see: its namespace, what precedes the braces, and that as written."""
    code = code_only(text)
    scopes: list[str | None] = []  # None for all but a namespace with a name.
    start = parentheses = 0
    for mark in re.finditer(r"[{};()]", code):
        parentheses += (mark[0] == "(") - (mark[0] == ")")
        if parentheses > 0 or mark[0] == ")":
            continue
        if mark[0] == "{":
            head = " ".join(code[start : mark.start()].split())
            namespace = re.fullmatch(r"(?:inline )?namespace ([\w:]+)", head)
            if not namespace and all(scopes):
                yield "::".join(filter(None, scopes)), head, text[start : mark.start()]
            scopes.append(namespace[1] if namespace else None)
        elif mark[0] == "}" and scopes:
            scopes.pop()
        start = mark.end()
