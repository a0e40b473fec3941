"""Puts each C++ sample of the README and docs/ into its slot in samples.cpp.in. usage: fill_samples.py OUTPUT"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SLOT = re.compile(r"@(\S+\.md) (\d+)(?: (head|tail))?@")


def samples(language):
    """By page and number: where the code starts, and its text."""
    found = {}
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        text = page.read_text(encoding="utf-8-sig")
        for number, fence in enumerate(re.finditer(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE), 1):
            found[page.name, number] = page, text.count("\n", 0, fence.start(1)) + 1, fence[1]
    return found


def main(output):
    every, includes = samples("cpp"), []
    template = Path(__file__).with_name("samples.cpp.in").read_text(encoding="utf-8-sig")
    unused = every.keys() - {(page, int(number)) for page, number, _ in SLOT.findall(template)}
    if unused:
        sys.exit(f"samples.cpp.in has no slot for {sorted(unused)}")

    def fill(slot):
        page, line, code = every[slot[1], int(slot[2])]
        includes.extend(re.findall(r"^#include.*\n", code, re.MULTILINE))
        code = re.sub(r"^(#include|namespace lf =).*", "", code, flags=re.MULTILINE)
        head, _, tail = code.rpartition("\n\n")
        if slot[3] == "tail":
            line += head.count("\n") + 2
        return f'\n#line {line} "{page}"\n' + {"head": head, "tail": tail, None: code}[slot[3]] + "\n"

    body = SLOT.sub(fill, template)
    Path(output).write_text("".join(includes) + body, encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1])
