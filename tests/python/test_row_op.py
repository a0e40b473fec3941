"""Ops from a string. Each definition takes seconds to compile, so tests share a few."""

import copy
import pickle
import re
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import lanefuse

SOFT_CAP = "row.store(y, cap * lf::tanh(row.load(x) / cap));"
soft_cap = lanefuse.row_op(SOFT_CAP, inputs=["x"], outputs=["y"], scalars={"cap": 30.0}, name="soft_cap")

# Each form of operand, and more of them than nvcc takes as auto parameters.
every_form = lanefuse.row_op(
    """
    const auto v = row.keep(scaled(row, x, w) * s[0] + row.load(table[ids[0]]) + (pair[1] - shared[2]));
    row.store(y, lf::select(negate, -v, v));
    row.store_at(total, 0, row.sum(v));
    row.store_at(head, row.columns() - skip, v);
    row.store(column_sums, v);
    """,
    inputs=["x", "w", "s[...]", "pair[..., 2]", "shared[K]", "ids[...]: int64", "table[R, N]"],
    outputs=["y: float16", "total[...]", "head[..., N // 2 - skip]", "column_sums[N]"],
    scalars={"skip": int, "negate": False},
    helpers="LF_FN auto scaled(auto& row, const auto& x, const auto& w) { return row.load(x) * row.load(w); }",
    name="every_form",
)


def every_form_inputs(device, *rows, width=50):
    x, w, s, pair, shared, table = (
        torch.randn(shape) for shape in ((*rows, width), (width,), rows, (*rows, 2), (3,), (7, width))
    )
    return [each.to(device) for each in (x, w.bfloat16(), s, pair, shared, torch.randint(7, rows), table)]


def every_form_reference(x, w, s, pair, shared, ids, table, skip, negate=False):
    v = x * w * s[..., None] + table[ids] + (pair[..., 1:] - shared[2])
    return -v if negate else v, v.sum(-1), v[..., skip : x.shape[-1] // 2], v.reshape(-1, x.shape[-1]).sum(0)


def assert_is_every_form(results, *args, **kwargs):
    assert [each.dtype for each in results] == [torch.float16] + [torch.float32] * 3
    for ours, theirs in zip(results, every_form_reference(*args, **kwargs), strict=True):
        assert_close(ours, theirs.to(ours.dtype), **({"atol": 1e-4, "rtol": 1e-5} if ours.itemsize == 4 else {}))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_the_body_is_the_formula(device, dtype):
    x = (torch.randn(33, 100, device=device) * 40).to(dtype)
    assert_close(soft_cap(x), (30 * torch.tanh(x.double() / 30)).to(dtype))


def test_a_scalars_value_compiles_nothing(device, caplog):
    x = torch.randn(3, 100, device=device) * 40
    soft_cap(x)
    caplog.clear()
    for cap in (50.0, 7, 1e-3):
        assert_close(soft_cap(x, cap=cap), cap * torch.tanh(x / cap))
        assert torch.equal(soft_cap(x, cap), soft_cap(cap=cap, x=x))
    assert not caplog.text


@pytest.mark.parametrize("rows", [(), (1,), (50,), (3, 3), (1, 3), (2, 3, 4), (0,)], ids=str)
def test_each_form_of_operand(device, rows):
    inputs = every_form_inputs(device, *rows)
    assert_is_every_form(every_form(*inputs, 3), *inputs, 3)
    assert_is_every_form(every_form(*inputs, negate=True, skip=0), *inputs, 0, True)


@pytest.mark.parametrize("shape", [(), (1,), (4, 1, 1), (4, 1, 50), (5, 50), (4, 5, 50)], ids=str)
def test_a_bare_input_broadcasts(device, shape):
    inputs = every_form_inputs(device, 4, 5)
    inputs[1] = torch.randn(shape, device=device).bfloat16()
    assert_is_every_form(every_form(*inputs, 1), *inputs, 1)


def test_a_value_for_each_row_may_keep_its_dim(device):
    inputs = every_form_inputs(device, 4, 5)
    kept = [*inputs[:2], inputs[2][..., None], *inputs[3:]]
    assert_is_every_form(every_form(*kept, 1), *inputs, 1)


def test_the_gpu_gives_the_cpus_bits(gpu):
    inputs = every_form_inputs("cpu", 70, width=1000)
    for ours, theirs in zip(every_form(*(each.to(gpu) for each in inputs), 1), every_form(*inputs, 1), strict=True):
        assert torch.equal(ours.cpu(), theirs)


def test_any_strides_and_addresses(device):
    x = torch.randn(6, 10, 64, device=device) * 40
    memory = torch.zeros(x.nbytes + 1, dtype=torch.uint8)
    odd = torch.frombuffer(memory.numpy(), dtype=torch.float32, offset=1).view(x.shape).copy_(x)
    views = [x.transpose(0, 2), x[:, ::3, 1::2], x[:1].expand(5, 10, 64), x[..., :0], torch._neg_view(x)]
    for view in views + [odd] * (device == "cpu"):
        assert torch.equal(soft_cap(view), soft_cap(view.clone(memory_format=torch.contiguous_format)))


def test_out(device):
    x = torch.randn(8, 64, device=device) * 40
    expected, wide = soft_cap(x), torch.zeros(8, 128, device=device)
    soft_cap(x, out=wide[:, ::2])
    assert torch.equal(wide[:, ::2], expected) and not wide[:, 1::2].any()
    assert soft_cap(x, out=x) is x and torch.equal(x, expected)
    inputs = every_form_inputs(device, 9)
    outputs = [torch.empty_like(each) for each in every_form(*inputs, 2)]
    every_form(*inputs, 2, out=outputs)
    assert_is_every_form(outputs, *inputs, 2)


def test_it_compiles_with_no_graph_break(device):
    def model(inputs, out):
        soft_cap(inputs[0], cap=5.0, out=out)
        return every_form(out, *inputs[1:], skip=2)

    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for rows, width in ((5, 50), (9, 80)):
        inputs = every_form_inputs(device, rows, width=width)
        out = torch.empty_like(inputs[0])
        with torch.compiler.set_stance("default" if rows == 5 else "fail_on_recompile"):
            results = compiled(inputs, out)
        assert torch.equal(out, soft_cap(inputs[0], 5.0))
        assert all(map(torch.equal, results, every_form(out, *inputs[1:], 2)))


def test_a_graph_replays_it(gpu):
    inputs = every_form_inputs(gpu, 70)
    every_form(*inputs, 1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = every_form(*inputs, 1)
    inputs[0].normal_()
    graph.replay()
    assert_is_every_form(results, *inputs, 1)


def test_meta_tensors_get_shapes_alone():
    results = every_form(*every_form_inputs("meta", 4), 5)
    assert [(list(each.shape), each.is_meta) for each in results] == [
        (shape, True) for shape in ([4, 50], [4], [4, 20], [50])
    ]


def test_a_backward_is_refused_until_one_is_given(device):
    op = lanefuse.row_op(SOFT_CAP, scalars={"cap": 30.0}, name="trained_cap")
    x = torch.randn(4, 4, device=device, requires_grad=True)
    with pytest.raises(RuntimeError, match="trained_cap.* has no gradient"):
        op(x).sum().backward()

    compiled = torch.compile(lambda x: op(x, cap=2.0), fullgraph=True)
    for factor in (1, 3):  # A compiled graph follows a new one, past torch's cache on disk too.
        op.register_backward(lambda grad, output, cap, factor=factor: factor * grad * (1 - (output / cap) ** 2))
        for y in (op(x, cap=2.0), compiled(x)):
            assert_close(torch.autograd.grad(y.sum(), x)[0], factor * torch.cosh(x / 2) ** -2)

    with pytest.raises(ValueError, match="a backward may take x, cap, output, output_0, needs, but takes y"):
        op.register_backward(lambda grad, y: grad)
    for wrong, message in (
        (lambda grad: grad[0], r"gradient of x must be a tensor of shape \[4, 4\], but has \[4\]"),
        (lambda grad: (grad, grad), "gives 2 gradients, for the tensors x"),
        (lambda grad: None, "its backward returns nothing"),
        (lambda grad: {"cap": grad}, "has no gradient for x"),
    ):
        op.register_backward(wrong)
        with pytest.raises(RuntimeError, match=message):
            op(x).sum().backward()


def test_copies_and_pickles_work(cpu):
    inputs = every_form_inputs(cpu, 4)
    for twin in (copy.deepcopy(every_form), pickle.loads(pickle.dumps(every_form))):
        assert_is_every_form(twin(*inputs, 2), *inputs, 2)
    assert b"_user_ops" not in pickle.dumps(every_form)  # So it loads after the package's files have moved.


def test_a_stored_pickle_loads(cpu):
    with open(Path(__file__).with_name("soft_cap.pickle"), "rb") as file:
        stored = pickle.load(file)
    x = torch.randn(4, 50) * 40
    assert torch.equal(stored(x), soft_cap(x))


def test_the_kind_follows_from_the_body(cpu):
    x = torch.randn(5, 40)
    best = lanefuse.row_op(
        "const auto best = row.top_k(row.load(x), k);  // no shift here\nbest.store(out, best.columns);",
        outputs=["out[..., k]: int32"],
        scalars={"k": 4},
    )
    assert torch.equal(best(x, 3).long(), x.topk(3).indices)
    turned = lanefuse.row_op("row.store(y, row.other_half(row.load(x)));")
    assert torch.equal(turned(x), x.roll(20, -1))
    with pytest.raises(ValueError, match="^row_op: .* at most 4096 elements, but these have 5000"):
        turned(torch.zeros(5000))


def test_a_mask_and_a_seed_of_64_bits(device):
    noise = lanefuse.row_op(
        """const auto random = row.keep(lf::apply(lf::RandomUniform{seed}, row.columns()));
        row.store(y, lf::select(row.load(mask) != 0, random, row.load(x)));""",
        inputs=["x", "mask"],
        scalars={"seed": torch.int64},
    )
    x = -torch.ones(3, 100, device=device)
    mask = torch.rand(3, 100, device=device) < 0.5
    assert torch.equal(noise(x, mask, 2**40) >= 0, mask)
    assert not torch.equal(noise(x, mask, 2**40), noise(x, mask, 2**41))


def test_an_exported_file_loads_again(cpu, tmp_path):
    every_form.export(tmp_path / "every_form.cpp", w=torch.bfloat16)
    inputs = every_form_inputs(cpu, 3, 3)
    loaded = lanefuse.load(tmp_path / "every_form.cpp").every_form
    assert all(map(torch.equal, loaded(*inputs, 2, True), every_form(*inputs, 2, True)))
    with pytest.raises(ValueError, match="export: soft_cap needs dtypes for x, not z"):
        soft_cap.export(tmp_path / "soft_cap.cpp", z=torch.float16)


def replaced(place, make):
    def call(inputs):
        inputs[place] = make(inputs[place])
        return every_form(*inputs, 1)

    return call


@pytest.mark.parametrize(
    "call, message",
    [
        (replaced(0, lambda x: x[0, 0]), "x must have shape [..., N], but has []"),
        (replaced(0, torch.Tensor.double), "x must be one of float32, float16, bfloat16"),
        (replaced(0, torch.Tensor.tolist), "x must be a tensor, but is of type list"),
        (replaced(1, lambda w: w[:4]), "w must broadcast to x's shape [4, 50], but has [4]. One value for each row"),
        (replaced(1, lambda w: w.to("meta")), "w is on meta, but other tensors are not"),
        (replaced(2, lambda s: s[:3]), "s must have shape [...], which is [4], but has [3]"),
        (replaced(3, lambda pair: pair[:, :1]), "pair must have shape [..., 2], which is [4, 2], but has [4, 1]"),
        (replaced(5, torch.Tensor.int), "ids must be torch.int64, but is torch.int32"),
        (replaced(6, lambda table: table[0]), "table must have shape [R, N], but has [50]"),
        (replaced(6, lambda table: table[:, 1:]), "table must have shape [R, N], which is [7, 50], but has [7, 49]"),
        (lambda inputs: every_form(*inputs, 26), "N // 2 - skip must not be negative, but is -1"),
        (lambda inputs: every_form(*inputs, 1.5), "skip must be an integer, but is of type float"),
        (lambda inputs: every_form(*inputs, 1, 1), "negate must be True or False, but is of type int"),
        (lambda inputs: every_form(*inputs, 1, out=inputs[0]), "out must be a tensor for y and total and"),
        (lambda _: every_form(*every_form_inputs("cpu", 4, width=0), 0), "empty rows, which give total no value"),
        (lambda inputs: soft_cap(inputs[0], out=inputs[6]), "y must have shape [..., N], which is [4, 50], but has"),
        (lambda inputs: soft_cap(inputs[0], out=inputs[0].half()), "y must have x's dtype torch.float32, but is"),
        (lambda inputs: soft_cap(inputs[0][:3], out=inputs[0][1:]), "y (shape [3, 50], strides [50, 1], at"),
        (lambda inputs: soft_cap(inputs[0], "30; rm"), "cap must be a number, but is of type str"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_call_is_named_and_writes_nothing(cpu, call, message):
    inputs = every_form_inputs(cpu, 4)
    before = [each.clone() for each in inputs]
    with pytest.raises(ValueError, match=f"^(every_form|soft_cap)\\w*: .*{re.escape(message)}"):
        call(list(inputs))
    assert all(map(torch.equal, inputs, before))


def test_tensors_on_two_devices_are_refused(gpu):
    with pytest.raises(ValueError, match="soft_cap: y is on cpu, but x is on cuda:0"):
        soft_cap(torch.zeros(4, device=gpu), out=torch.zeros(4))


def test_wrong_arguments_are_type_errors():
    x = torch.zeros(4)
    for call, message in [
        (lambda: soft_cap(), "soft_cap needs x"),
        (lambda: soft_cap(x, 1.0, 2.0), "soft_cap takes x, cap, but was given 3 arguments"),
        (lambda: soft_cap(x, limit=1.0), "soft_cap takes x, cap, not limit"),
        (lambda: soft_cap(x, 1.0, cap=1.0), "soft_cap got cap twice"),
        (lambda: every_form(*every_form_inputs("cpu", 4)), "every_form needs skip, which is an integer"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"name": "a; touch b"}, "the name 'a; touch b' must be a letter, and then"),
        ({"inputs": ["x", "my weight"]}, "'my weight' must be a name with an optional shape and dtype"),
        ({"inputs": ["x", "float"]}, "the name 'float' is a keyword"),
        ({"scalars": {"lambda": 1.0}}, "the name 'lambda' is a keyword"),
        ({"inputs": ["row"]}, "the name 'row' is reserved"),
        ({"inputs": ["x", "y"]}, "the name 'y' is used twice"),
        ({"inputs": "x"}, "inputs must be a list of one or more names"),
        ({"outputs": ["y", "z"]}, "the body never names the output z"),
        ({"outputs": []}, "outputs must be a list of one or more names"),
        ({"inputs": ["x[N]"]}, "the first input gives the rows"),
        ({"outputs": ["y: float64"]}, "the dtype in 'y: float64' must be one of float32"),
        ({"outputs": ["y[..., K]"]}, "y[..., K] has K, which is neither an input's size nor an int scalar"),
        ({"outputs": ["y[..., len(x)]"]}, "must be a name with an optional shape"),
        ({"outputs": ["y[3, N]"]}, "y[3, N] must have one of the shapes [..., N], [...], [..., K], [N]"),
        ({"scalars": {"cap": "30"}}, "the scalar cap must be a float, an int, a bool or one of those types"),
        ({"scalars": ["cap"]}, "scalars must map names to defaults"),
        ({"kind": "quick"}, "kind must be one of reducing, columnwise"),
        ({"helpers": None}, "helpers must be a string of C++"),
    ],
    ids=str,
)
def test_a_wrong_definition_is_refused(arguments, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        lanefuse.row_op(SOFT_CAP, **arguments)


@pytest.mark.parametrize(
    "line, helpers, place, cause",
    [
        ("row.store(y, z);", "", "line 2 of the body", "z"),
        ("row.store(y, v * 0.5);", "", "line 2 of the body", "write constants as 0.5f"),
        ("if (v > 0.0f) row.store(y, v);", "", "line 2 of the body", "this value is a whole row"),
        (
            "row.store(y, twice(v));",
            "\n\nLF_FN auto twice(const auto& v) { return v[0]; }",
            "line 3 of the helpers",
            "",
        ),
    ],
    ids=["a typo", "deep in the library", "a condition", "in a helper"],
)
def test_a_compiler_error_is_short_and_points_at_the_line(device, line, helpers, place, cause):
    op = lanefuse.row_op(f"const auto v = row.keep(row.load(x));\n  {line}\n// the end", helpers=helpers)
    with pytest.raises(lanefuse.CompileError) as caught:
        op(torch.zeros(4, device=device))
    message, quoted = str(caught.value).split("\n")
    assert message.startswith(f"row_op: {place}") and cause in message.partition("compiled for")[2]
    assert quoted.strip() == (helpers.strip() or line)
    assert len(message) < 300 and "error" in caught.value.log
