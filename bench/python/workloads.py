"""What to time: the manifest's named workloads, and sweeps of the shapes around them."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
MANIFEST: dict[str, Any] = {
    path.stem: json.loads(path.read_text(encoding="utf-8-sig"))
    for path in sorted((Path(__file__).parents[2] / "ops" / "manifest").glob("*.json"))
}


@dataclass(frozen=True)
class Workload:
    op: str
    name: str
    sizes: dict[str, int]
    dtype: str = "bf16"
    options: dict[str, Any] = field(default_factory=dict)
    view: Callable[[torch.Tensor], torch.Tensor] | None = None  # Cuts x out of a tensor of twice its width.

    def __str__(self) -> str:
        return f"{self.op}/{self.name}/{','.join(f'{key}={size}' for key, size in self.sizes.items())}/{self.dtype}"

    def roofline(self, quantity: str) -> int:
        in_c = MANIFEST[self.op]["roofline"][quantity]
        in_python = re.sub(r"\(([^()?]+)\?([^():]+):([^()]+)\)", r"(\2 if \1 else \3)", in_c)
        return int(eval(in_python, {"itemsize": DTYPES[self.dtype].itemsize, **self.sizes}))


def named() -> Iterator[Workload]:
    for op, entry in MANIFEST.items():
        for one in entry["workloads"]:
            for dtype in one["dtypes"]:
                yield Workload(op, one["name"], one["sizes"], dtype, one.get("options", {}))


ROW_OPS = ("rms_norm", "layer_norm", "fused_add_rms_norm", "softmax", "cumsum", "cumprod")
ELEMENTS = 1 << 25
POWERS_OF_TWO = [64 << shift for shift in range(13)]
OTHER_WIDTHS = [96, 160, 320, 576, 768, 1152, 1536, 2304, 3584, 5120, 7168, 12288, 20480, 40960, 128256, 152064]
ODD_WIDTHS = [67, 255, 1001, 4095, 16383, 50257]


def on_rows(op: str, name: str, rows: int, width: int, dtype: str = "bf16", **rest: Any) -> Workload:
    scan_sizes = {"B": 1, "segments": 0} if MANIFEST[op]["family"] == "scan" else {}
    return Workload(op, name, {"M": rows, "N": width, **scan_sizes}, dtype, **rest)


def widths() -> Iterator[Workload]:
    for op in ROW_OPS:
        for dtype in DTYPES:
            for name, all_widths in {"power": POWERS_OF_TWO, "other": OTHER_WIDTHS, "odd": ODD_WIDTHS}.items():
                yield from (on_rows(op, name, ELEMENTS // width, width, dtype) for width in all_widths)


def rows() -> Iterator[Workload]:
    for op in ROW_OPS:
        yield from (on_rows(op, "rows", 10**power, 1024) for power in range(7))


def strides() -> Iterator[Workload]:
    width = 4096
    views = {
        "left-half": lambda x: x[..., :width],
        "off-by-one": lambda x: x[..., 1 : width + 1],
        "every-other": lambda x: x[..., ::2],
    }
    for op in ROW_OPS:
        yield from (on_rows(op, name, ELEMENTS // width, width, view=view) for name, view in views.items())


def axes() -> Iterator[Workload]:
    for dtype in DTYPES:
        for length in (16, 128, 1024, 8192):
            for width in (64, 4096):
                sizes = {"B": ELEMENTS // length // width, "M": length, "N": width, "segments": 0}
                yield Workload("cumsum", "middle", sizes, dtype, {"dim": 1})


def moe(name: str, experts: int, tokens: int) -> Iterator[Workload]:
    sizes = {"E": experts, "K": 8, "T": tokens}
    yield Workload("fused_topk", name, sizes, "f32", {"renormalize": True})
    yield Workload("moe_permute_nopad", name, {**sizes, "H": 2048})
    yield Workload("moe_unpermute", name, {**sizes, "H": 2048})
    yield Workload("fused_moe", name, {**sizes, "H": 2048, "F": 768}, options={"renormalize": True})


def experts() -> Iterator[Workload]:
    for count in (8, 24, 64, 160, 384, 1024):
        yield from moe("experts", count, 512)


def tokens() -> Iterator[Workload]:
    for count in (1, 4, 16, 64, 256, 1024, 4096, 16384):
        yield from moe("tokens", 128, count)


SETS = {make.__name__: make for make in (named, widths, rows, strides, axes, experts, tokens)}
