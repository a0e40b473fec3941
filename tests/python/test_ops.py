"""Results and refusals, in eager calls."""

import copy
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
import torch
from cases import CASES, WITH_INPLACE, WITH_OBJECTS, WITH_OUT, as_object, calls_of, expect_close, mutating_call
from torch.utils._pytree import tree_leaves, tree_map_only

import lanefuse as lf


@pytest.mark.parametrize("name", CASES)
def test_matches_float64(device, name):
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        for tokens in (0, 1, 200):
            args, kwargs = CASES[name].arguments(device, dtype, tokens)
            got = CASES[name](*args, **kwargs)
            assert all(tensor.device.type == device for tensor in tree_leaves(got))
            CASES[name].check(got, args, kwargs)


def with_gaps(tensor):
    return torch.stack([tensor, tensor], -1)[..., 1]


@pytest.mark.parametrize("name", [name for name in CASES if name != "rope_table"])  # Its op only fills a table.
def test_strided_tensors_are_not_copied_and_only_outputs_are_allocated(device, name):
    args, kwargs = tree_map_only(torch.Tensor, with_gaps, CASES[name].arguments(device))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        got = CASES[name](*args, **kwargs)
    CASES[name].check(got, args, kwargs)
    op = f"lanefuse::{CASES[name].op}"
    inside = [event for event in profile.events() if event.cpu_parent and event.cpu_parent.name == op]
    assert [event.name for event in profile.events() if event.name.startswith("aten::") and not event.cpu_parent] == []
    called = [event.name for event in inside if event.name.startswith("aten::") and event.name != "aten::movedim"]
    assert set(called) <= {"aten::empty", "aten::empty_like", "aten::new_empty"}
    new = set(map(id, tree_leaves(got))) - set(map(id, kwargs.values()))
    assert len(new) <= len(called) <= len(new) + 1  # The one more is scratch.


@pytest.mark.parametrize("name", WITH_OUT + WITH_INPLACE)
def test_writes_in_place(device, name):
    case = CASES[name]
    for call in calls_of(name):
        args, kwargs = case.arguments(device)
        before = copy.deepcopy(args)
        got = mutating_call(name, call, args, kwargs)
        assert all(result is arg and arg._version > 0 for result, arg in zip(tree_leaves(got), args, strict=False))
        case.check(got, before, kwargs)


def test_defaults(device):
    x = torch.tensor([[1e-3, 2e-3, 3e-3, 4e-3]], device=device)
    exact = x.double().cpu()
    expect_close(lf.rms_norm(x), torch.nn.functional.rms_norm(exact, (4,), eps=1e-6))
    expect_close(lf.layer_norm(x), torch.nn.functional.layer_norm(exact, (4,)))
    expect_close(lf.fused_topk(x, 2)[0], exact.softmax(-1).topk(2).values)
    counts = lf.cumsum(torch.full((3,), 2**40, device=device))
    assert counts.tolist() == [2**40, 2**41, 3 * 2**40]


def test_permute_reads_the_number_of_local_experts_from_the_map(device):
    (hidden, ids), kwargs = CASES["moe_permute_nopad"].arguments(device)
    result = lf.moe_permute_nopad(hidden, ids.long(), 8, **kwargs)
    CASES["moe_permute_nopad"].check(result, [hidden, ids], kwargs)
    assert result._fields == ("perm_h", "true_offsets", "true_sizes", "expert_first_token_offset", "fwd_idx")


def test_boxes_may_be_a_list_and_the_image_planar(device):
    case = CASES["crop_resize_normalize"]
    for tokens in (0, 70):
        (image, boxes), _ = case.arguments(device, tokens=tokens)
        planar = image.permute(2, 0, 1).contiguous().permute(1, 2, 0)
        got = case(planar, boxes.tolist(), dtype=torch.float16)
        assert got.dtype == torch.float16
        case.check(got, [image, boxes], {})


def test_a_lazily_negated_tensor_keeps_its_sign(device):
    x = torch.ones(4, dtype=torch.complex64, device=device).mul(1j).conj().imag
    assert lf.cumsum(x).tolist() == [-1, -2, -3, -4]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: lf.rms_norm(x, x[0, :7]), "rms_norm: weight must have shape [8], but has [7]"),
        (lambda x: lf.rms_norm(x.double()), "rms_norm: x has dtype torch.float64, which lanefuse doesn't take"),
        (lambda x: lf.rms_norm(x.int()), "rms_norm: x must have dtype f32 or f16 or bf16, but has i32"),
        (lambda x: lf.rms_norm(x, 1e-6), "rms_norm: weight must be a tensor, but is of type float"),
        (lambda x: lf.rms_norm(x, eps="small"), "rms_norm: eps must be a number, but is 'small'"),
        (lambda x: lf.rms_norm(x, eps=-1), "rms_norm: eps must be 0 or more, but is -1"),
        (lambda x: lf.rms_norm(x, x[0].to_sparse()), "rms_norm: weight must be a dense tensor"),
        (lambda x: lf.rms_norm(x.view(4, *[1] * 7, 8)), "rms_norm: x may have at most 8 dimensions, but has 9"),
        (lambda x: lf.layer_norm(x[1:], out=x[:3]), "they must be apart or exactly the same"),
        (lambda x: lf.fused_add_rms_norm(x, None, x[0]), "fused_add_rms_norm: residual must be a tensor"),
        (lambda x: lf.silu_and_mul(x[0, 0]), "silu_and_mul: x must have shape [..., 2 * N], but has []"),
        (lambda x: lf.gelu_and_mul(x, "fast"), "approximate must be 'none' or 'tanh', but is 'fast'"),
        (lambda x: lf.cumsum(x, 2), "cumsum: dim 2 is out of range"),
        (lambda x: lf.cumsum(x, reverse=1), "cumsum: reverse must be True or False, but is 1"),
        (lambda x: lf.fused_topk(x, -1), "fused_topk: top_k must be from 1 to 32, but is -1"),
        (lambda x: lf.fused_topk(x, 2**40), "top_k must be an integer of 32 bits, but is 1099511627776"),
        (lambda x: lf.fused_topk(x[0, 0], 1), "logits must have shape [tokens, experts], but has []"),
        (lambda x: lf.moe_permute_nopad(x, x.int(), -3), "num_experts must be 1 or more, but is -3"),
        (lambda x: lf.moe_grouped_gemm(x, x[0], x, x), "weights must have shape [experts, n, 8], but has [8]"),
        (lambda x: lf.fused_moe(x, x, x[None], x[None], 1), "fused_moe: w_down must have shape [1, 8, 8]"),
        (lambda x: lf.crop_resize_normalize(x, [[0.5, 0, 1, 1]], (2, 2)), "boxes must have dtype i32 or i64"),
        (lambda x: lf.crop_resize_normalize(x, [[0, 0, 1, 1]], (2,)), "size must be a height and a width"),
        (lambda x: lf.crop_resize_normalize(x, [[0, 0, 1, 1]], (2, 2), (1,)), "mean must be 3 numbers, but is (1,)"),
        (lambda x: lf.rms_norm([1.0, 2.0]), "rms_norm: x must be a tensor, but is of type list"),
        (lambda x: lf.RMSNormFwdOp()(None), "rms_norm: x must be a tensor, but is of type NoneType"),
        (lambda x: lf.fused_topk(x, 2.0), "fused_topk: top_k must be an integer, but is of type float"),
        (lambda x: lf.moe_permute_nopad(x, x.int(), 2, expert_map=[0, 1]), "expert_map must be a tensor"),
        (lambda x: lf.RMSNormFwdOp(dtype=torch.float64), "RMSNormFwdOp: dtype must be a torch dtype that lanefuse"),
        (lambda x: lf.FusedTopKOp(2, scoring_func="max"), "FusedTopKOp: scoring_func must be 'softmax' or 'sigmoid'"),
    ],
)
def test_refuses_wrong_calls(device, call, message):
    x = torch.ones(4, 8, device=device)
    with pytest.raises(ValueError, match=re.escape(message)):
        call(x)
    assert (x == 1).all()


def test_refuses_tensors_on_two_devices(gpu):
    with pytest.raises(ValueError, match="rms_norm: weight is on cpu, but the stream is on cuda:0"):
        lf.rms_norm(torch.ones(8, device=gpu), torch.ones(8))
    image = torch.ones(4, 4, 3, dtype=torch.uint8, device=gpu)
    with pytest.raises(ValueError, match="boxes must be on the CPU, but is on cuda:0"):
        lf.crop_resize_normalize(image, torch.tensor([[0, 0, 1, 1]], device=gpu), (2, 2))


@pytest.mark.parametrize("name", WITH_OBJECTS)
def test_objects_infer_each_call_and_hold_to_commitments(device, name):
    case = CASES[name]
    op, call = as_object(case)
    for tokens in (5, 70, 5):
        args, kwargs = case.arguments(device, tokens=tokens)
        case.check(call(*args, **kwargs), args, kwargs)
    assert op.plan_count() == 2
    with pytest.raises(ValueError, match=f"{case.op_object.__name__}: dtype is committed to f16, but is"):
        as_object(case, dtype=torch.float16)[1](*args, **kwargs)


def test_an_object_that_was_pickled_by_0_1_0_opens(device):
    pickled = (
        b"ccopy_reg\n_reconstructor\n(clanefuse._objects\nRMSNormFwdOp\nc__builtin__\nobject\nNtR"
        b"(dVM\nNsVN\nI8\nsVdtype\nNsVeps\nF3.0\nsVweight_offset\nF0.0\nsV_recipe\n"
        b'V["RMSNormFwdOp", {"M": null, "N": 8, "dtype": null, "eps": 3.0, "weight_offset": 0.0}]\nsb.'
    )
    op = pickle.loads(pickled)
    assert op == lf.RMSNormFwdOp(N=8, eps=3.0)
    assert (op(torch.ones(8, device=device)) == 0.5).all()


def test_objects_can_be_copied_subclassed_and_shared(device):
    class Own(lf.RMSNormFwdOp):
        def forward(self, x):
            return super().forward(x.abs())

    op = lf.RMSNormFwdOp(N=numpy.int64(8), dtype=torch.bfloat16, eps=numpy.float32(3))
    x = torch.ones(8, dtype=torch.bfloat16, device=device)
    for same in (copy.deepcopy(op), pickle.loads(pickle.dumps(op)), Own(N=8, eps=3.0)):
        with ThreadPoolExecutor(4) as pool:
            assert all((result == 0.5).all() for result in pool.map(same.forward, [x] * 16))
        with pytest.raises(ValueError, match="N is committed to 8, but is 4"):
            same(x[:4])
    assert (Own(eps=3.0)(-x) == 0.5).all()
