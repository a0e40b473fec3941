"""Finds where the time of a decoding step goes, at each batch size. It prints a table in µs, and can draw it."""

import argparse
import collections
import csv
import functools
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from decoder import BATCHES, PROMPT, laps, ours
from matplotlib.figure import Figure
from plot import save
from random_models import CONFIGS, random_model

import lanefuse
from lanefuse._decoder import model as definition
from lanefuse._decoder import steps
from lanefuse._decoder.graphs import Graphs

_PARTS = {
    "attention": "attention",
    "rope_and_cache": "RoPE and cache",
    "fused_moe": "experts",
    "log_softmax": "sampling",
    "sample": "sampling",
}
_OTHER_OPS, _REST = "norms and activations", "between the ops"
Calls = dict[str, list[Callable[[], object]]]


def calls_of_a_step(model: definition.Model, ids: torch.Tensor) -> Calls:
    """Those of the first step in which all sequences decode."""
    calls: Calls = collections.defaultdict(list)
    seen: set[str] = set()

    class Noting:
        def __getattr__(self, name: str) -> Callable[..., Any]:
            def call(*args: Any, **kwargs: Any) -> Any:
                products = "head" if name == "linear" and args[1] is model.head else "layers' products"
                part = products if name == "linear" else _PARTS.get(name, _OTHER_OPS)
                bound = functools.partial(getattr(lanefuse, name), *args, **kwargs)
                if "sample" not in seen:  # A GPU is given the next step too.
                    calls[part].append(bound)
                seen.add(name)
                return bound()

            return call

    runner = ours(lanefuse.Decoder(model, chunk=ids.numel()))
    runner.prefill(ids)
    uncaptured = lambda _, key, function, given: function(given.to(model.embedding.device))  # noqa: E731
    with (
        mock.patch.object(definition, "lf", Noting()),
        mock.patch.object(steps, "lf", Noting()),
        mock.patch.object(Graphs, "run", uncaptured),
    ):
        runner.step()
    return calls


@torch.inference_mode()
def replay_time(calls: list[Callable[[], object]], device: torch.device) -> float:
    graphs: Graphs[object] = Graphs(device)
    seconds = []
    for _ in range(8):
        start = time.perf_counter()
        graphs.run(0, lambda _: [call() for call in calls], torch.zeros(1))
        getattr(torch, device.type).synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def draw(rows: list[dict[str, float]], title: str, path: Path) -> None:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    axes, starts = figure.subplots(), [0.0] * len(rows)
    for part in list(rows[0])[1:]:
        widths = [row[part] / 1e3 for row in rows]
        axes.barh([f"{row['batch']:.0f}" for row in rows], widths, left=starts, label=part)
        starts = [start + width for start, width in zip(starts, widths, strict=True)]
    axes.set(title=title, xlabel="ms for a step", ylabel="sequences")
    axes.invert_yaxis()
    axes.legend(frameon=False)
    save(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("model", choices=CONFIGS)
    parser.add_argument("--quantize")
    parser.add_argument("--plot", type=Path, help="an SVG file to write")
    options = parser.parse_args()
    model, rows = random_model(options.model, options.device, options.quantize), []
    for batch in BATCHES:
        ids = torch.randint(model.config.vocabulary, (batch, PROMPT))
        parts = {
            part: replay_time(calls, model.embedding.device) for part, calls in calls_of_a_step(model, ids).items()
        }
        whole = statistics.median(laps(ours(lanefuse.Decoder(model)), ids, decodes=True))
        parts[_REST] = max(0.0, whole - sum(parts.values()))
        rows.append({"batch": float(batch)} | {part: round(seconds * 1e6) for part, seconds in parts.items()})
    table = csv.writer(sys.stdout)
    table.writerows([list(rows[0]), *([f"{each:.0f}" for each in row.values()] for row in rows)])
    if options.plot:
        draw(
            rows,
            f"{options.model} in {options.quantize or 'bf16'}, on {lanefuse.backends()[options.device]}",
            options.plot,
        )


if __name__ == "__main__":
    main()
