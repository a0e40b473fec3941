"""What to time: the manifest's named workloads, and sweeps of the shapes around them."""

from collections.abc import Callable, Iterator

import checkout  # noqa: F401
from torch import Tensor

from tools.manifest.entry import load
from tools.manifest.workloads import Workload, named_workloads

ENTRIES = load()
DTYPES = ("f32", "f16", "bf16")


def named() -> Iterator[Workload]:
    for entry in ENTRIES.values():
        yield from named_workloads(entry)


ROW_OPS = ("rms_norm", "layer_norm", "fused_add_rms_norm", "softmax", "cumsum", "cumprod")
ELEMENTS = 1 << 25
POWERS_OF_TWO = [64 << shift for shift in range(13)]
OTHER_WIDTHS = [96, 160, 320, 576, 768, 1152, 1536, 2304, 3584, 5120, 7168, 12288, 20480, 40960, 128256, 152064]
ODD_WIDTHS = [67, 255, 1001, 4095, 16383, 50257]
# The workloads of these names cut x out of a tensor of twice its width.
VIEWS: dict[str, Callable[[Tensor], Tensor]] = {
    "left-half": lambda x: x[..., : x.shape[-1] // 2],
    "off-by-one": lambda x: x[..., 1 : x.shape[-1] // 2 + 1],
    "every-other": lambda x: x[..., ::2],
}
# The workloads of these names change x, so that their op takes its slower way.
VALUES: dict[str, tuple[str, Callable[[Tensor], Tensor]]] = {
    "tiny": ("rms_norm", lambda x: x * 1e-25),
    "off-centre": ("layer_norm", lambda x: x + 100),
    "masks": ("cumprod", lambda x: (x > 1).to(x.dtype)),
    "far-from-one": ("cumprod", lambda x: x**4000),
}


def on_rows(op: str, name: str, rows: int, width: int, dtype: str = "bf16") -> Workload:
    return Workload(ENTRIES[op], name, {"M": rows, "N": width}, dtype)


def widths() -> Iterator[Workload]:
    for op in ROW_OPS:
        for dtype in DTYPES:
            for name, all_widths in {"power": POWERS_OF_TWO, "other": OTHER_WIDTHS, "odd": ODD_WIDTHS}.items():
                yield from (on_rows(op, name, ELEMENTS // width, width, dtype) for width in all_widths)


def rows() -> Iterator[Workload]:
    for op in ROW_OPS:
        yield from (on_rows(op, "rows", 10**power, 1024) for power in range(7))


def strides() -> Iterator[Workload]:
    for op in ROW_OPS:
        yield from (on_rows(op, name, ELEMENTS // 4096, 4096) for name in VIEWS)


def values() -> Iterator[Workload]:
    for name, (op, _) in VALUES.items():
        options = {"eps": 0.0} if name == "tiny" else {}
        yield Workload(ENTRIES[op], name, {"M": 2048, "N": 4096}, "bf16", options)


def cliffs() -> Iterator[Workload]:
    """Shapes at which the GPU is furthest from a copy."""
    for op in ("rms_norm", "layer_norm", "softmax"):
        yield from (on_rows(op, "odd", ELEMENTS // width, width) for width in (255, 4095, 50257))
    yield on_rows("layer_norm", "odd", 1025, 3001)
    yield on_rows("layer_norm", "f32-weights", 512, 131072)
    yield on_rows("softmax", "long", 512, 131072)
    yield Workload(ENTRIES["moe_permute_nopad"], "gpt-oss", {"E": 128, "K": 8, "T": 700, "H": 2880})


def axes() -> Iterator[Workload]:
    for dtype in DTYPES:
        for length in (16, 128, 1024, 8192):
            for width in (64, 4096):
                sizes = {"B": ELEMENTS // length // width, "M": length, "N": width}
                yield Workload(ENTRIES["cumsum"], "middle", sizes, dtype, {"dim": 1})


def moe(name: str, experts: int, tokens: int) -> Iterator[Workload]:
    sizes = {"E": experts, "K": 8, "T": tokens}
    yield Workload(ENTRIES["fused_topk"], name, sizes, "f32")
    yield Workload(ENTRIES["moe_permute_nopad"], name, {**sizes, "H": 2048})
    yield Workload(ENTRIES["moe_unpermute"], name, {**sizes, "H": 2048})
    yield Workload(ENTRIES["fused_moe"], name, {**sizes, "H": 2048, "F": 768})


def experts() -> Iterator[Workload]:
    for count in (8, 24, 64, 160, 384, 1024):
        yield from moe("experts", count, 512)


def tokens() -> Iterator[Workload]:
    for count in (1, 4, 16, 64, 256, 1024, 4096, 16384):
        yield from moe("tokens", 128, count)


def batches() -> Iterator[Workload]:
    """Across each size at which linear changes its kernel or its tiles."""
    for lines, depth in ((4096, 4096), (6144, 4096), (1024, 4096), (4096, 14336)):
        for count in (1, 2, 4, 8, 16, 32, 64, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096):
            yield Workload(ENTRIES["linear"], "batches", {"M": count, "N": lines, "K": depth})


def caches() -> Iterator[Workload]:
    """Decoding with many short sequences, and from shuffled pages. Ragged lengths are anything up to the slots."""
    entry, heads = ENTRIES["attention"], {"T": 1, "H": 32, "G": 8, "D": 128}
    for batch, keys in ((256, 128), (512, 200)):
        yield Workload(entry, "short", heads | {"B": batch, "S": keys})
    for name, batch, keys, page_size in (("paged", 64, 4096, 16), ("paged", 64, 4096, 1), ("ragged", 64, 8192, 16)):
        pages = {"B": batch, "S": page_size, "W": keys // page_size, "P": batch * keys // page_size}
        yield Workload(entry, name, heads | pages, own_given=("lengths", "page_table"))
    pages = {"B": 4, "T": 2048, "S": 16, "W": 128, "P": 512}
    yield Workload(entry, "paged", heads | pages, own_given=("lengths", "page_table"))


SETS = {
    make.__name__: make
    for make in (named, widths, rows, strides, values, cliffs, axes, experts, tokens, batches, caches)
}
