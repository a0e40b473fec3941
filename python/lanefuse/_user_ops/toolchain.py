"""Runs the user's compiler, with the flags that lanefuse_add_kernels() would give it."""

import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .. import _core
from .definition import Source
from .diagnostics import USER_FOLDER, CompileError, compile_error

_PACKAGE = Path(_core.__file__).parent
_SOURCE, _LIBRARY, _DEPENDENCIES = "lanefuse_op.cpp", "lanefuse_op.so", "lanefuse_op.d"
_SELDOM_COLLECTS = "--param=ggc-min-heapsize=600000"  # In KiB. It spares GCC a tenth of its time.
_HEEDED_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "SDKROOT")


@dataclass(frozen=True)
class Target:
    gpu: tuple[int, int] | None = None  # Its compute capability.
    macros: tuple[str, ...] = ()

    @staticmethod
    def of(device: torch.device) -> "Target":
        return Target(torch.cuda.get_device_capability(device) if device.type == "cuda" else None)

    def __str__(self) -> str:
        return f"sm_{self.gpu[0]}{self.gpu[1]}" if self.gpu else "the CPU"


@dataclass(frozen=True)
class Built:
    library: Path
    includes: list[Path]
    log: str


@functools.cache
def _settings() -> Any:
    """python/CMakeLists.txt writes them."""
    return json.loads((_PACKAGE / "toolchain.json").read_bytes())


def _run(command: list[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=folder,
        env=os.environ | {"LC_ALL": "C"},  # So that errors are called "error".
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    )


def _named_compiler(for_gpu: bool) -> tuple[str, list[str]]:
    variable, usual = ("CUDACXX", "nvcc") if for_gpu else ("CXX", "c++")
    named = os.environ.get(variable, "").strip() or usual
    return variable, [named] if shutil.which(named) else shlex.split(named)


def can_compile(target: Target) -> bool:
    for_gpu = target.gpu is not None
    return bool(_settings()["cuda" if for_gpu else "cpu"] and shutil.which(_named_compiler(for_gpu)[1][0]))


class Compiler:
    """One way to compile. `identity` holds all that its output depends on, but for the source and the headers."""

    def __init__(self, op: str, target: Target, user_folder: Path | None) -> None:
        self._op, self._target = op, target
        settings, backend = _settings(), "cuda" if target.gpu else "cpu"
        if not settings[backend]:
            raise ValueError(f"{op}: the tensors are on {backend}, but this lanefuse was built without that backend")
        program, description = self._find()
        # nvcc hands its arguments to a shell. So the command holds only these plain names, which are links.
        self._links = {f"include{at}": _PACKAGE / each for at, each in enumerate(settings["include"])}
        flags = ["-O3", "-DNDEBUG", *(f"-I{name}" for name in self._links), "-isystem", "third_party"]
        runtime = "runtime" + Path(settings["library"]).suffix
        self._links |= {"third_party": _PACKAGE / settings["third_party"], runtime: _PACKAGE / settings["library"]}
        flags += [f"-D{macro}" for macro in (*settings["macros"], *target.macros)]
        host = ["-fPIC", "-fvisibility=hidden", "-Werror=return-type"]
        if user_folder:
            self._links[USER_FOLDER] = user_folder
            host.append(f"-iquote{USER_FOLDER}")
        if target.gpu:
            arch = f"{target.gpu[0]}{target.gpu[1]}" + "a" * (target.gpu == (9, 0))  # For Hopper's GEMM instructions.
            flags += [*settings["cuda_flags"], f"-gencode=arch=compute_{arch},code=sm_{arch}", "-Xptxas=-v", "-x", "cu"]
            flags += [f"-Xcompiler={flag}" for flag in host]
        else:
            flags += ["-std=c++20", "-march=native", "-pipe", *host, *settings["cpu_flags"]]
            flags += [] if "__clang__" in description else [*settings["gcc_flags"], _SELDOM_COLLECTS]
        # nvcc puts these before the object, where Ubuntu's linker would find no need for the library.
        linked = ["--no-undefined", "--no-as-needed"] * (sys.platform != "darwin") + [runtime]
        self._command = [*program, *flags, "-MD", "-MF", _DEPENDENCIES, "-shared", "-o", _LIBRARY, _SOURCE]
        self._command += [word for each in linked for word in ("-Xlinker", each)]
        environment = [os.environ.get(name) for name in _HEEDED_VARIABLES]
        self.identity = repr([_core.version, description, self._command, self._links, environment])

    def _find(self) -> tuple[list[str], str]:
        """The compiler's command, and text that tells it and this CPU from others."""
        gpu = self._target.gpu
        variable, (name, *options) = _named_compiler(gpu is not None)
        if gpu and gpu < (8, 0):
            raise ValueError(f"{self._op}: the GPU must be sm_80 or newer, but is {self._target}")
        if not (path := shutil.which(name)):
            wanted = "the CUDA Toolkit's nvcc" if gpu else "a C++20 compiler, such as g++ 12 or later"
            raise CompileError(
                f"{self._op}: compiling it for {self._target} needs {wanted}, but {name!r} was not found."
                f" Put one on the PATH, or name it in {variable}."
            )
        program = [os.path.abspath(path), *options]
        answer = _run(program + (["--version"] if gpu else ["-march=native", "-dM", "-E", "-x", "c++", os.devnull]))
        release = re.search(r"release (\d+)\.(\d+)", answer.stdout)
        if answer.returncode != 0 or not (release if gpu else "__cplusplus" in answer.stdout):
            said = answer.stdout.strip().partition("\n")[0] or "nothing"
            raise CompileError(f"{self._op}: {path} is no working compiler; it says {said}", answer.stdout)
        oldest = _settings()["lanefuse_OLDEST_NVCC"]
        if gpu and release and [*map(int, release.groups())] < [*map(int, oldest.split("."))]:
            raise CompileError(f"{self._op}: nvcc must be {oldest} or newer, but {path} is {release[0]}")
        status = os.stat(path)
        return program, f"{status.st_size} {status.st_mtime_ns} {sorted(answer.stdout.splitlines())}"

    def build(self, source: Source, folder: Path) -> Built:
        """Compiles in an empty folder."""
        if self._target.gpu and re.search(r'["$`\\]', str(folder)):
            raise CompileError(f"{self._op}: nvcc would give the path {folder} to a shell. Set TMPDIR to a plain one.")
        for name, path in self._links.items():
            (folder / name).symlink_to(path)
        # From here, .. would lead to a folder that all users share.
        text = re.sub(r'(#\s*include\s*")(?!/)(?=[^"\n]*\.\./)', rf"\1{USER_FOLDER}/", source.text)
        (folder / _SOURCE).write_text(text, "utf-8", "replace")
        done = _run(self._command, folder)
        if done.returncode != 0:
            raise compile_error(self._op, str(self._target), source, done.returncode, done.stdout)
        return Built(folder / _LIBRARY, self._includes(folder), done.stdout)

    def _includes(self, folder: Path) -> list[Path]:
        """Reads the rule for make that the compiler has written."""
        rule = os.fsdecode((folder / _DEPENDENCIES).read_bytes()).partition(":")[2].replace("\\\n", " ")
        found = set()
        for word in re.findall(r"(?:\\[ #]|\S)+", rule):
            path = Path(re.sub(r"\\([ #])", r"\1", word).replace("$$", "$"))
            if path.parts[0] in self._links:
                found.add(self._links[path.parts[0]].joinpath(*path.parts[1:]))
            elif path != Path(_SOURCE) and (folder / path).exists():  # nvcc lists what #line names, too.
                found.add(path if path.is_absolute() else (folder / path).resolve())
        return sorted(found)
