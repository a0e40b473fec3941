"""Writes the tables of docs/performance.md from bench/results. Each lies between <!-- NAME --> and <!-- end -->."""

import argparse
import csv
import functools
import re
import statistics
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

ROOT = Path(__file__).parents[2]
PEERS = ("torch", "compile", "Liger", "QuACK", "CUB", "cuDNN", "FlashAttention", "Humming", "llama.cpp", "best peer")
Row = dict[str, str]
Results = dict[str, Row]  # By workload.
Columns = dict[str, Callable[[Row], str]]  # By title.


def read(name: str) -> Results:
    """What race.py and its like print, or `./dev bench --benchmark_format=csv`."""
    path = ROOT / "bench" / "results" / f"{name}.csv"
    ours = {"name": "workload", "batch": "workload", "us": "lanefuse", "copy_us": "copy"}
    try:
        given = csv.DictReader(path.read_text("utf-8-sig").splitlines())
        rows = [{ours.get(column, column): value for column, value in row.items()} for row in given]
        if len({row.get("threads") for row in rows}) > 1:
            return {f"{row['workload']}/threads={row['threads']}": row for row in rows}
        return {re.sub("/(cpu|cuda)$", "", row["workload"]): row for row in rows}
    except (KeyError, OSError, UnicodeError) as error:
        sys.exit(f"{path} must be a table as the benchmarks print it, in UTF-8 with commas: {error!r}")


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:.1f}" if value >= 9.995 else f"{value:.2f}"


def times_of_peers(row: Row) -> dict[str, float]:
    return {peer: float(row[peer]) for peer in PEERS if row.get(peer, "")[:1].isdigit()}


def over_copy(row: Row) -> float:
    return float(row["lanefuse"]) / float(row["copy"])


def speed_up(row: Row) -> float:
    return min(times_of_peers(row).values()) / float(row["lanefuse"])


def bold_if(is_loss: bool, text: str) -> str:
    return f"**{text}**" if is_loss else text


def peer_column(peer: str) -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        time = times_of_peers(row).get(peer)
        return row.get(peer, "") if time is None else bold_if(time < float(row["lanefuse"]), figure(time))

    return cell


def scaled_column(column: str, unit: float) -> Callable[[Row], str]:
    return lambda row: figure(float(row[column]) / unit)


TIME: Columns = {"µs": scaled_column("lanefuse", 1)}
COPY: Columns = TIME | {"× copy": lambda row: f"{over_copy(row):.2f}"}
RATE: Columns = {"TFLOP/s": scaled_column("flops_per_second", 1e12)}
SPEED_UP: Columns = COPY | {"speed-up": lambda row: bold_if(speed_up(row) < 1, f"{speed_up(row):.2f}")}


def markdown(titles: list[str], rows: Iterable[list[str]], labels: int) -> str:
    rule = "|" + "---|" * labels + "--:|" * (len(titles) - labels)
    lines = ["| " + " | ".join(cells) + " |" for cells in (titles, *rows)]
    return "\n".join([lines[0], rule, *lines[1:]])


def cases(machines: dict[str, Results], columns: Columns, pattern: str = "") -> str:
    """A line for each workload that matches, with the columns once for each machine."""
    names = dict.fromkeys(name for results in machines.values() for name in results if re.search(pattern, name))
    rows, previous = [], ""
    for name in names:
        op, *rest = re.split("[/,]", re.sub("^(bits|examples|image|moe|pipeline)/", "", name))
        rows.append([f"`{op}`" * (op != previous), ", ".join(rest)])
        rows[-1] += [cell(one[name]) if name in one else "" for one in machines.values() for cell in columns.values()]
        previous = op
    first = next(iter(columns))
    titles = [f"{machine}, {title}" if title == first else title for machine in machines for title in columns]
    return markdown(["Op", "Case", *titles], rows, 2)


def summary(machines: dict[str, Results]) -> str:
    rows = []
    for machine, results in machines.items():
        contested = [row for row in results.values() if times_of_peers(row)]
        mean = statistics.geometric_mean(map(speed_up, contested))
        losses = [speed_up(row) for row in contested if speed_up(row) < 1]
        median = statistics.median(map(over_copy, contested))
        worst = f"{min(losses):.2f}" if losses else ""
        rows.append([machine, str(len(contested)), f"{median:.2f}", f"{mean:.2f}", str(len(losses)), worst])
    titles = ["Machine", "Cases", "× copy, median", "Speed-up over the best peer, geometric mean", "Losses", "Worst"]
    return markdown(titles, rows, 1)


def sweeps(results: Results) -> str:
    def row_for(op: str) -> list[str]:
        aligned, odd, *views = (
            [over_copy(row) for name, row in results.items() if re.match(f"{op}/({kind})/", name)]
            for kind in ("power|other", "odd", "off-by-one", "every-other")
        )
        ratios = (statistics.median(aligned), max(aligned), min(odd), max(odd), *map(max, views))
        return [f"`{op}`", *(f"{ratio:.2f}" for ratio in ratios)]

    ops = dict.fromkeys(name.split("/")[0] for name in results if "/odd/" in name)
    titles = ["Op", "Aligned, median", "Worst", "Odd widths, best", "Worst", "Start off by one", "Stride 2"]
    return markdown(titles, map(row_for, ops), 1)


def batches(results: Results) -> str:
    """Our time over the peer's, with a line for each weight and a column for each number of rows."""
    ratios: dict[str, dict[str, str]] = {}
    for name, row in results.items():
        if sizes := re.match(r"linear/batches/K=(\d+),M=(\d+),N=(\d+)", name):
            ratios.setdefault(f"{sizes[3]}×{sizes[1]}", {})[sizes[2]] = f"{1 / speed_up(row):.2f}"
    titles = ["N×K", *next(iter(ratios.values()))]
    return markdown(titles, ([weight, *each.values()] for weight, each in ratios.items()), 1)


def matching(matched: dict[str, Results], native: dict[str, Results]) -> str:
    compared = {
        machine: {name: row | {"native": native[machine][name]["lanefuse"]} for name, row in results.items()}
        for machine, results in matched.items()
    }
    return cases(compared, TIME | {"× native": lambda row: figure(float(row["lanefuse"]) / float(row["native"]))})


def whole_models(machine: str, results: Results) -> str:
    def rate(who: str, row: Row) -> str:
        is_quicker = row[who] != "" and float(row[who]) < float(row["lanefuse"])
        return row[who] and bold_if(is_quicker, figure(1e6 * float(row["tokens"]) / float(row[who])))

    peers = [peer for peer in ("llama.cpp", "transformers", "patched") if peer in next(iter(results.values()))]
    contenders = {"tokens/s": "lanefuse"} | {peer: peer for peer in peers}
    columns: Columns = {title: functools.partial(rate, who) for title, who in contenders.items()}
    return cases({machine: results}, columns).replace("| Op |", "| Shape |", 1)


def parts_of_a_step(models: dict[str, str]) -> str:
    """With one sequence. `models` gives each column's file."""
    firsts = [read(file)["1"] for file in models.values()]
    parts = [
        part for part in max(firsts, key=len) if part != "workload" and any(int(row.get(part, 0)) for row in firsts)
    ]
    rows = [[part.capitalize() if part.islower() else part, *(row.get(part, "") for row in firsts)] for part in parts]
    return markdown(["Part of a step, µs", *models], rows, 1)


def training(steps: dict[str, Results]) -> str:
    rows = [
        [step * (place == 0), *row.values()]
        for step, results in steps.items()
        for place, row in enumerate(results.values())
    ]
    return markdown(["Step", "With", "ms", "Peak beyond the weights, MB"], rows, 2)


def tables() -> dict[str, str]:
    def on_each(kind: str, *machines: str) -> dict[str, Results]:
        return {machine: read(f"{machine.lower().replace(' ', '')}_{kind}") for machine in machines}

    def raced_examples(machine: str) -> dict[str, Results]:
        ours, peers = (on_each(kind, machine)[machine] for kind in ("examples", "example_peers"))
        return {machine: {name: row | peers.get(name, {}) for name, row in ours.items()}}

    gpu = on_each("race", "H100")
    cpus = on_each("race", "Xeon", "Zen 3")
    growth: Columns = {title: scaled_column(title, 1) for title in ("× time", "× memory")}
    titles = {"built": "built with CMake", "compiling": "first call, s", "cached": "from the cache, s"}
    strings: Columns = {title: scaled_column(column, 1) for column, title in titles.items()}
    attention_peers = {peer: peer_column(peer) for peer in ("torch", "cuDNN", "FlashAttention")}
    losses = [[name, row["bits"], f"{float(row['perplexity']):.2f}"] for name, row in read("perplexity").items()]
    steps = {f"H100, Llama-3.2-1B, 4×{length}": read(f"h100_training_{length}") for length in (2048, 4096)}
    with_gradients = {peer: peer_column(peer) for peer in ("torch", "Liger", "QuACK")}
    return {
        "summary": summary(gpu | cpus),
        "whole models": whole_models("Zen 5", read("zen5_decoder")),
        "gpu whole models": whole_models("H100", read("h100_decoder")),
        "gpu step": parts_of_a_step(
            {"Llama, bf16": "h100_step", "Llama, int4": "h100_step_int4", "Qwen3": "h100_step_qwen"}
        ),
        "backward summary": summary(on_each("backward", "H100", "Zen 5")),
        "gpu backward": cases(on_each("backward", "H100"), COPY | with_gradients),
        "backward": cases(on_each("backward", "Zen 5"), COPY | {"torch": peer_column("torch")}),
        "training": training(steps | {"Zen 5, SmolLM2-135M, 2×512": read("zen5_training")}),
        "gpu": cases(gpu, COPY | {peer: peer_column(peer) for peer in PEERS[:5]}),
        "rows": cases(on_each("rows", "H100"), COPY | {peer: peer_column(peer) for peer in (*PEERS[:2], "QuACK")}),
        "cliffs": cases(on_each("cliffs", "H100"), COPY | {peer: peer_column(peer) for peer in PEERS[:3]}),
        "gpu examples": cases(raced_examples("H100"), COPY | {"torch": peer_column("torch")}, "^(?!.*nvfp4)"),
        "cpu examples": cases(raced_examples("Zen 5"), COPY | {"torch": peer_column("torch")}),
        "sweeps": sweeps(read("h100_sweeps")),
        "values": cases(on_each("values", "H100", "Zen 3"), COPY),
        "cpu": cases(cpus, SPEED_UP),
        "cpu rows": cases(on_each("rows", "Xeon", "Zen 3"), COPY | {peer: peer_column(peer) for peer in PEERS[:2]}),
        "threads": cases({"Xeon": read("xeon_threads")}, COPY),
        "gpu experts": cases(on_each("bench", "H100"), COPY | RATE, "^moe/"),
        "gpu products": cases(on_each("products", "H100"), COPY | {"cuBLAS": peer_column("torch")}, "^linear/llama"),
        "batches": batches(read("h100_products")),
        "cpu products": cases(on_each("products", "Xeon", "Zen 3"), COPY | {"torch": peer_column("torch")}),
        "matching": matching(on_each("matching", "Xeon", "Zen 3"), on_each("products", "Xeon", "Zen 3")),
        "gpu quantised": cases(on_each("quantized", "H100"), COPY | {"Humming": peer_column("Humming")}),
        "nvfp4": cases(on_each("examples", "H100"), COPY, "nvfp4"),
        "cpu quantised": cases(
            {"Zen 5": read("zen5_avx512_quantized")}, COPY | {"llama.cpp": peer_column("llama.cpp")}
        ),
        "avx2 quantised": cases(on_each("quantized", "Zen 5"), COPY),
        "perplexity": markdown(["Weights", "Bits for each", "Perplexity"], losses, 1),
        "gpu attention": cases(on_each("attention", "H100"), COPY | attention_peers),
        "segments": cases({f"{keys} keys": read(f"h100_segment_{keys}") for keys in (256, 512, 1024, 8192)}, TIME),
        "attention": cases(on_each("attention", "Zen 3", "Xeon"), COPY | {"torch": peer_column("torch")}),
        "attention matching": matching(on_each("attention_matching", "Zen 3"), on_each("attention", "Zen 3")),
        "pipelines": cases(on_each("bench", "H100", "Xeon", "Zen 3"), COPY, "^(pipeline|image)/"),
        "python": cases(on_each("python", "H100", "Xeon", "Zen 3"), TIME | {"torch": peer_column("torch")}),
        "strings": cases(on_each("strings", "Xeon", "H100"), TIME | strings),
        "bits": cases(on_each("bench", "H100", "Zen 3"), TIME, "^bits/"),
        "ten times": cases(on_each("ten_times", "H100", "Zen 3"), growth),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a table is out of date")
    checks = parser.parse_args().check
    page, written = ROOT / "docs" / "performance.md", tables()
    old = page.read_text("utf-8")
    new = re.sub(r"(?s)(<!-- ([\w ]+) -->\n).*?(<!-- end -->)", lambda at: f"{at[1]}{written[at[2]]}\n{at[3]}", old)
    if checks and new != old:
        sys.exit(f"{page} is out of date; run bench/python/tables.py")
    if new != old:
        page.write_text(new, "utf-8")


if __name__ == "__main__":
    main()
