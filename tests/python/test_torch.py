"""The ops as PyTorch's own machinery sees them."""

import copy

import pytest
import torch
from cases import CASES, WITH_INPLACE, WITH_OBJECTS, WITH_OUT, as_object, mutating_call
from dispatched import opcheck
from torch.utils._pytree import tree_leaves

import lanefuse as lf


@pytest.mark.parametrize("name", CASES)
def test_opcheck(device, name):
    args, kwargs = CASES[name].arguments(device)
    assert opcheck(lambda: CASES[name](*args, **kwargs)).name() == f"lanefuse::{CASES[name].op}"


@pytest.mark.parametrize("name", WITH_OUT + WITH_INPLACE)
def test_opcheck_of_mutating_schemas(device, name):
    args, kwargs = CASES[name].arguments(device)
    extra = {"out": torch.zeros_like(args[0])} if name in WITH_OUT else {"inplace": True}
    assert opcheck(lambda: CASES[name](*args, **kwargs, **extra))._schema.is_mutable


@pytest.mark.parametrize("name", CASES)
def test_compiles_whole_for_any_token_count(device, name):
    case = CASES[name]
    compiled = torch.compile(lambda *args, **kwargs: case(*args, **kwargs), fullgraph=True, dynamic=True)
    for tokens, stance in ((7, "default"), (90, "fail_on_recompile")):
        args, kwargs = case.arguments(device, tokens=tokens)
        with torch.compiler.set_stance(stance):
            case.check(compiled(*args, **kwargs), args, kwargs)


@pytest.mark.parametrize("name", WITH_OUT + WITH_INPLACE)
def test_compiles_writes_in_place(device, name):
    args, kwargs = CASES[name].arguments(device)
    before = copy.deepcopy(args)
    got = torch.compile(mutating_call, fullgraph=True, dynamic=True)(name, CASES[name], args, kwargs)
    CASES[name].check(got, before, kwargs)
    CASES[name].check(args[: len(tree_leaves(got))], before, kwargs)


@pytest.mark.parametrize("name", WITH_OBJECTS)
def test_compiled_objects_keep_their_commitments(device, name):
    case = CASES[name]
    args, kwargs = case.arguments(device, torch.float32)
    compiled = torch.compile(as_object(case, dtype=torch.float32)[1], fullgraph=True, dynamic=True, backend="aot_eager")
    case.check(compiled(*args, **kwargs), args, kwargs)
    with pytest.raises(ValueError, match="dtype is committed to f32, but is f16"):
        compiled(args[0].half(), *args[1:], **kwargs)


def test_meta_tensors_give_shapes():
    weights, ids = lf.fused_topk(torch.empty(5, 64, device="meta"), 8)
    assert (weights.shape, ids.dtype, ids.is_meta) == ((5, 8), torch.int32, True)


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize("way", ["out", "inplace"])
def test_backward_fails_through_a_write(device, way, compiles):
    def model(x, weight):
        if way == "inplace":
            return lf.fused_add_rms_norm(x * 1, x * 0, weight, inplace=True)[0]
        return lf.rms_norm(x, weight, out=torch.zeros_like(x))

    run = torch.compile(model, fullgraph=True, backend="aot_eager") if compiles else model
    x = torch.randn(3, 8, device=device)
    for inputs in ((x, torch.ones(8, device=device, requires_grad=True)), (x.clone().requires_grad_(), x[0] * 0 + 1)):
        got = run(*inputs)
        assert torch.equal(got, lf.rms_norm(x))
        with pytest.raises(RuntimeError, match="is an inference op and has no gradient"):
            got.sum().backward()


@pytest.mark.parametrize("compiles", [False, True])
def test_backward_fails_through_the_result_of_an_op_that_also_writes(device, compiles):
    case = CASES["rope_and_cache"]
    args, kwargs = case.arguments(device)
    run = torch.compile(case, fullgraph=True, backend="aot_eager") if compiles else case
    q, _, _ = run(args[0].requires_grad_(), *args[1:], **kwargs)
    with pytest.raises(RuntimeError, match="lanefuse::rope_and_cache is an inference op and has no gradient"):
        (q.sum() + args[0].sum()).backward()


def test_backward_fails_through_an_exported_write(device, tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            y = x * 1
            return lf.rms_norm(y, out=y)

    x = torch.randn(3, 8, device=device)
    torch.export.save(torch.export.export(Model(), (x,)), tmp_path / "model.pt2")
    got = torch.export.load(tmp_path / "model.pt2").module()(x.clone().requires_grad_())
    assert torch.equal(got, lf.rms_norm(x))
    with pytest.raises(RuntimeError, match="is an inference op and has no gradient"):
        got.sum().backward()


def test_slices_are_written_in_place_with_a_parameter(device):
    weight, both = torch.nn.Parameter(torch.ones(4, device=device)), torch.randn(2, 8, device=device)
    with pytest.raises(ValueError, match="out must have shape"):
        lf.rms_norm(both[:, :4], weight, out=both)
    assert not both.requires_grad
    with pytest.raises(RuntimeError, match="can't write over a leaf tensor that requires grad"):
        lf.cumsum(weight, out=weight)
    assert (weight == 1).all()
    expected = torch.cat(lf.fused_add_rms_norm(both[:, :4], both[:, 4:], weight), 1)
    lf.fused_add_rms_norm(both[:, :4], both[:, 4:], weight, inplace=True)
    assert torch.equal(both, expected)
    with pytest.raises(RuntimeError, match="is an inference op and has no gradient"):
        both.sum().backward()


def test_forward_mode_is_refused(device):
    x = torch.ones(8, device=device)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(RuntimeError, match="can't run under forward-mode AD"):
        lf.rms_norm(torch.autograd.forward_ad.make_dual(x, x))
    with pytest.raises(RuntimeError, match="can't run under forward-mode AD"):
        torch.func.jvp(lf.softmax, (x,), (x,))


def test_a_weight_left_on_meta_is_refused(device):
    with pytest.raises(ValueError, match="rms_norm: weight is on meta, but other tensors are not"):
        lf.rms_norm(torch.ones(8, device=device), torch.nn.Parameter(torch.ones(8, device="meta")))


def test_autograd_notices_that_a_saved_tensor_was_overwritten(device):
    x = torch.ones(8, device=device)
    loss = (x * torch.ones(8, device=device, requires_grad=True)).sum()
    lf.cumsum(x, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("name", CASES)
def test_replays_in_a_cuda_graph(gpu, name):
    case = CASES[name]
    static, fresh = case.arguments(gpu, tokens=300), case.arguments(gpu, tokens=300)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = case(*static[0], **static[1])
    for old, new in zip(tree_leaves(static), tree_leaves(fresh), strict=True):
        old.copy_(new)
    graph.replay()
    case.check(got, *fresh)


def test_runs_on_the_current_stream(gpu):
    x = torch.zeros(1 << 16, device=gpu)
    lf.cumsum(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x.fill_(1)
        assert lf.cumsum(x)[-1].item() == 1 << 16


def test_scratch_comes_from_torchs_allocator_and_goes_back(gpu):
    args, kwargs = CASES["fused_moe"].arguments(gpu, tokens=1000)
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    out = CASES["fused_moe"](*args, **kwargs)
    rows = 1000 * 3 * (48 + 24) * 2
    assert rows <= torch.cuda.max_memory_allocated() - before - out.nbytes < rows + 3000 * 16 + 4096
    assert torch.cuda.memory_allocated() - before < out.nbytes + 512
