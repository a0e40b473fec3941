"""The ops' gradients, against float64 autograd."""

import functools
import math

import pytest
import torch
import torch.nn.functional as F
from cases import CASES, widened
from dispatched import opcheck
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.checkpoint import checkpoint

import lanefuse as lf

WITHOUT = ("rms_norm_fp8", "fused_add_rms_norm_fp8", "quantize_fp8", "rope_table", "rope_and_cache")
WITH_INTEGERS_AT_ONE_END = ("crop_resize_normalize", "sample", "reduce_rows")
WITH = [name for name in CASES if name not in (*WITHOUT, *WITH_INTEGERS_AT_ONE_END)]
PRODUCTS = ("linear", "attention", "moe_grouped_gemm", "fused_experts", "fused_moe")
BOUNDS = {torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1.5e-2}


def leaf(tensor):
    return tensor.detach().requires_grad_(tensor.is_floating_point())


def gradients(function, *args, **kwargs):
    """Of a weighted sum of the results, for each tensor of floats. The weights are the same for any dtype."""
    args, kwargs = tree_map_only(torch.Tensor, leaf, (args, kwargs))
    results = [each for each in tree_leaves(function(*args, **kwargs)) if each.requires_grad]
    generator = torch.Generator().manual_seed(1)
    weights = [(torch.randint(1, 33, each.shape, generator=generator) / 8 - 2.0625).to(each) for each in results]
    inputs = [each for each in tree_leaves((args, kwargs)) if getattr(each, "requires_grad", False)]
    return torch.autograd.grad(results, inputs, weights, materialize_grads=True)


def expect_gradients(ours, exact, *args, **kwargs):
    wide_args, wide_kwargs = tree_map_only(torch.Tensor, widened, (args, kwargs))
    bound = max(BOUNDS.get(getattr(each, "dtype", None), 0) for each in tree_leaves((args, kwargs)))
    pairs = zip(gradients(ours, *args, **kwargs), gradients(exact, *wide_args, **wide_kwargs), strict=True)
    for index, (got, expected) in enumerate(pairs):
        assert torch.dist(widened(got), expected) <= bound * expected.norm(), f"input {index}"


def calls_for(name, device, dtype, **sizes):
    """The case's call and its reference, and their arguments. RoPE's table has no gradient, so it is bound."""
    args, kwargs = CASES[name].arguments(device, dtype, **sizes)
    ours, exact = CASES[name], CASES[name].exact
    if name == "rope":
        table = args.pop()
        return (lambda *a, **k: ours(*a, table, **k)), (lambda *a, **k: exact(*a, widened(table), **k)), args, kwargs
    return ours, exact, args, kwargs


def scanned(combine, x, dim=0, exclusive=False, reverse=False, segment_ids=None):
    rows, running, results = list(enumerate(x.unbind(dim)))[:: -1 if reverse else 1], None, []
    for count, (at, row) in enumerate(rows):
        if count == 0 or (segment_ids is not None and segment_ids[at] != segment_ids[rows[count - 1][0]]):
            running = combine(row * 0, 0) + (combine is torch.mul)
        results.append(running if exclusive else combine(running, row))
        running = combine(running, row)
    return torch.stack(results[:: -1 if reverse else 1], dim)


@pytest.mark.parametrize("dtype", BOUNDS, ids=str)
@pytest.mark.parametrize("name", WITH)
def test_gradients_match_float64(device, name, dtype):
    ours, exact, args, kwargs = calls_for(name, device, dtype, tokens=37)
    if name == "cumprod":  # The case's own reference writes over what autograd saves.
        exact = functools.partial(scanned, torch.mul, **ours.options)
    if name == "fused_experts" and dtype is torch.bfloat16:  # A sum that rounds across the clamp has another slope.
        args[0], args[3], kwargs["bias_gate_up"] = (
            args[0].sign(),
            (args[3] * 16).round() / 16,
            kwargs["bias_gate_up"].round() + 1 / 32,
        )
    expect_gradients(ours, exact, *args, **kwargs)


@pytest.mark.parametrize("name", WITH)
def test_a_forward_has_the_same_bits_with_gradients(device, name):
    ours, _, args, kwargs = calls_for(name, device, torch.bfloat16)
    tracked_args, tracked_kwargs = tree_map_only(torch.Tensor, leaf, (args, kwargs))
    for plain, tracked in zip(
        tree_leaves(ours(*args, **kwargs)), tree_leaves(ours(*tracked_args, **tracked_kwargs)), strict=True
    ):
        assert torch.equal(plain, tracked) and tracked.requires_grad == tracked.is_floating_point()


@pytest.mark.parametrize("name", [name for name in WITH if name not in PRODUCTS])
def test_gradients_have_the_same_bits_everywhere(device, name):
    """On the GPU and on one thread, or on the CPU with three threads and with one."""
    ours, _, args, kwargs = calls_for(name, "cpu", torch.bfloat16, tokens=700, width=200)
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        expected = gradients(ours, *args, **kwargs)
        torch.set_num_threads(3)
        torch.manual_seed(0)
        ours, _, args, kwargs = calls_for(name, device, torch.bfloat16, tokens=700, width=200)
        for got, each in zip(gradients(ours, *args, **kwargs), expected, strict=True):
            assert torch.equal(got.cpu(), each)
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize("name", WITH)
def test_gradients_are_the_same_compiled_checkpointed_and_under_autocast(device, name):
    ours, _, args, kwargs = calls_for(name, device, torch.bfloat16)
    expected = gradients(ours, *args, **kwargs)
    compiled = torch.compile(lambda *a, **k: ours(*a, **k), fullgraph=True, dynamic=True, backend="aot_eager")
    found = [
        gradients(each, *args, **kwargs)
        for each in (compiled, functools.partial(checkpoint, ours, use_reentrant=False))
    ]
    with torch.autocast(device, torch.bfloat16):
        found.append(gradients(ours, *args, **kwargs))
    for each in found:
        torch.testing.assert_close(each, expected, **({} if name in PRODUCTS else dict(rtol=0, atol=0)))


@pytest.mark.parametrize("name", WITH)
def test_opcheck_with_gradients(device, name):
    ours, _, args, kwargs = calls_for(name, device, torch.float32)
    args, kwargs = tree_map_only(torch.Tensor, leaf, (args, kwargs))
    opcheck(lambda: ours(*args, **kwargs))


@pytest.mark.parametrize("name", [name for name in WITH if name != "reduce_all"])
def test_no_tokens_give_gradients_of_zero(device, name):
    ours, _, args, kwargs = calls_for(name, device, torch.float32, tokens=0)
    assert not any(each.any() for each in gradients(ours, *args, **kwargs))


def test_the_residuals_gradient(device):
    x, residual, weight = (leaf(torch.tensor(each, device=device)) for each in ([1.0, 1.0], [2.0, 3.0], [1.0, 1.0]))
    dy, dresidual = torch.tensor([[1.0, 0.0], [1.0, 1.0]], device=device)
    torch.autograd.backward(lf.fused_add_rms_norm(x, residual, weight, 0.0), [dy, dresidual])
    assert x.grad.tolist() == residual.grad.tolist() == pytest.approx([1.1810, 0.8642], abs=5e-5)
    assert weight.grad.tolist() == pytest.approx([0.8485, 0], abs=5e-5)
    assert x.grad.data_ptr() != residual.grad.data_ptr()


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_a_norms_gradient_at_any_magnitude(device, scale):
    x, weight = torch.randn(3, 40, device=device) * scale, torch.randn(40, device=device)
    expect_gradients(lambda x, w: lf.rms_norm(x, w, 0.0), lambda x, w: F.rms_norm(x, [40], w, 0.0), x, weight)
    expect_gradients(
        lambda x, w: lf.layer_norm(x, w, None, 0.0), lambda x, w: F.layer_norm(x, [40], w, None, 0.0), x, weight
    )


def test_a_constant_rows_gradient(device):
    expect_gradients(lf.layer_norm, lambda x: F.layer_norm(x, [3072]), torch.full((2, 3072), 12345.678, device=device))


@pytest.mark.parametrize("shapes", [[(3, 1, 8)] * 3, [(8,), (3, 5, 1), (1, 5, 8)], [(), (3, 5, 8), (3, 1, 1)]], ids=str)
def test_an_ada_norms_operands_may_broadcast_in_any_way(device, shapes):
    operands = [torch.randn(each, device=device) for each in ((3, 5, 8), *shapes)]
    expect_gradients(lf.ada_layer_norm_zero, lambda x, a, b, gate: gate * (F.layer_norm(x, [8]) * a + b), *operands)


@pytest.mark.parametrize("activation", [None, "relu"])
def test_group_norm_without_weights(device, activation):
    x = torch.randn(2, 6, 5, 3, device=device)
    exact = F.relu if activation else torch.clone
    expect_gradients(lambda x: lf.group_norm(x, 3, activation=activation), lambda x: exact(F.group_norm(x, 3)), x)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_scans_with_zeros_and_segments(device, exclusive, reverse):
    x = torch.randn(4, 9, device=device)
    x[0, 0] = x[1, 4] = x[2, 2] = x[2, 3] = x[2, 7] = 0
    for ids in (None, torch.tensor([0, 0, 1, 1, 1, 2, 3, 3, 3], device=device)):
        for op, combine in ((lf.cumprod, torch.mul), (lf.cumsum, torch.add)):
            options = dict(dim=1, exclusive=exclusive, reverse=reverse, segment_ids=ids)
            expect_gradients(op, functools.partial(scanned, combine), x, **options)


def test_cumprods_gradient_where_a_partial_product_leaves_the_range(device):
    x = leaf(torch.tensor([1e30, 1, 1e-30, 1e-30, 1e30], device=device))
    lf.cumprod(x)[-1].backward()
    assert x.grad.tolist() == pytest.approx([1e-30, 1, 1e30, 1e30, 1e-30], rel=1e-5, abs=0)
    x = leaf(torch.tensor([2, 3, math.nan, 5], device=device))
    lf.cumprod(x, segment_ids=torch.tensor([0, 0, 1, 1], device=device)).sum().backward()
    assert x.grad[:2].tolist() == [4, 2]


@pytest.mark.parametrize("dim", [None, 0, 1, -1])
@pytest.mark.parametrize("op", ["sum", "mean", "max", "min", "logsumexp"])
def test_reduce_with_ties(device, op, dim):
    def exact(x, keepdim):
        return getattr(x, {"max": "amax", "min": "amin"}.get(op, op))((0, 1, 2) if dim is None else dim, keepdim)

    x = torch.randint(-3, 4, (4, 6, 5), device=device) + 40.0
    for dtype, keepdim in ((torch.float32, False), (torch.bfloat16, True)):
        expect_gradients(functools.partial(lf.reduce, op=op, dim=dim), exact, x.to(dtype), keepdim=keepdim)


def test_cross_entropy_of_a_sure_label_and_masked_classes(device):
    logits = leaf(torch.tensor([[30, 0, -math.inf, 1]], device=device))
    lf.cross_entropy(logits, torch.zeros(1, dtype=torch.int64, device=device), reduction="sum").backward()
    others = [math.exp(-30), 0, math.exp(-29)]
    assert logits.grad[0].tolist() == pytest.approx([-sum(others), *others], rel=2e-5, abs=0)


@pytest.mark.parametrize("renormalize", [False, True])
@pytest.mark.parametrize("scoring_func", ["softmax", "sigmoid"])
def test_routing_weights(device, scoring_func, renormalize):
    def exact(logits):
        best = (logits.softmax(-1) if scoring_func == "softmax" else logits.sigmoid()).topk(3).values
        return best / best.sum(-1, keepdim=True) if renormalize else best

    ours = functools.partial(lf.fused_topk, top_k=3, scoring_func=scoring_func, renormalize=renormalize)
    expect_gradients(ours, exact, torch.randn(9, 70, device=device))


def test_unpermute_of_rows_that_are_used_often_or_never(device):
    index = torch.tensor([2, 2, -1, 0, 2, 0], dtype=torch.int32, device=device)
    rows, weights = torch.randn(4, 5000, device=device), torch.randn(3, 2, device=device)

    def exact(rows, index, weights):
        return (rows[index] * (weights.flatten() * (index >= 0))[:, None]).view(3, 2, -1).sum(1)

    expect_gradients(lf.moe_unpermute, exact, rows, index, weights)


@pytest.mark.parametrize(("size", "turned"), [(64, 64), (48, 48), (32, 12)])
def test_rope_in_halves(device, size, turned):
    table, positions = lf.rope_table(50, turned, device=device), torch.randint(50, (2, 3), device=device)

    def exact(x):
        angles = torch.complex(*widened(table[positions, None]).chunk(2, -1))
        pairs = torch.complex(*x[..., :turned].chunk(2, -1)) * angles
        return torch.cat([pairs.real, pairs.imag, x[..., turned:]], -1)

    expect_gradients(lambda x: lf.rope(x, positions, table), exact, torch.randn(2, 3, 4, size, device=device))
    with pytest.raises(RuntimeError, match="lanefuse::rope has no gradient for table"):
        lf.rope(torch.ones(2, 3, 4, size, device=device), positions, leaf(table)).sum().backward()


@pytest.mark.parametrize(
    ("queries", "keys", "options"),
    [(9, 9, {}), (4, 9, {}), (9, 4, {}), (5, 7, dict(causal=False)), (9, 9, dict(window=3)), (9, 9, dict(scale=-0.5))],
)
def test_dense_attention(device, queries, keys, options, monkeypatch):
    def exact(q, k, v):
        back = torch.arange(keys - queries, keys)[:, None] - torch.arange(keys)
        seen = (back >= 0) & (back < options.get("window", keys)) | (options.get("causal") is False)
        scores = torch.einsum("bthd,bshd->bhts", q, k.repeat_interleave(2, 2)) * options.get("scale", 0.25)
        weights = scores.masked_fill(~seen, -1e300).softmax(-1) * seen
        return torch.einsum("bhts,bshd->bthd", weights, v.repeat_interleave(2, 2))

    monkeypatch.setattr("lanefuse._backward.attention._SCORES_AT_ONCE", 150)
    tensors = [torch.randn(2, *each, 16, device=device) for each in ((queries, 4), (keys, 2), (keys, 2))]
    expect_gradients(functools.partial(lf.attention, **options), exact, *tensors)


def test_what_lies_past_a_length_gets_no_gradient(device):
    q, k = torch.randn(2, 2, 6, 1, 8, device=device)
    k[0, 4:] = math.nan
    dq, dk, dv = gradients(lambda *qkv: lf.attention(*qkv, lengths=torch.tensor([4, 6], device=device)), q, k, k)
    assert all(each.isfinite().all() for each in (dq, dk, dv))
    assert not dq[0, :2].any() and not dk[0, 4:].any() and dv[0, :4].all()


@pytest.mark.parametrize("format", ["fp8_block", "int4", "mxfp4"])
def test_quantised_weights_pass_gradients_to_their_input(device, format):
    gate_up, down = (lf.quantize(torch.randn(3, *shape) * 0.1, format).to(device) for shape in ((64, 96), (96, 32)))
    single = lf.QuantizedWeight(format, gate_up.codes[0], gate_up.scales[0])
    x, logits, labels = (
        torch.randn(5, 96, device=device),
        torch.randn(5, 3, device=device),
        torch.arange(5, device=device),
    )

    def found(single, gate_up, down):
        return [
            *gradients(lambda x: lf.linear(x, single, activation="relu2"), x),
            *gradients(lambda x: lf.linear_cross_entropy(x, single, labels), x),
            *gradients(lambda x, logits: lf.fused_moe(x, logits, gate_up, down, 2), x, logits),
        ]

    torch.testing.assert_close(
        found(single, gate_up, down), found(*(each.dequantize() for each in (single, gate_up, down)))
    )


def test_linear_with_a_transposed_or_frozen_weight(device):
    x, weight = torch.randn(2, 3, 16, device=device), torch.randn(16, 8, device=device)
    expect_gradients(lambda x, w: lf.linear(x, w.T), torch.matmul, x, weight)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each.untyped_storage().nbytes()), id):
        lf.linear(leaf(x), weight.T)
    assert sorted(saved) == [4, weight.nbytes]  # As in torch, x is kept only for the weight's gradient.


def test_products_follow_autocast(device):
    x, weight, experts = (leaf(torch.randn(each, device=device)) for each in ((3, 8), (8, 8), (1, 8, 8)))
    with torch.autocast(device, torch.bfloat16):
        y = lf.linear(x, weight)
        assert torch.equal(y, lf.linear(x.bfloat16(), weight.bfloat16()))
        attended = lf.attention(*[x.view(1, 3, 1, 8)] * 3)
        out = lf.fused_moe(y, y[:, :1], experts, experts[..., :4], 1)
    assert attended.dtype == out.dtype == torch.bfloat16
    out.sum().backward()
    assert all(each.grad.dtype == torch.float32 and each.grad.any() for each in (x, weight, experts))


@pytest.mark.parametrize("dtype", BOUNDS, ids=str)
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_linear_cross_entropy_in_chunks(device, reduction, dtype, monkeypatch):
    monkeypatch.setattr("lanefuse._linear_cross_entropy._LEAST_LOGITS_AT_ONCE", 1)
    x, weight, bias = (
        torch.randn(each, device=device).mul(0.4).to(dtype) for each in ((2, 150, 16), (700, 16), (700,))
    )
    labels, options = torch.randint(700, (2, 150), device=device), dict(reduction=reduction, label_smoothing=0.1)
    labels[0, :9] = -100

    def exact(x, weight, labels, bias):
        losses = F.cross_entropy(F.linear(x, weight, bias).flatten(0, 1), labels.flatten(), **options)
        return losses.view(2, 150) if reduction == "none" else losses

    ours = functools.partial(lf.linear_cross_entropy, **options)
    expect_gradients(ours, exact, x, weight, labels, bias)
    whole = lf.cross_entropy(lf.linear(x, weight, bias, out_dtype=torch.float32), labels, **options)
    assert torch.equal(ours(x, weight, labels, bias), whole)
    if dtype is torch.bfloat16:
        compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
        torch.testing.assert_close(*(gradients(each, x, weight, labels, bias) for each in (compiled, ours)))


def test_linear_cross_entropy_passes_over_an_ignored_row_of_nan(device):
    x, weight = torch.randn(2, 8, device=device), torch.randn(5, 8, device=device)
    x[1], labels = math.nan, torch.tensor([3, -100], device=device)
    dx, dweight = gradients(lf.linear_cross_entropy, x, weight, labels)
    torch.testing.assert_close((dx[:1], dweight), gradients(lf.linear_cross_entropy, x[:1], weight, labels[:1]))
    assert not dx[1].any()


def test_gradients_in_order_count_the_tensors_that_are_absent(device):
    @lf.torch_op(f"tests::plus_{device}", lambda *_: None)
    def plus(kernel: lf.Kernel, x: torch.Tensor, w: torch.Tensor | None, b: torch.Tensor) -> torch.Tensor:
        return x + 2 * b

    plus.register_backward(lambda grad: (grad, None, 2 * grad))
    dx, db = gradients(plus, torch.ones(3, device=device), None, torch.ones(3, device=device))
    assert torch.equal(db, 2 * dx)


def test_linear_cross_entropys_mean_of_huge_losses_is_finite(device):
    x, bias = torch.zeros(3, 8, device=device), leaf(torch.tensor([0, -(2.0**127)], device=device))
    loss = lf.linear_cross_entropy(x, x[:2], torch.tensor([1, -100, 1], device=device), bias)
    assert loss.item() == 2.0**127
    assert torch.autograd.grad(loss, bias)[0].tolist() == [1, -1]


def test_linear_cross_entropy_never_holds_all_logits(cpu):
    x, weight = leaf(torch.randn(2048, 8)), leaf(torch.randn(16384, 8))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        lf.linear_cross_entropy(x, weight, torch.randint(16384, (2048,))).backward()
    assert 0 < max(each.self_cpu_memory_usage for each in profile.events()) <= 2048 * 16384 * 4 // 8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(labels=torch.tensor([0])), r"labels must have shape \[2\], but has \[1\]"),
        (dict(labels=torch.tensor([0, 5])), r"labels\[1\] must be -100 or from 0 to 4, but is 5"),
        (dict(weight=torch.ones(5, 3)), r"weight must have shape \[5, 4\], but has \[5, 3\]"),
        (dict(weight=[1.0]), "weight must be a tensor, but is of type list"),
        (dict(reduction="max"), "reduction must be .* but is 'max'"),
    ],
)
def test_linear_cross_entropy_refuses(cpu, change, message):
    with pytest.raises(ValueError, match=f"^linear_cross_entropy: .*{message}"):
        lf.linear_cross_entropy(
            **dict(x=torch.ones(2, 4), weight=torch.ones(5, 4), labels=torch.tensor([0, 1])) | change
        )


@pytest.mark.parametrize("name", WITHOUT)
def test_the_other_ops_refuse_a_backward(device, name):
    args, kwargs = tree_map_only(torch.Tensor, leaf, CASES[name].arguments(device))
    kwargs |= {key: each.detach() for key, each in kwargs.items() if key.endswith("_cache")}  # They are written.
    got = CASES[name](*args, **kwargs)
    CASES[name].check(got, args, kwargs)
    with pytest.raises(RuntimeError, match=f"lanefuse::{CASES[name].op} is an inference op and has no gradient"):
        tree_leaves(got)[0].float().sum().backward()


@pytest.mark.parametrize("op", [lf.rms_norm, lf.softmax, lambda x: lf.linear(x, x)])
def test_a_second_derivative_is_refused(device, op):
    x = leaf(torch.randn(4, 4, device=device))
    (first,) = torch.autograd.grad(op(x)[0, 0], x, create_graph=True)
    assert torch.equal(first, torch.autograd.grad(op(x)[0, 0], x)[0])
    with pytest.raises(RuntimeError, match="lanefuse::.* has no second derivative"):
        (first.square().sum() + x.sum()).backward()


def test_a_saved_tensor_that_was_overwritten_is_refused(device):
    x = leaf(torch.randn(4, 4, device=device)) * 1
    y = lf.rms_norm(x)
    with torch.no_grad():
        lf.cumsum(x, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
