"""Draws bandwidth against row width, for each op in a table that race.py printed."""

import argparse
import csv
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

STYLES: dict[str, dict[str, Any]] = {
    "copy": dict(color="black", linestyle="--", linewidth=1),
    "lanefuse": dict(color="#d62728", linewidth=2.5, marker="o", markersize=4, zorder=3),
    "torch": dict(color="#7f7f7f", marker="."),
    "compile": dict(color="#1f77b4", marker=".", label="torch.compile"),
    "Liger": dict(color="#2ca02c", marker="."),
    "QuACK": dict(color="#17becf", marker="."),
    "FlashInfer": dict(color="#9467bd", marker="."),
    "CUB": dict(color="#ff9f1c", marker="."),
}
Curves = dict[str, dict[int, float]]  # For each contender, GB/s by width.


def read(table: Path) -> dict[str, Curves]:
    panels: dict[str, Curves] = defaultdict(lambda: defaultdict(dict))
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file)
        if not {"workload", "bytes", "copy", "lanefuse"} <= set(rows.fieldnames or ()):
            raise ValueError(f"it needs race.py's columns, separated by commas, but has {rows.fieldnames}")
        for row in rows:
            name = re.fullmatch(r"(\w+)/.*\bN=(\d+).*/(\w+)", row["workload"])
            if not name:
                continue
            curves, width = panels[f"{name[1]}, {name[3]}"], int(name[2])
            if width in curves["copy"]:
                raise ValueError(f"{row['workload']} repeats a width; use race.py's --sets widths")
            for who in STYLES:
                if row.get(who) not in (None, "", "missing", "failed", "differs"):
                    curves[who][width] = float(row["bytes"]) / float(row[who]) / 1e3
    if not panels:
        raise ValueError("none of its workloads has a row width")
    return panels


def draw(panels: dict[str, Curves], title: str) -> Figure:
    figure = Figure(figsize=(3.1 * len(panels), 3.4), layout="constrained")
    figure.suptitle(title)
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    lines = {}
    for axes, (name, curves) in zip(all_axes, panels.items(), strict=True):
        for who, points in curves.items():
            (lines[who],) = axes.plot(*zip(*sorted(points.items()), strict=True), **{"label": who, **STYLES[who]})
        axes.set_xscale("log", base=2)
        axes.set_xticks([64, 1024, 16384, 262144], ["64", "1K", "16K", "256K"])
        axes.set(title=name, xlabel="row width")
        axes.grid(alpha=0.3)
    all_axes[0].set(ylabel="GB/s", ylim=(0, None))
    figure.legend(handles=list(lines.values()), loc="outside lower center", ncols=len(lines), frameon=False)
    return figure


def save(figure: Figure, path: Path) -> None:
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lanefuse"}):  # The same file each time.
        figure.savefig(path, format="svg", metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("picture", type=Path, help="an SVG file to write")
    parser.add_argument("--title", default="")
    options = parser.parse_args()
    try:
        panels = read(options.table)
    except (OSError, ValueError) as error:
        sys.exit(f"can't plot {options.table}: {error}")
    save(draw(panels, options.title), options.picture)


if __name__ == "__main__":
    main()
