"""Writes the files that follow from ops/manifest. ./dev generate runs it."""

import argparse
import re
import sys
from pathlib import Path

from . import write_cpp, write_docs, write_python
from .entry import ROOT, load
from .table import ManifestError

_FOLDERS = ("generated", "docs/generated", "python/lanefuse/_generated")


def generated_files(root: Path) -> dict[Path, str]:
    entries = list(load(root / "ops" / "manifest").values())
    for entry in entries:
        if not (root / write_cpp.kernel_header(entry)).is_file():
            entry.table.fail("kernel", f"needs the file {write_cpp.kernel_header(entry)}")
    helpers = re.findall(r"^def (\w+)", (root / "python/lanefuse/_arguments.py").read_text("utf-8"), re.MULTILINE)
    files = write_cpp.files(entries) | write_python.files(entries, sorted(helpers)) | write_docs.files(entries)
    return {root / name: text for name, text in files.items()}


def stale_files(root: Path) -> dict[Path, str | None]:
    """What each should hold, or None if no entry asks for it any more."""
    wanted = generated_files(root)
    found = {path for folder in _FOLDERS for path in (root / folder).rglob("[!.]*.*") if path.suffix != ".pyc"}
    changed = {path: text for path, text in wanted.items() if path not in found or path.read_text("utf-8") != text}
    return {**changed, **dict.fromkeys(found - wanted.keys())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file is out of date")
    parser.add_argument("--root", type=Path, default=ROOT, help="the checkout")
    options = parser.parse_args()
    try:
        stale = stale_files(options.root)
    except ManifestError as error:
        sys.exit(str(error))
    if options.check and stale:
        sys.exit("\n".join(["These are out of date; run ./dev generate:", *sorted(map(str, stale))]))
    for path, text in stale.items():
        print("Removing" if text is None else "Writing", path.relative_to(options.root))
        path.parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            path.unlink()
        else:
            path.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
