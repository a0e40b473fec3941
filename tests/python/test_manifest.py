"""The manifest, its generator, and what every entry promises in Python."""

import dataclasses
import inspect
import re
import shutil
import subprocess
import sys
import typing

import pytest
import torch
from torch.utils._pytree import tree_leaves

import lanefuse as lf
from fixtures.tensors import inputs
from tools.manifest.__main__ import generated_files, stale_files
from tools.manifest.arguments import DTYPES
from tools.manifest.entry import ROOT, load
from tools.manifest.table import ManifestError
from tools.manifest.workloads import named_workloads

ENTRIES = load()


@pytest.fixture
def root(tmp_path):
    for folder in ("ops", "generated", "docs/generated", "python/lanefuse"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    return tmp_path


def generate(root, *flags):
    command = [sys.executable, "-m", "tools.manifest", "--root", root, *flags]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def edit(root, op, old, new):
    path = root / f"ops/manifest/{op}.toml"
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")
    return path


def test_the_generated_files_are_current_and_say_what_they_are():
    assert not stale_files(ROOT).keys(), "run ./dev generate"
    assert all("Do not edit" in text.splitlines()[0] for text in generated_files(ROOT).values())


def test_a_changed_default_reaches_both_languages_and_the_docs(root):
    edit(root, "layer_norm", "default = 1e-5", "default = 0.25")
    (root / "generated/left_over.h").touch()
    checked = generate(root, "--check")
    assert checked.returncode == 1
    assert "layer_norm.h" in checked.stderr
    assert generate(root).returncode == 0
    assert generate(root, "--check").returncode == 0
    assert not (root / "generated/left_over.h").exists()
    assert "float eps = 0.25F;" in (root / "generated/include/lanefuse/ops/norm/layer_norm.h").read_text("utf-8")
    assert "eps: float = 0.25" in (root / "python/lanefuse/_generated/api.py").read_text("utf-8")
    assert "`eps=0.25`" in (root / "docs/generated/op-table.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('family = "norm"', "", "family is missing"),
        ("formula =", "formual =", "formual is unknown; did you mean formula?"),
        ('family = "norm"', 'family = "scan"', "kernel needs the file ops/scan/rms_norm_kernel.h"),
        ('family = "norm"', 'like = "rms_norm"', "like names 'rms_norm', which leads back here"),
        ('family = "norm"', "family = norm", "line 1"),
        ('"[N]"', '"[n]"', "arguments.weight.input must be a shape such as"),
        ('"[N]"', '"[A * B]"', "arguments.weight.input multiplies A and B, which other arguments must give"),
        ('"x or f32"', '"x or f64"', "arguments.weight.dtype must list some of f32"),
        ('"x or f32"', '"y or f32"', "arguments.weight.dtype names 'y'"),
        ("optional = true", 'optional = "yes"', "arguments.weight.optional must be true or false, but is 'yes'"),
        ('may_be = ["x"]', 'may_be = ["y"]', "arguments.out.may_be names 'y', which is no input"),
        ("default = 1e-6", 'default = "1e-6"', "arguments.eps.default must be a value of float"),
        ('option = "float"', 'option = "double"', "arguments.eps.option must be one of bool, int, float"),
        ("x, weight, eps,", "x, weight,", "python.signature lacks eps"),
        ("x, weight, eps,", "weight, x, eps,", "python.signature has a required parameter after one with a default"),
        ('N = "N" }', 'N = "K" }', "object.commitments.N is 'K', which no input's shape has"),
        ('"5 * M * N"', '"5 * M * K"', "benchmark.flops can't be worked out"),
        ('["bf16", "f32"]', '["bf16", "i32"]', "benchmark.workloads[0].dtypes has 'i32'"),
    ],
)
def test_a_bad_entry_is_refused_by_file_and_key(root, old, new, message):
    path = edit(root, "rms_norm", old, new)
    with pytest.raises(ManifestError, match=f"^{re.escape(str(path))}: .*{re.escape(message)}"):
        generated_files(root)


def test_an_entry_may_be_saved_on_windows(root):
    path = root / "ops/manifest/rms_norm.toml"
    text = path.read_text("utf-8")
    path.write_text(text, "utf-8-sig", newline="\r\n")
    assert not stale_files(root)
    path.write_text(text, "utf-16")
    refused = generate(root)
    assert (refused.returncode, refused.stderr) == (1, f"{path}: it must be saved as UTF-8\n")


def test_an_entry_can_have_packed_codes_options_for_each_row_and_borrowed_arguments(root):
    (root / "ops/norm/sample_kernel.h").touch()
    (root / "ops/manifest/sample.toml").write_text(
        """
        family = "norm"
        formula = "whatever"
        python.signature = "x, codes, scales, temperatures, eps"
        benchmark = { flops = "0", workloads = [{ name = "one", sizes = { M = 2, R = 3, G = 4 } }] }
        [arguments]
        x = { input = "[..., 32 * G]", dtype = "f16 or bf16" }
        codes = { input = "[R, 16 * G]", dtype = "u8" }
        scales = { input = "[R, G]", dtype = "u8" }
        temperatures = { input = "per row", dtype = "f32", optional = true }
        out = { output = "[..., R]", dtype = "x" }
        eps = "rms_norm"
        """
    )
    (workload,) = named_workloads(load(root / "ops/manifest")["sample"])
    shapes = {array.name: array.shape for array in workload.arrays}
    assert shapes == {"x": [2, 128], "codes": [3, 64], "scales": [3, 4], "out": [2, 3]}
    assert "float eps = 1e-06F;" in generated_files(root)[root / "generated/include/lanefuse/ops/norm/sample.h"]


@pytest.mark.parametrize("name", ENTRIES)
def test_a_function_is_typed_and_documented(name):
    function = getattr(lf, name)
    assert typing.get_type_hints(function).keys() == {*inspect.signature(function).parameters, "return"}
    words = " ".join(function.__doc__.split())
    assert ENTRIES[name].formula in words
    shown = [view for view in ENTRIES[name].views if view.is_output or view.name in typing.get_type_hints(function)]
    assert all(f"{view.name}: " in words for view in shown)


@pytest.mark.parametrize("name", [name for name in ENTRIES if name not in ("crop_resize_normalize", "rope_table")])
def test_a_function_takes_and_gives_what_its_entry_says(device, name):
    """So a new op is tried from Python before it has a case in cases.py."""
    named = next(named_workloads(ENTRIES[name]))
    sizes = {key: min(size, 16) for key, size in named.sizes.items()}
    workload = dataclasses.replace(
        named, sizes=sizes, own_options=named.own_options | ({"groups": 4} if name == "group_norm" else {})
    )
    results = {
        each.name: (each.shape, getattr(torch, DTYPES[each.dtype].torch)) for each in workload.arrays if not each.draw
    }
    given = inputs(workload, device)
    for cache in results.keys() & inspect.signature(getattr(lf, name)).parameters.keys() - {"out"}:
        shape, dtype = results.pop(cache)
        given[cache] = torch.zeros(shape, dtype=dtype, device=device)
    outputs = tree_leaves(getattr(lf, name)(**given, **workload.options))
    assert [(list(output.shape), output.dtype) for output in outputs] == list(results.values())
    for argument, tensor in given.items():
        with pytest.raises(ValueError, match=f"^{name}: {argument} "):
            getattr(lf, name)(**given | {argument: tensor.to(torch.complex64)}, **workload.options)
