"""The docs' Python samples."""

import ast
import inspect
import runpy
from pathlib import Path

import pytest

import lanefuse

SAMPLES = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "fill_samples.py"))["samples"]("python")


@pytest.mark.parametrize("place", SAMPLES, ids=str)
def test_calls_fit_their_signatures(place):
    calls = [node for node in ast.walk(ast.parse(SAMPLES[place][2])) if isinstance(node, ast.Call)]
    ours = [call for call in calls if ast.unparse(call.func).startswith("lanefuse.")]
    assert ours
    for call in ours:
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        inspect.signature(getattr(lanefuse, call.func.attr)).bind(*call.args, **keywords)


def test_the_first_sample_runs(device):
    names = {}
    exec(SAMPLES["pytorch.md", 1][2].replace('device="cuda"', f'device="{device}"'), names)
    assert names["y"].float().square().mean().item() == pytest.approx(1, abs=0.01)
