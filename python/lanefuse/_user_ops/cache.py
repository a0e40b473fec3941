"""Compiled kernels on disk.

An entry is a folder, named for the source and the compiler. Its record has the digests of the library and of each
header that went into it, so an entry that is stale or damaged is compiled again.
"""

import fcntl
import hashlib
import json
import logging
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .definition import Source
from .toolchain import Built, Compiler

_RECORD = "record.json"


@dataclass(frozen=True)
class Entry:
    library: Path
    log: str


def _digest(path: Path | str) -> str:
    with open(path, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest()


def _root() -> Path:
    if named := os.environ.get("LANEFUSE_CACHE_DIR"):
        root = Path(named).expanduser().absolute()
    else:
        import platformdirs  # Only now, so that importing lanefuse doesn't wait for it.

        root = platformdirs.user_cache_path("lanefuse")
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = root.stat()
    if status.st_uid not in (os.getuid(), 0) or status.st_mode & 0o002:
        raise PermissionError(f"other users can write to {root}, and its libraries would run as you")
    return root


def _find(folder: Path) -> Entry | None:
    try:
        record = json.loads((folder / _RECORD).read_bytes())
        library = folder / f"{record['library']}.so"
        digests = {**record["includes"], library: record["library"]}
        if all(_digest(path) == digest for path, digest in digests.items()):
            return Entry(library, str(record["log"]))
    except (KeyError, OSError, TypeError, ValueError):
        pass
    return None


def _store(folder: Path, built: Built, started_ns: int) -> Entry:
    """Each file appears whole. A library's name follows its content, since a process loads one path only once."""
    includes = {str(path): _digest(path) for path in built.includes}
    record = {"library": _digest(built.library), "includes": includes, "log": built.log}
    partial = folder / "partial"
    shutil.copyfile(built.library, partial)
    library = partial.replace(folder / f"{record['library']}.so")
    # A header that changed meanwhile may not be the one that was compiled.
    if all(path.stat().st_ctime_ns <= started_ns for path in built.includes):
        partial.write_text(json.dumps(record), "utf-8")
        partial.replace(folder / _RECORD)
    return Entry(library, built.log)


def library_for(source: Source, compiler: Compiler, what: str) -> Entry:
    """From the cache, or else compiled now. `what` names it to the user."""
    key = hashlib.sha256(repr([source.text, compiler.identity]).encode()).hexdigest()[:32]
    try:
        folder = _root() / key
        if found := _find(folder):
            return found
        folder.mkdir(mode=0o700, exist_ok=True)
        lock = (folder / "lock").open("w")
    except OSError as error:
        raise type(error)(f"lanefuse can't cache {what}: {error}. Set LANEFUSE_CACHE_DIR to another folder.") from None
    with lock, tempfile.TemporaryDirectory(prefix="lanefuse-") as work:
        fcntl.flock(lock, fcntl.LOCK_EX)  # It ends with its process, however that ends.
        if found := _find(folder):
            return found
        logging.getLogger("lanefuse").warning("lanefuse: compiling %s", what)
        started_ns = os.stat(work).st_ctime_ns
        return _store(folder, compiler.build(source, Path(work)), started_ns)
