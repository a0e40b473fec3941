"""The docs' samples and links."""

import ast
import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import lanefuse

ROOT = Path(__file__).parents[2]
samples = runpy.run_path(str(ROOT / "tests/docs/fill_samples.py"))["samples"]
SAMPLES = samples("python")


@pytest.mark.parametrize("place", SAMPLES, ids=str)
def test_calls_fit_their_signatures(place):
    calls = [node for node in ast.walk(ast.parse(SAMPLES[place][2])) if isinstance(node, ast.Call)]
    ours = [call for call in calls if re.fullmatch(r"lanefuse\.\w+", ast.unparse(call.func))]
    assert ours
    for call in ours:
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        inspect.signature(getattr(lanefuse, call.func.attr)).bind(*call.args, **keywords)


def test_the_first_sample_runs(device):
    names = {}
    exec(SAMPLES["pytorch.md", 1][2].replace('device="cuda"', f'device="{device}"'), names)
    assert names["y"].float().square().mean().item() == pytest.approx(1, abs=0.01)


def test_the_notebook_runs(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("column_max.cpp").write_text(samples("cpp")["notebook.md", 1][2])
    names = {}
    for (page, _), (_, _, code) in SAMPLES.items():
        if page == "notebook.md":
            exec(code.replace('device="cuda"', f'device="{device}"'), names)
    x = names["x"]
    exec(SAMPLES["README.md", 1][2].partition("print(")[0], readme := {"lanefuse": lanefuse, "x": x})
    assert torch.equal(readme["y"], names["soft_cap"](x))
    torch.testing.assert_close(names["soft_cap"](x, cap=2.0), 2 * torch.tanh(x / 2))
    assert torch.equal(names["peaks"], x.amax(0, keepdim=True))
    torch.testing.assert_close(names["y"], torch.rms_norm(x.bfloat16(), [4096], eps=1e-6))


def test_the_decoders_sample_runs(cpu, capsys):
    exec(SAMPLES["decoder.md", 1][2], {"lanefuse": lanefuse, "torch": torch})
    assert "Paris" in capsys.readouterr().out


@pytest.mark.full
def test_the_sample_of_a_backward_runs(device):
    exec(SAMPLES["training.md", 2][2], names := {"lanefuse": lanefuse})
    x = (30 * torch.randn(3, 8, device=device)).requires_grad_()
    torch.testing.assert_close(torch.autograd.grad(names["soft_cap"](x).sum(), x)[0], torch.cosh(x / 30) ** -2)


def test_the_readmes_kernel_is_the_examples():
    assert samples("cpp")["README.md", 1][2] in (ROOT / "examples/custom_op/my_ops.cpp").read_text("utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_tables_of_figures_are_current():
    subprocess.run([sys.executable, ROOT / "bench/python/tables.py", "--check"], check=True)
