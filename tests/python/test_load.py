"""Ops from kernel files, and lanefuse.check."""

import pickle
import re
import shutil
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import lanefuse

HERE = Path(__file__).parent
patterns = lanefuse.load(HERE / "kernels/patterns.cpp")
faulty = lanefuse.load(HERE / "kernels/faulty.cpp")
example = lanefuse.load(HERE.parents[1] / "examples/custom_op/my_ops.cpp")


def test_an_example_loads_as_it_is(device):
    x = torch.randn(5, 70, device=device)
    assert_close(example.leaky_relu(x, 0.1), torch.nn.functional.leaky_relu(x, 0.1).bfloat16())
    with pytest.raises(ValueError, match="leaky_relu: x must be torch.float32, but is torch.float16"):
        example.leaky_relu(x.half(), 0.1)
    with pytest.raises(ValueError, match=r"^leaky_relu: execute_operations: .*\[5, 7\]"):
        example.leaky_relu(x, 0.1, out=x[:, :7].bfloat16())


def test_a_scan_gets_its_scratch(device):
    a, b = torch.rand(2, 2, 300, 8, device=device)
    h = example.recur(a, b)
    assert_close(h[:, 1:], a[:, 1:] * h[:, :-1] + b[:, 1:])
    assert torch.equal(h[:, 0], b[:, 0])


def test_a_template_reduces_columns(device):
    x = torch.randn(3, 200, 20, device=device)
    assert torch.equal(patterns.column_max(x), x.amax(1, keepdim=True))


def test_pixels_defaults_and_a_transpose(device):
    image = torch.randint(256, (6, 9, 3), dtype=torch.uint8, device=device)
    assert torch.equal(patterns.turned(image), image.transpose(0, 1) * 0.5 + 2)
    assert torch.equal(patterns.turned(image, offset=-3), image.transpose(0, 1) * 0.5 - 3)
    with pytest.raises(ValueError, match="turned: offset must be from -128 to 127, but is 300"):
        patterns.turned(image, offset=300)


def test_a_partition(device):
    keys = torch.randint(5, (2000,), dtype=torch.int32, device=device)
    places, sizes = patterns.group(keys, 5)
    assert torch.equal(places.long(), keys.argsort(stable=True).argsort())
    assert torch.equal(sizes.long(), keys.bincount())


def test_a_product_matches_the_gpu_as_linear_does(device):
    x, weight = (torch.randn(rows, 300, device=device).bfloat16() for rows in (7, 40))
    project = lanefuse.load(HERE / "kernels/product.cpp").project
    with lanefuse.matching("hopper"):
        assert torch.equal(project(x, weight), lanefuse.linear(x, weight, out_dtype=torch.float32))
    with pytest.raises(ValueError, match=re.escape("weight must have shape [N, K], which is [40, 300], but has")):
        project(x, weight[:, 1:])


def test_a_kernel_may_call_shipped_ops(device):
    x = torch.randn(4, 64, device=device).half()
    assert torch.equal(patterns.normalize(x), lanefuse.rms_norm(x))


def test_a_pickle_holds_the_source(cpu, tmp_path):
    shutil.copy(HERE / "kernels/patterns.cpp", tmp_path)
    stored = pickle.dumps(lanefuse.load(tmp_path / "patterns.cpp").column_max)
    (tmp_path / "patterns.cpp").unlink()
    x = torch.randn(200, 20)
    assert torch.equal(pickle.loads(stored)(x), x.amax(0, keepdim=True))
    assert b"_user_ops" not in stored


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: ("// für größere Zeilen\n" + text).encode("cp1252"),
    ],
    ids=["by Notepad", "in a code page"],
)
def test_files_as_they_are_saved(cpu, tmp_path, saved):
    (tmp_path / "k.cpp").write_bytes(saved((HERE / "kernels/patterns.cpp").read_text("utf-8")))
    loaded = lanefuse.load(tmp_path / "k.cpp")
    assert repr(loaded.turned) == repr(patterns.turned)
    x = torch.randn(200, 20)
    assert torch.equal(loaded.column_max(x), x.amax(0, keepdim=True))


VIEWS = "lf::View<const float> x, lf::View<float> y"


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "it needs a function such as"),
        (f"// void f(lf::Stream s, {VIEWS}) {{}}", "it needs a function such as"),
        (f"struct S {{ void f(lf::Stream s, {VIEWS}) {{}} }};", "it needs a function such as"),
        (f"void f(auto s, {VIEWS}) {{}}", "its stream must be an lf::Stream, but is auto"),
        ("void f(lf::Stream s, const Args& args) {}", "f: args must be a View, an AnyView, a Scratch"),
        ("void f(lf::Stream s, lf::View<const float> x, lf::View<Rgb> y) {}", "y must spell out its dtype"),
        ("void f(lf::Stream s, lf::View<float> y) {}", "f: it needs an input"),
        (f"void f(lf::Stream s, float, {VIEWS}) {{}}", "each parameter needs a type and a name"),
        (f"void f(lf::Stream s, lf::Scratch t, {VIEWS}) {{}}", "a comment above it must give the size"),
        (f"template <int K> void f(lf::Stream s, {VIEWS}) {{}}", "K must be the element type of a View"),
        (f"/// @tensors z[N]\nvoid f(lf::Stream s, {VIEWS}) {{}}", "@tensors names z, which is none of its views"),
        (f"void f(lf::Stream s, {VIEWS}) {{}}" * 2, "has several functions of that name"),
    ],
    ids=lambda value: value[:30],
)
def test_a_file_without_an_op_says_why(tmp_path, text, message):
    (tmp_path / "k.cpp").write_text(text)
    with pytest.raises(ValueError, match=f"^load: .*k.cpp has no op: .*{message}"):
        lanefuse.load(tmp_path / "k.cpp")


@pytest.mark.parametrize(
    "text, signature",
    [
        (f"static void f(lf::Stream s, {VIEWS}) noexcept {{}}", "f(x) -> y"),
        (f'extern "C" {{ [[maybe_unused]] inline void f(lf::Stream, {VIEWS}) {{}} }}', "f(x) -> y"),
        (f"void f(lf::Stream s, {VIEWS}, int n = 1 << 7, float out = 2.0F) {{}}", "f(x, n, out_=2.0) -> y"),
        (f"#if 0\nvoid f(lf::Stream s, int a) {{}}\n#endif\nvoid f(lf::Stream s, {VIEWS}) {{}}", "f(x) -> y"),
        (f"/// @tensors x[M, N];\n///   y[M]\n/// Sums.\nvoid f(lf::Stream s, {VIEWS}) {{}}", "f(x[M, N]) -> y[M]"),
        (f"/** @tensors x[M, N], y[M] */ void f(lf::Stream s, {VIEWS}) {{}}", "f(x[M, N]) -> y[M]"),
        (f"// @tensors y[2]\nvoid f(lf::Stream, {VIEWS});\nvoid f(lf::Stream s, {VIEWS}) {{}}", "f(x) -> y[2]"),
    ],
    ids=["static", "extern", "defaults", "disabled", "two lines", "a block comment", "a prototype"],
)
def test_ways_to_write_a_function(tmp_path, text, signature):
    (tmp_path / "k.cpp").write_text(text)
    assert repr(lanefuse.load(tmp_path / "k.cpp").f) == f"<{signature}>"


def test_template_defaults_and_a_stream_by_reference(cpu, tmp_path):
    (tmp_path / "k.cpp").write_text("""
        #include <lanefuse/core/data/any_view.h>
        namespace lanefuse { using Stream = CpuStream; }
        namespace lf = lanefuse;
        namespace {
        template <class T, class Out = int32_t, int kTimes = 3> requires(sizeof(T) == 4)
        void f(const lf::Stream& s, lf::View<const T> x, lf::View<Out> y) noexcept { y[{}] = kTimes * x[{}]; }
        }
        void g(lf::Stream s, lf::View<const float> x,
        #ifdef ABSENT
               float scale,
        #endif
               lf::View<float> y) {}
    """)
    loaded = lanefuse.load(tmp_path / "k.cpp")
    assert_close(loaded.f(torch.ones(1)), torch.tensor([3], dtype=torch.int32))
    with pytest.raises(ValueError, match="g: its text seems to have 3 views and scalars, but the compiler finds 2"):
        loaded.g(torch.ones(1), 2.0)


def test_what_cannot_be_loaded_says_why(tmp_path):
    (tmp_path / "k.cpp").write_text(f"void f(lf::Stream s, {VIEWS}) {{}}", "utf-16")
    with pytest.raises(ValueError, match="k.cpp is not UTF-8 text"):
        lanefuse.load(tmp_path / "k.cpp")
    with pytest.raises(FileNotFoundError, match="absent.cpp"):
        lanefuse.load(tmp_path / "absent.cpp")
    with pytest.raises(AttributeError, match="leaky_relu, softmax, recur> has no op relu"):
        example.relu(torch.zeros(1))


def test_check_passes_a_right_op(device):
    x = torch.randn(70, 1001).bfloat16().to(device)[:, 1:]
    op = lanefuse.row_op("row.store(y, lf::sin(row.load(x) * rate));", scalars={"rate": 1.0}, name="wave")
    report = lanefuse.check(op, x, rate=2, reference=lambda x, rate: (rate * x).sin())
    assert report and report.bits_agree and 0 < report.errors["y"] < 2**-8
    assert min(report.seconds[device]) > 0 and "wave: passed" in str(report)
    assert ("the GPU" in report.ran) == ("cuda" in report.seconds)
    if shutil.which("nvcc") and "cuda" in lanefuse.backends():
        assert 16 <= report.registers <= 255 and report.spilled_bytes >= 0

    report = lanefuse.check(op, x, 2.0, reference=x.double().sin())
    assert not report and report.bits_agree and "past the accuracy bound" in report.problems[0]


def test_check_holds_each_rows_value_to_its_own_size(cpu, monkeypatch):
    monkeypatch.setenv("CUDACXX", "absent-nvcc")
    body = "row.store_at(s, 0, scale * row.sum(row.load(x)));"
    total = lanefuse.row_op(body, outputs=["s[...]"], scalars={"scale": 2.0})
    x = torch.randn(3000, 100)
    x[0] = 1e6
    assert lanefuse.check(total, x, reference=lambda x, scale: (scale * x.sum(-1)).numpy())
    assert not lanefuse.check(total, x, reference=(2 * x.double().sum(-1)).index_fill(0, torch.tensor(1), 0))


def test_check_finds_each_kind_of_fault(cpu, monkeypatch):
    monkeypatch.setenv("CUDACXX", "absent-nvcc")
    x = torch.randn(4, 64)
    (problem,) = lanefuse.check(faulty.faulty, x, 0).problems
    assert "out of bounds" in problem and "NextColumn: position (x 64, y 0, z 0)" in problem
    report = lanefuse.check(faulty.faulty, x, 1)
    (problem,) = report.problems
    assert "without thread fusion differs from the CPU in 256 of the 256 elements of y" in problem
    assert not report.bits_agree and "FAILED" in str(report) and "cuda: not compiled" in str(report)
    (problem,) = lanefuse.check(faulty.faulty, x, 2).problems
    assert problem == "what the output held before shows in 64 of the 256 elements of y, first at [3, 0]"
    with pytest.raises(ValueError, match="check: op must come from row_op or load"):
        lanefuse.check(lanefuse.softmax, x)
