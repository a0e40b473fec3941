"""The cache of compiled kernels, and the compiler behind it.

Most tests use a file without kernel.h, which compiles in a third of the time.
"""

import json
import os
import shutil
import stat
import subprocess
import sys

import pytest
import torch

import lanefuse

FILL = """
#include <lanefuse/core/data/view.h>
#include "value.h"
namespace lanefuse { using Stream = CpuStream; }
void fill(lanefuse::Stream, lanefuse::View<const float> x, lanefuse::View<float> y) { y[{}] = x[{}] + kValue; }
"""
RUN = "import sys, torch, lanefuse; print(lanefuse.load(sys.argv[1]).fill(torch.zeros(1)).item())"


@pytest.fixture
def cache(tmp_path, monkeypatch, cpu):
    monkeypatch.setenv("LANEFUSE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "my $(touch ran) `touch ran` #kernels; é"
    folder.mkdir()
    (folder / "value.h").write_text("constexpr float kValue = 1;")
    (folder / "fill.cpp").write_text(FILL)
    return folder / "fill.cpp"


@pytest.fixture
def run(source, caplog):
    def load_and_call():
        """The result, and whether it took a compiler."""
        caplog.clear()
        return lanefuse.load(source).fill(torch.zeros(1)).item(), "compiling fill for the CPU" in caplog.text

    return load_and_call


def wrap_compiler(folder, monkeypatch, before="", after=""):
    """The commands run when it compiles, and not when it is asked what it is."""
    wrapper, real = folder / "wrapper", shutil.which(os.environ.get("CXX", "c++"))
    wrapper.write_text(
        f'#!/bin/sh\ncase "$*" in *-dM*) exec "{real}" "$@";; esac\n{before}\n"{real}" "$@" || exit\n{after}'
    )
    wrapper.chmod(0o700)
    monkeypatch.setenv("CXX", str(wrapper))


def test_it_follows_what_the_source_includes(cache, source, run):
    assert [run(), run()] == [(1, True), (1, False)]
    header = source.with_name("value.h")
    before = header.stat()
    header.write_text("constexpr float kValue = 2;")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [run(), run()] == [(2, True), (2, False)]
    (record,) = cache.glob("*/record.json")
    assert any(path.endswith("lanefuse/core/data/view.h") for path in json.loads(record.read_text())["includes"])
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700


def test_it_follows_the_source_the_compiler_and_our_version(cache, source, run, monkeypatch):
    assert run() == (1, True)
    source.write_text(FILL.replace("+ kValue", "- kValue"))
    assert run() == (-1, True)
    monkeypatch.setenv("CXX", f"{os.environ.get('CXX', 'c++')} -DOTHER")
    assert run() == (-1, True)
    monkeypatch.setattr(lanefuse._core, "version", "99")
    assert run() == (-1, True)


def test_an_include_goes_up_from_the_kernel_file(cache, source, run, tmp_path, monkeypatch):
    source.write_text(FILL.replace("value.h", "../common.h"))
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    (tmp_path / "temporary/common.h").write_text("constexpr float kValue = -7;")
    for value in (2, 3):
        (tmp_path / "common.h").write_text(f"constexpr float kValue = {value};")
        assert run() == (value, True)


def test_a_damaged_entry_is_compiled_again(cache, run):
    assert run() == (1, True)
    for pattern, content in (("*/*.so", b"\x7fELF"), ("*/record.json", b'{"library": '), ("*/record.json", b"[]")):
        (path,) = cache.glob(pattern)
        path.unlink()  # This process has the old one mapped.
        path.write_bytes(content)
        assert [run(), run()] == [(1, True), (1, False)]


def test_a_header_that_changes_under_the_compiler_is_not_taken_for_compiled(cache, source, run, tmp_path, monkeypatch):
    wrap_compiler(tmp_path, monkeypatch, after="echo 'constexpr float kValue = 2;' > user_folder/value.h")
    assert [run(), run()] == [(1, True), (2, True)]


def test_a_killed_compiler_leaves_nothing_behind(cache, run, tmp_path, monkeypatch):
    (tmp_path / "kill").touch()
    wrap_compiler(tmp_path, monkeypatch, before=f'rm "{tmp_path}/kill" && echo half > lanefuse_op.so && kill -9 $$')
    with pytest.raises(lanefuse.CompileError, match="fill: the compiler for the CPU was stopped by SIGKILL"):
        run()
    assert run() == (1, True)


def test_two_processes_compile_once_after_one_was_killed(cache, source, tmp_path, monkeypatch):
    def start():
        command = [sys.executable, "-c", RUN, source]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    (tmp_path / "kill").touch()
    wrap_compiler(tmp_path, monkeypatch, before=f'rm "{tmp_path}/kill" && kill -9 $PPID && exit')
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    killed = start()
    killed.communicate()
    assert killed.returncode == -9
    results = [each.communicate() for each in [start(), start()]]
    assert [printed for printed, _ in results] == ["1.0\n"] * 2
    assert sum("lanefuse: compiling fill" in said for _, said in results) == 1


def test_nvcc_gets_no_path_for_its_shell(cache, source, tmp_path, monkeypatch):
    if not shutil.which("nvcc") or "cuda" not in lanefuse.backends():
        pytest.skip("it needs nvcc, and a lanefuse that was built with it")
    stream = "#ifdef __CUDACC__\n#define CpuStream CudaStream\n#endif\nnamespace lanefuse {"
    source.write_text(FILL.replace("namespace lanefuse {", stream).replace("y[{}] = x[{}] + kValue;", ""))
    odd = source.parent.rename(tmp_path / f'$(touch {tmp_path.name}) `false` "')
    monkeypatch.setenv("LANEFUSE_CACHE_DIR", str(odd / "cache"))
    assert lanefuse.check(lanefuse.load(odd / "fill.cpp").fill, torch.zeros(0)).registers == 0
    monkeypatch.setattr("tempfile.tempdir", str(odd))
    (odd / "value.h").write_text("")
    with pytest.raises(lanefuse.CompileError, match="nvcc would give the path .* to a shell"):
        lanefuse.check(lanefuse.load(odd / "fill.cpp").fill, torch.zeros(0))


def test_an_error_in_a_header_names_it(cache, source, run):
    source.with_name("value.h").write_text("\nconstexpr float kValue = nothing;")
    with pytest.raises(lanefuse.CompileError) as caught:
        run()
    assert str(caught.value).startswith(f"fill: line 2 of {source.with_name('value.h')}, compiled for the CPU: ")


def test_a_missing_compiler_is_named(cache, run, monkeypatch):
    monkeypatch.setenv("CXX", "absent-c++")
    with pytest.raises(lanefuse.CompileError, match=r"needs a C\+\+20 compiler.* 'absent-c\+\+' was not found"):
        run()
    monkeypatch.setenv("CXX", "false")
    with pytest.raises(lanefuse.CompileError, match="false is no working compiler"):
        run()


def test_the_cache_is_the_users_own(cache, run, tmp_path, monkeypatch):
    cache.mkdir()
    cache.chmod(0o777)
    with pytest.raises(PermissionError, match="other users can write to .* Set LANEFUSE_CACHE_DIR"):
        run()
    monkeypatch.delenv("LANEFUSE_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert run() == (1, True)
    assert list(tmp_path.glob(f"{'Library/Caches' if sys.platform == 'darwin' else '.cache'}/lanefuse/*/*.so"))
