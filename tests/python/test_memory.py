"""Tensors at any byte address, and tensors whose memory is missing."""

import copy
import json
import struct

import pytest
import torch
from cases import CASES, WITH_INPLACE, WITH_OUT, calls_of, mutating_call
from models import MOE, distance, prompt_on, random_model
from safetensors.torch import load_file
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

import lanefuse as lf


def misaligned(tensor, shift=1):
    """The same values, `shift` bytes past an aligned address. torch's own GPU kernels can't read them."""
    raw = tensor.detach().contiguous().view(-1).view(torch.uint8)
    memory = torch.cat([raw.new_zeros(shift), raw])
    return tensor.new_empty(0).set_(memory.untyped_storage()[shift:], 0, tensor.shape)


def readable(tensor):
    return tensor.unsqueeze(-1).view(torch.uint8).clone().view(tensor.dtype).squeeze(-1)


def are_equal(a, b):
    return all(torch.equal(x.float(), y.float()) for x, y in zip(tree_leaves(a), tree_leaves(b), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_inputs_may_be_at_any_address(device, name):
    case = CASES[name]
    for dtype, shift in ((torch.bfloat16, 1), (torch.float32, 2), (torch.float32, 3)):
        args, kwargs = case.arguments(device, dtype)
        odd_args, odd_kwargs = tree_map_only(Tensor, lambda each, by=shift: misaligned(each, by), (args, kwargs))
        assert any(each.data_ptr() % each.element_size() for each in odd_args)
        for call in calls_of(name):
            assert are_equal(tree_map_only(Tensor, readable, call(*odd_args, **odd_kwargs)), case(*args, **kwargs))


@pytest.mark.parametrize("name", WITH_OUT + WITH_INPLACE)
def test_outputs_may_be_at_any_address(device, name):
    case = CASES[name]
    for call in calls_of(name):
        args, kwargs = case.arguments(device)
        got = tree_leaves(mutating_call(name, call, list(map(misaligned, args)), kwargs))
        assert all(each.data_ptr() % 2 and each._version > 0 for each in got)
        assert are_equal(list(map(readable, got)), case(*args, **kwargs))


def test_misaligned_views_keep_their_neighbours_and_their_overlaps(device):
    values = torch.randn(4, 16, device=device)
    both = misaligned(values)
    lf.cumsum(both[:, :8], out=both[:, 8:])
    expected = torch.cat([values[:, :8], lf.cumsum(values[:, :8])], 1)
    assert torch.equal(readable(both), expected)
    with pytest.raises(ValueError, match="they must be apart or exactly the same"):
        lf.layer_norm(both[1:], out=both[:3])
    with pytest.raises(ValueError, match="overlaps"):
        lf.fused_add_rms_norm(both, both, values[0], inplace=True)
    assert torch.equal(readable(both), expected)


@lf.torch_op("lanefuse_tests::softmax_each", lf._core.softmax, mutates=["out"])
def softmax_each(kernel: lf.Kernel, rows: list[Tensor], out: Tensor) -> None:
    for row, target in zip(rows, out, strict=True):
        kernel(row, target)


def test_a_users_op_takes_any_address_in_a_list_too(device):
    x = torch.randn(2, 8, device=device)
    for out in (torch.zeros_like(x), misaligned(torch.zeros_like(x))):
        softmax_each([x[0], misaligned(x[1])], out)
        assert torch.equal(readable(out), lf.softmax(x))


def test_weights_mapped_from_a_file_with_an_odd_header(cpu, tmp_path):
    weight, x = torch.randn(8), torch.randn(3, 8)
    header = json.dumps({"weight": {"dtype": "F32", "shape": [8], "data_offsets": [0, 32]}}).ljust(101).encode()
    (tmp_path / "weights").write_bytes(struct.pack("<Q", len(header)) + header + weight.numpy().tobytes())
    mapped = load_file(tmp_path / "weights")["weight"]
    assert mapped.data_ptr() % 4
    compiled = torch.compile(lf.rms_norm, fullgraph=True, backend="aot_eager")
    assert are_equal([lf.rms_norm(x, mapped), compiled(x, mapped)], [lf.rms_norm(x, weight)] * 2)


@pytest.mark.parametrize("patches_first", [False, True])
def test_a_patched_model_aligns_its_weights_once(device, no_grad, patches_first):
    model, prompt = random_model("qwen3_moe", MOE, device), prompt_on(device)
    expected = model(prompt).logits
    names = [name for name, _ in model.named_parameters() if "norm" in name or "experts" in name]
    if patches_first:
        lf.patch(model, strict=True)
    model.load_state_dict({name: misaligned(model.get_parameter(name)) for name in names}, strict=False, assign=True)
    parameters = [model.get_parameter(name) for name in names]
    assert all(each.data_ptr() % 4 for each in parameters)
    if not patches_first:
        lf.patch(model, strict=True)
    with torch.inference_mode():
        assert distance(model(prompt).logits, expected) < 2e-5
    assert all(model.get_parameter(name) is each for name, each in zip(names, parameters, strict=True))
    assert not any(each.data_ptr() % 4 or each.is_inference() for each in parameters)


def test_a_tensor_that_is_only_known_to_be_zero(device):
    zeros = torch._efficientzerotensor(4, 8, device=device)
    for x in (zeros, zeros[1:]):
        assert torch.equal(lf.cumsum(x), torch.zeros(x.shape, device=device))
    assert torch.equal(lf.rms_norm(torch.ones(8, device=device), zeros[1]), torch.zeros(8, device=device))
    with pytest.raises(RuntimeError, match="immutable"):
        lf.cumsum(torch.ones(3, 8, device=device), out=zeros[1:])


@pytest.mark.parametrize("name", CASES)
def test_freed_or_shrunk_storage_is_refused_by_name(device, name):
    case = CASES[name]
    whole = case.arguments(device)
    for place in range(len(tree_leaves(whole))):
        for bytes_left in (lambda size: 0, lambda size: size - 1):
            args, kwargs = copy.deepcopy(whole)
            storage = tree_leaves((args, kwargs))[place].untyped_storage()
            storage.resize_(bytes_left(storage.nbytes()))
            with pytest.raises(ValueError, match=rf"^{case.op}: \w+ of shape .* bytes of storage, but has \d+"):
                case(*args, **kwargs)


def test_a_freed_output_is_refused(device):
    memory = torch.empty(4, 8, device=device)
    out = memory[1:]
    memory.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match=r"out of shape \[3, 8\] needs 128 bytes of storage, but has 0"):
        lf.RMSNormFwdOp()(torch.ones(3, 8, device=device), out=out)
