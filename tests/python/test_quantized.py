import copy
import math

import pytest
import torch
import torch.nn.functional as F
import transformers
from cases import matching_of
from safetensors.torch import load_file, save_file
from torch import nn
from transformers.integrations import finegrained_fp8, mxfp4

import lanefuse as lf

FORMATS = ["fp8_block", "fp8_row", "int4", "mxfp4"]
BOUNDS = {torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1.5e-2}
E4M3 = torch.float8_e4m3fn
QUANTIZER = type("Quantizer", (), {"quantization_config": transformers.FineGrainedFP8Config()})


def error(got, exact):
    return float(((got.double().cpu() - exact).norm(dim=-1) / exact.norm(dim=-1)).max())


def expect_weights(weight, exact, device):
    weight = weight.to(device)
    assert weight.shape == exact.shape
    assert torch.equal(weight.dequantize().cpu(), exact.float())
    for dtype, bound in BOUNDS.items():
        x = torch.randn(5, exact.shape[-1]).to(dtype)
        assert error(lf.linear(x.to(device), weight), x.double() @ exact.double().T) <= bound


def block_fp8(weight):
    """By transformers' own conversion."""
    parts = finegrained_fp8.Fp8Quantize(QUANTIZER).convert({"layer.weight": [weight]})
    return parts["layer.weight"], parts["layer.weight_scale_inv"]


def test_transformers_block_fp8(device):
    codes, scales = block_fp8(torch.randn(256, 384) * 0.02)
    exact = finegrained_fp8.Fp8Dequantize(QUANTIZER)._dequantize_one(codes, scales, torch.float32)
    expect_weights(lf.QuantizedWeight("fp8_block", codes, scales), exact, device)


def test_gpt_oss_blocks_as_transformers_reads_them(device):
    blocks = torch.randint(256, (3, 40, 5, 16), dtype=torch.uint8)
    scales = torch.randint(118, 124, (3, 40, 5), dtype=torch.uint8)
    exact = mxfp4.convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).mT.cpu()
    assert torch.equal(lf.QuantizedWeight("mxfp4", blocks, scales).to(device).dequantize().cpu(), exact)
    expect_weights(lf.QuantizedWeight("mxfp4", blocks[1], scales[1].view(torch.float8_e8m0fnu)), exact[1], device)


def compressed(weight, format, **arguments):
    """The tensors that compressed-tensors saves for a layer, and the weights that it reads from them."""
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
    from compressed_tensors.quantization.utils import calculate_qparams

    args = QuantizationArgs(**arguments)
    groups = weight.unflatten(-1, (-1, args.group_size or weight.shape[-1]))
    scales, zeros = calculate_qparams(groups.amin(-1), groups.amax(-1), args)
    scheme = QuantizationScheme(targets=["Linear"], weights=args)
    compressor = BaseCompressor.get_value_from_registry(format)
    saved = compressor.compress({"weight": weight, "weight_scale": scales, "weight_zero_point": zeros}, scheme)
    widened = saved | {"weight_scale": saved["weight_scale"].float()}
    return saved, zeros, compressor.decompress(widened, scheme)["weight"]


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("group", [32, 128])
def test_compressed_tensors_int4(device, group, symmetric):
    pytest.importorskip("compressed_tensors")
    weight = (torch.randn(48, 256) * 0.02).bfloat16()
    saved, zeros, exact = compressed(weight, "pack-quantized", num_bits=4, group_size=group, symmetric=symmetric)
    zeros = None if symmetric else (zeros + 8).to(torch.uint8)
    expect_weights(lf.QuantizedWeight("int4", saved["weight_packed"], saved["weight_scale"], zeros), exact, device)


def test_compressed_tensors_fp8(device):
    pytest.importorskip("compressed_tensors")
    weight = (torch.randn(48, 200) * 0.02).bfloat16()
    saved, _, exact = compressed(weight, "float-quantized", num_bits=8, type="float", strategy="channel")
    expect_weights(lf.QuantizedWeight("fp8_row", saved["weight"], saved["weight_scale"]), exact, device)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("dtype", BOUNDS)
def test_quantize_rounds_to_the_nearest_weight(device, format, dtype):
    weight = (torch.randn(2, 2, 130, 192) * torch.logspace(-3, 1, 130)[:, None]).to(dtype)
    weight[0, 0, 0] = 0
    packed = lf.quantize(weight.to(device), format, group=64 if format == "int4" else 32).to("cpu")
    if format == "mxfp4":
        sizes, scales = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6]), 2.0 ** (packed.scales.float() - 127)
        levels = torch.cat([sizes, -sizes])
    elif format == "int4":
        levels, scales = torch.arange(-8.0, 8), packed.scales.float()
    else:
        levels, scales = torch.arange(256).byte().view(E4M3).float().nan_to_num(0), packed.scales
    height, width = {"fp8_block": (128, 128), "fp8_row": (1, 192), "int4": (1, 64), "mxfp4": (1, 32)}[format]
    scales = scales.repeat_interleave(height, -2).repeat_interleave(width, -1)[..., :130, :192]
    least = (weight.float()[..., None] - scales[..., None] * levels).abs().amin(-1)
    assert ((packed.dequantize() - weight).abs() <= least + 1e-6 * weight.float().abs()).all()
    assert (weight.abs() <= scales * (7.5 if format == "int4" else levels.max()) * (1 + 1e-6)).all()
    assert error(packed.dequantize().flatten(), weight.double().flatten()) < (0.03 if "fp8" in format else 0.13)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("size", "of_rows"), [(1e5, 1e-3), (1e-6, 1e2), (1e-9, 5e3)])
def test_weights_out_of_float16s_range_serve_its_rows_and_their_gradients(device, format, size, of_rows):
    weight = torch.randn(128, 256) * size
    weight[:, 128:] = 0  # The scales of such blocks must not push the others out of range.
    weight = lf.quantize(weight, format)
    exact, weight = weight.dequantize(torch.float64), weight.to(device)
    stacked = lf.QuantizedWeight(format, weight.codes[None], weight.scales[None])
    group = [torch.tensor([each], dtype=torch.int32, device=device) for each in (5, 0)]
    rows, grad = ((torch.randn(5, width) * of_rows).half() for width in (256, 128))
    sums = rows.double() @ exact.T
    for call, expected, passes in (
        (lambda x: lf.linear(x, weight), sums, 1),
        (lambda x: lf.linear(x, weight, activation="relu"), sums.relu(), sums > 0),
        (lambda x: lf.moe_grouped_gemm(x, stacked, *group), sums, 1),
    ):
        x = rows.to(device).clone().requires_grad_()
        with lf.matching("hopper"):
            got = call(x)
            got.backward(grad.to(device))
        assert error(got.detach(), expected) <= BOUNDS[torch.float16]
        assert error(x.grad, (grad.double() * passes) @ exact) <= BOUNDS[torch.float16]


def test_a_loss_through_weights_out_of_float16s_range(device):
    weight = lf.quantize(torch.randn(256, 128) * 1e5, "fp8_block")
    rows, labels = (torch.randn(64, 128) * 1e-6).half(), torch.randint(256, (64,))
    x, twin = rows.to(device).clone().requires_grad_(), rows.double().requires_grad_()
    with lf.matching("hopper"):
        lf.linear_cross_entropy(x, weight.to(device), labels.to(device)).backward()
    F.cross_entropy(twin @ weight.dequantize(torch.float64).T, labels).backward()
    assert error(x.grad, twin.grad) <= BOUNDS[torch.float16]


@pytest.mark.parametrize("format", FORMATS)
def test_experts_take_it_eagerly_compiled_and_through_objects(device, format):
    gate_up, down = (lf.quantize(torch.randn(4, *shape) * 0.1, format).to(device) for shape in ((128, 96), (96, 64)))
    hidden, logits = torch.randn(9, 96, device=device), torch.randn(9, 4, device=device)
    got = lf.fused_moe(hidden, logits, gate_up, down, 2)
    assert error(got, lf.fused_moe(hidden, logits, gate_up.dequantize(), down.dequantize(), 2).double().cpu()) <= 2e-5
    assert torch.equal(lf.FusedMoeFwdOp(2)(hidden, logits, gate_up, down), got)
    compiled = torch.compile(lambda x: lf.fused_moe(x, logits, gate_up, down, 2), fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(hidden), got)
    sizes, offsets = (torch.tensor(each, dtype=torch.int32, device=device) for each in ([0, 9, 0, 0], [0] * 4))
    second = lf.QuantizedWeight(format, gate_up.codes[1], gate_up.scales[1])
    assert torch.equal(lf.moe_grouped_gemm(hidden, gate_up, sizes, offsets), lf.linear(hidden, second))


@pytest.mark.parametrize("quantize_input", [False, True])
def test_linear_with_out_compiles_and_passes_opcheck(device, quantize_input):
    weight, x = lf.quantize(torch.randn(40, 144), "fp8_block").to(device), torch.randn(3, 144, device=device).bfloat16()
    expected, out = lf.linear(x, weight, quantize_input=quantize_input), x.new_empty(3, 40)
    call = torch.compile(lf.linear, fullgraph=True, backend="aot_eager")
    assert torch.equal(call(x, weight, quantize_input=quantize_input, out=out), expected)
    arguments = (x, weight.codes, None, None, False, None, None, quantize_input, weight.format, weight.scales)
    torch.library.opcheck(torch.ops.lanefuse.linear, arguments, test_utils=["test_faketensor"])
    torch.library.opcheck(
        torch.ops.lanefuse.dequantize,
        (weight.codes, weight.scales, weight.format, None, x.dtype),
        test_utils=["test_faketensor"],
    )


@pytest.mark.parametrize("format", FORMATS)
def test_a_matching_cpu_gives_the_gpus_bits(gpu, format):
    weight, x = lf.quantize(torch.randn(300, 1024).bfloat16(), format), torch.randn(70, 1024).bfloat16()
    for quantize_input in {False, "fp8" in format}:
        with matching_of(gpu):
            expected = lf.linear(x, weight, out_dtype=torch.float32, quantize_input=quantize_input)
        got = lf.linear(x.cuda(), weight.to(gpu), out_dtype=torch.float32, quantize_input=quantize_input)
        assert torch.equal(got.cpu(), expected)


def test_no_weight_is_expanded(gpu):
    weight, x = lf.quantize(torch.randn(4096, 4096, device=gpu), "int4"), torch.randn(64, 4096, device=gpu).bfloat16()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    out = lf.linear(x, weight)
    assert torch.cuda.max_memory_allocated() - before == out.nbytes


@pytest.mark.parametrize("format", FORMATS)
def test_parts_at_any_byte_and_transposed_codes(cpu, format, tmp_path):
    weight, x = lf.quantize(torch.randn(24, 64), format), torch.randn(2, 64).bfloat16()

    def shifted(part):
        memory = bytearray(b"\0" + bytes(part.view(torch.uint8).flatten().tolist()))
        return torch.frombuffer(memory, dtype=part.dtype, offset=1).view(part.shape)

    save_file({"codes": weight.codes, "scales": weight.scales}, tmp_path / "w.safetensors", {"odd": "x"})
    saved = load_file(tmp_path / "w.safetensors")
    layouts = [
        (saved["codes"], saved["scales"]),
        map(shifted, (weight.codes, weight.scales)),
        (weight.codes.T.contiguous().T, weight.scales),
    ]
    for parts in layouts:
        other = lf.QuantizedWeight(format, *parts)
        for option in {False, "fp8" in format}:
            assert torch.equal(lf.linear(x, other, quantize_input=option), lf.linear(x, weight, quantize_input=option))
    assert torch.equal(copy.deepcopy(weight).dequantize(), weight.dequantize())
    assert lf.linear(x.to("meta"), weight.to("meta")).shape == (2, 24)


CODES, SCALES = torch.zeros(8, 24, dtype=torch.int32), torch.ones(8, 6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lf.QuantizedWeight("nf4", CODES, SCALES), "format must be 'fp8_block' or .* but is 'nf4'"),
        (lambda: lf.QuantizedWeight("int4", CODES.byte(), SCALES), "codes must have dtype i32, but has u8"),
        (lambda: lf.QuantizedWeight("int4", CODES.tolist(), SCALES), "codes must be a tensor, but is of type list"),
        (lambda: lf.QuantizedWeight("int4", CODES[0], SCALES[0]), r"2 or 3 dimensions, but has shape \[24\]"),
        (lambda: lf.QuantizedWeight("int4", CODES, SCALES.double()), "scales must .* but is torch.float64"),
        (lambda: lf.QuantizedWeight("int4", CODES, SCALES[:7]), r"scales must have shape \[8, 6\], but has \[7, 6\]"),
        (lambda: lf.QuantizedWeight("int4", CODES, SCALES[:, :2]), r"192 codes into groups .* shape \[8, 2\]"),
        (lambda: lf.QuantizedWeight("int4", CODES, SCALES.to("meta")), "scales must be on cpu"),
        (lambda: lf.QuantizedWeight("int4", CODES, SCALES, SCALES), "zeros must have dtype u8, but has f32"),
        (lambda: lf.QuantizedWeight("int4", CODES, SCALES, SCALES.byte() * 16), "from 0 to 15, but has 16"),
        (lambda: lf.QuantizedWeight("int4", CODES.view(2, 2, 2, 24), SCALES.view(4, 1, 2, 6)), r"shape \[2, 2, 2, 6\]"),
        (lambda: lf.quantize(torch.ones(8, 96), "int4", 64), "multiple of the group 64, but is 96"),
        (lambda: lf.quantize(torch.ones(8, 96), "int4", 48), "group must be 32 or 64 or 128 for int4, but is 48"),
        (lambda: lf.quantize(torch.ones(8, 96), "q4"), "format must be .* but is 'q4'"),
        (lambda: lf.quantize(torch.full((8, 96), math.inf), "mxfp4"), "must be finite, but has inf"),
        (lambda: lf.linear(torch.ones(1, 24), lf.QuantizedWeight("int4", CODES, SCALES)), r"but has \[8, 192\]"),
        (lambda: lf.linear(torch.ones(1, 6), SCALES, quantize_input=True), "but it has elements of f32"),
    ],
)
def test_refusals(cpu, call, message):
    with pytest.raises(ValueError, match=message):
        call()


def filled(module, *names):
    """Gives the module weights in fp8, and returns what they stand for."""
    weights = []
    for name in names:
        codes, scales = block_fp8(torch.randn(getattr(module, name).shape) * 0.05)
        setattr(module, name, nn.Parameter(codes, requires_grad=False))
        setattr(module, f"{name}_scale_inv", nn.Parameter(scales, requires_grad=False))
        weights.append(lf.QuantizedWeight("fp8_block", codes, scales))
    return weights


def test_patch_takes_fp8_linears(device, no_grad):
    layer = finegrained_fp8.FP8Linear(256, 128, (128, 128), has_bias=True)
    (weight,) = filled(layer, "weight")
    layer.bias.normal_()
    x = torch.randn(2, 3, 256).bfloat16()
    exact = F.linear(x.double(), weight.dequantize(torch.float64), layer.bias.double())
    model = nn.Sequential(layer.to(device), finegrained_fp8.FP8Linear(128, 128, (128, 128), "static").to(device))
    report = lf.patch(model, strict=True)
    assert report.swapped == {"0": "FP8Linear"}
    assert report.skipped == {"1": "FP8Linear has the activation scheme 'static'"}
    got = layer(x.to(device))
    assert error(got, exact) < 0.04  # As in transformers, the input is rounded to e4m3 too.
    assert torch.equal(got, lf.linear(x.to(device), weight.to(device), layer.bias.bfloat16(), quantize_input=True))


@pytest.mark.parametrize("name", ["FP8Linear.forward", "fp8_linear"])
def test_a_patched_fp8_layer_follows_a_function_that_is_replaced(device, no_grad, monkeypatch, name):
    layer, x = finegrained_fp8.FP8Linear(128, 128, (128, 128)), torch.randn(3, 128, device=device).bfloat16()
    filled(layer, "weight")
    assert lf.patch(layer.to(device)).swapped
    assert not torch.equal(layer(x), -x)
    if not hasattr(finegrained_fp8, name.partition(".")[0]):
        pytest.skip(f"this transformers has no {name}")
    monkeypatch.setattr(f"{finegrained_fp8.__name__}.{name}", lambda *_, **__: -x)
    assert torch.equal(layer(x), -x)


def test_fp8_scales_may_be_powers_of_two(device, no_grad):
    layer = finegrained_fp8.FP8Linear(256, 128, (128, 128))
    filled(layer, "weight")
    scales = torch.tensor([[0.25, 2.0**-20]])
    layer.weight_scale_inv = nn.Parameter(scales.to(torch.float8_e8m0fnu), requires_grad=False)
    lf.patch(layer.to(device), strict=True)
    x = torch.randn(3, 256, device=device).bfloat16()
    for each in (scales.to(device), layer.weight_scale_inv):
        assert torch.equal(
            layer(x), lf.linear(x, lf.QuantizedWeight("fp8_block", layer.weight, each), quantize_input=True)
        )


@pytest.mark.parametrize("limit", [None, 0.5])
def test_patch_takes_fp8_experts(device, no_grad, limit):
    config = transformers.Qwen3MoeConfig(hidden_size=256, moe_intermediate_size=128, num_experts=4, swiglu_limit=limit)
    experts = finegrained_fp8.FP8Experts(config, (128, 128))
    gate_up, down = (each.dequantize() for each in filled(experts, "gate_up_proj", "down_proj"))
    own = copy.deepcopy(experts)  # With plain weights it runs its own code, on any device.
    own.gate_up_proj, own.down_proj = nn.Parameter(gate_up), nn.Parameter(down)
    inputs = torch.randn(6, 256), torch.tensor([[0, 1], [2, 4], [3, 0]] * 2), torch.rand(6, 2)
    assert lf.patch(experts.to(device), strict=True).swapped == {"": "FP8Experts"}
    assert error(experts(*(each.to(device) for each in inputs)), own(*inputs).double()) < 0.08
    lf.unpatch(experts)
    experts.swiglu_alpha = experts.swiglu_limit = experts.limit = 3.0
    assert "has other steps between its products" in lf.patch(experts).skipped[""]
