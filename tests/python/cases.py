"""One call of each op with every option in use, and what it must give in float64."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_leaves, tree_map_only

import lanefuse as lf
from lanefuse._user_ops import toolchain

FFN, EXPERTS, K = 24, 8, 3
ROUTING = dict(scoring_func="sigmoid", renormalize=True, num_groups=4, top_groups=2)
EXPERT_MAP = [4, 3, -1, 2, 1, -1, 0, -1]


def widened(tensor):
    tensor = tensor.detach().cpu()
    return tensor.double() if tensor.is_floating_point() else tensor


def expect_close(ours, exact):
    assert ours.shape == exact.shape
    if not ours.is_floating_point() or ours.numel() == 0:
        assert torch.equal(ours.cpu().long(), exact.long())
        return
    info = torch.finfo(ours.dtype)
    relative = {torch.float32: 0, torch.float8_e4m3fn: 2**-4}.get(ours.dtype, info.eps)
    ours, size = widened(ours), exact.abs().nan_to_num(posinf=0)
    bound = relative * size + 2e-5 * size.amax(-1, keepdim=True) + info.smallest_normal * info.eps
    assert (((ours - exact).abs() <= bound) | (ours == exact) | (ours.isnan() & exact.isnan())).all()


def expect_close_after_gemm(ours, exact):
    bound = {torch.bfloat16: 1.5e-2, torch.float16: 2e-3, torch.float32: 2e-5}[ours.dtype]
    assert ours.shape == exact.shape
    assert ((widened(ours) - exact).norm(dim=-1) <= bound * exact.norm(dim=-1)).all()


def expect_among(ids, allowed):
    assert ids.shape == allowed.shape[:-1]
    assert allowed.gather(-1, ids.cpu()[..., None]).all()


@dataclass
class Case:
    function: Callable
    inputs: str  # Names in make_inputs(), given by position or, as "keyword=name", by keyword.
    exact: Callable
    options: dict = field(default_factory=dict)
    op_object: type | None = None
    expect: Callable = expect_close
    op: str = ""  # Its name in torch.ops.lanefuse, if that is not the function's.

    def __post_init__(self):
        self.op = self.op or self.function.__name__

    def arguments(self, device, dtype=torch.bfloat16, tokens=5, width=48):
        made = make_inputs(device, dtype, tokens, width)
        pairs = [word.rpartition("=") for word in self.inputs.split()]
        return [made[name] for key, _, name in pairs if not key], {key: made[name] for key, _, name in pairs if key}

    def __call__(self, *args, **kwargs):
        return self.function(*args, **kwargs, **self.options)

    def check(self, got, args, kwargs):
        args, kwargs = tree_map_only(torch.Tensor, widened, (args, kwargs))
        for ours, exact in zip(tree_leaves(got), tree_leaves(self.exact(*args, **kwargs)), strict=True):
            self.expect(ours, exact)


def make_inputs(device, dtype, tokens, width):
    def floats(*shape, scale=1.0):
        return (torch.randn(shape) * scale).to(device, dtype)

    def integers(values):
        return torch.as_tensor(values).to(device, torch.int32)

    def eighths():  # Their sums are exact, so a reference needn't round them.
        return (torch.randint(-32, 32, (tokens, width)) / 8).to(device, dtype)

    return dict(
        x=eighths(),
        residual=eighths(),
        weight=floats(width),
        bias=floats(width),
        gate=floats(1, width),
        factors=1 + floats(tokens, width, scale=0.1),
        segments=integers(torch.arange(tokens) // 3),
        logits=torch.randn(tokens, EXPERTS).to(device),
        correction=(torch.randn(EXPERTS) / 4).to(device),
        ids=integers(torch.randint(-1, EXPERTS, (tokens, K))),
        weights=torch.rand(tokens, K).to(device),
        expert_map=integers(EXPERT_MAP),
        rows=floats(tokens * K, width),
        order=integers(torch.randperm(tokens * K) - 1),
        gate_up=floats(5, 2 * FFN, width, scale=0.1),
        down=floats(5, width, FFN, scale=0.2),
        sizes=integers([tokens, 0, 0, tokens, 0]),
        offsets=integers([2 * tokens, 0, 0, 0, 0]),
        matrix=floats(2 * FFN, width, scale=0.1),
        matrix_bias=floats(2 * FFN),
        narrow_residual=floats(tokens, FFN),
        gate_up_bias=floats(5, 2 * FFN),
        down_bias=floats(5, width),
        image=torch.randint(0, 256, (40 + tokens, 60, 3), dtype=torch.uint8).to(device),
        boxes=torch.tensor([[3 + n % 7, n, 33, 7 + n % 30] for n in range(tokens)], dtype=torch.int64).view(-1, 4),
        wide_residual=eighths().float() + 2**-12,  # No half dtype holds it.
        labels=integers(torch.randint(width, (tokens,))),
        seeds=torch.randint(-(2**62), 2**62, (tokens,)).to(device),
        counters=torch.randint(2**40, (tokens,)).to(device),
        temperatures=(torch.rand(tokens) + 0.5).to(device),
        top_ks=integers(torch.randint(1, 9, (tokens,))),
        pixels=floats(tokens, width, 6).mT,
        channel_weight=floats(6),
        channel_bias=floats(6),
        frequencies=torch.rand(tokens + 1).to(device),
        heads=floats(tokens, 2, width),
        positions=integers(torch.randint(11, (tokens,))),
        table=torch.randn(11, 20).to(device),
        qkv=floats(tokens, 4 * width),
        slots=integers(torch.randperm(2 * tokens + 2)[:tokens] - 1),
        k_cache=floats(tokens + 1, 2, 1, width),
        v_cache=floats(tokens + 1, 2, 1, width),
        queries=floats(tokens, 2, 16),
        key_pages=floats(tokens + 2, 2, 1, 16),
        value_pages=floats(tokens + 2, 2, 1, 16),
        sinks=floats(2),
        lengths=integers([tokens // 2 + 1, tokens + 2]),
        page_table=integers(torch.randint(tokens + 2, (2, tokens + 2))),
        query_starts=integers([0, tokens // 2, tokens]),
        key_starts=integers([1, 0]),
    )


def rms(x, weight, offset=0):
    return F.rms_norm(x, x.shape[-1:], weight + offset, 0.5)


def layer(x, weight=1, bias=0):
    return F.layer_norm(x, x.shape[-1:], eps=0.5) * weight + bias


def quantized(x, weight):
    normed = rms(x, weight)
    scales = normed.abs().amax(-1, keepdim=True) / 448
    return normed / scales, scales


def quantized_blocks(x):
    largest = torch.stack([block.abs().amax(-1) for block in x.split(20, -1)], -1)
    scales = torch.where(largest == 0, 1, largest / 448)
    return x / scales.repeat_interleave(20, -1)[..., : x.shape[-1]], scales


def losses(logits, labels, reduction):
    flat = F.cross_entropy(logits.flatten(0, -2), labels.flatten().long(), reduction=reduction, **LOSS)
    return flat.view(labels.shape) if reduction == "none" else flat


def may_be_drawn(logits, seeds, offsets, temperature, top_k):
    return logits.argsort(dim=-1, descending=True, stable=True).argsort(-1) < top_k[..., None]


def rope_table(frequencies):
    """Its sizes follow a tensor's, so that they are symbols when compiled."""
    return lf.rope_table(frequencies.shape[0] + 3, 2 * frequencies.shape[0], frequencies=frequencies, scale=1.5)


def angles(frequencies):
    turns = torch.arange(len(frequencies) + 3)[:, None] * frequencies
    return 1.5 * torch.cat([turns.cos(), turns.sin()], 1)


def turned(x, positions, table, norm_weight):
    """In neighbouring pairs."""
    x, size = rms(x, norm_weight), table.shape[1]
    pairs = torch.complex(x[..., :size:2], x[..., 1:size:2]) * torch.complex(*table[positions, None].chunk(2, -1))
    return torch.cat([torch.view_as_real(pairs).flatten(-2), x[..., size:]], -1)


def rope_and_cache(qkv, positions, table, slots, k_cache, v_cache, **options):
    """With the caches among its results, so that they are checked too."""
    return lf.rope_and_cache(qkv, positions, table, slots, k_cache, v_cache, **options), k_cache, v_cache


def turned_and_cached(qkv, positions, table, slots, k_cache, v_cache, q_norm_weight, k_norm_weight):
    q, k, v = qkv.unflatten(1, (4, -1)).split([2, 1, 1], 1)
    place, is_kept = (slots[slots >= 0] // 2, slots[slots >= 0] % 2), slots >= 0
    keys = k_cache.index_put(place, turned(k, positions, table, k_norm_weight)[is_kept])
    return turned(q, positions, table, q_norm_weight), keys, v_cache.index_put(place, v[is_kept])


def gated(activation, x, **options):
    gate, up = x.chunk(2, -1)
    return activation(gate, **options) * up


def scan_down(combine, identity, x, segment_ids):
    """Exclusive, and from the last row up."""
    out = torch.full_like(x, identity)
    for row in range(len(x) - 2, -1, -1):
        if segment_ids[row] == segment_ids[row + 1]:
            out[row] = combine(out[row + 1], x[row + 1])
    return out


def topk(logits, correction_bias):
    biased = (logits.sigmoid() + correction_bias).unflatten(-1, (4, -1))
    dropped = biased.topk(2).values.sum(-1).argsort(descending=True)[:, 2:]
    ids = biased.scatter(1, dropped[..., None].expand(-1, -1, 2), -torch.inf).flatten(1).topk(K).indices
    scores = logits.sigmoid().gather(1, ids)
    return scores / scores.sum(-1, keepdim=True), ids


def local_ids(ids, expert_map):
    return torch.where(ids < 0, -1, expert_map[ids])


def permute(hidden, ids, expert_map):
    local = local_ids(ids, expert_map).flatten()
    order = local.argsort(stable=True)[(local < 0).sum() :]
    sizes = local[order].bincount(minlength=5)
    bounds = F.pad(sizes.cumsum(0), (1, 0))
    fwd_idx = torch.full_like(local, -1).long().scatter(0, order, torch.arange(len(order)))
    return F.pad(hidden[order // K], (0, 0, 0, len(local) - len(order))), bounds[:-1], sizes, bounds, fwd_idx


def unpermute(rows, order, weights, shared_output):
    picked = (rows[order] * (order >= 0)[:, None]).unflatten(0, weights.shape)
    return 2.5 * (picked * weights[..., None]).sum(1) + shared_output


def grouped_gemm(rows, weights, sizes, offsets):
    out = rows.new_zeros(len(rows), weights.shape[1])
    for matrix, size, start in zip(weights, sizes, offsets, strict=True):
        out[start : start + size] = rows[start : start + size] @ matrix.T
    return out


def experts(hidden, weights, ids, gate_up, down, expert_map, shared_output):
    local = local_ids(ids, expert_map)
    activated = gated(F.gelu, torch.einsum("th,tkfh->tkf", hidden, gate_up[local]), approximate="tanh")
    return 2.5 * torch.einsum("tkf,tkhf,tk->th", activated, down[local], weights * (local >= 0)) + shared_output


def gpt_oss_experts(hidden, weights, ids, gate_up, down, expert_map, shared_output, bias_gate_up, bias_down):
    local = local_ids(ids, expert_map)
    both = (torch.einsum("th,tkfh->tkf", hidden, gate_up[local]) + bias_gate_up[local]).clamp(max=1.5)
    gate, up = both[..., ::2], both[..., 1::2].clamp(min=-1.5)
    results = torch.einsum("tkf,tkhf->tkh", (up + 1) * gate * (1.702 * gate).sigmoid(), down[local]) + bias_down[local]
    return 2.5 * torch.einsum("tkh,tk->th", results, weights * (local >= 0)) + shared_output


def moe(hidden, logits, gate_up, down, correction_bias, **rest):
    return experts(hidden, *topk(logits, correction_bias), gate_up, down, **rest)


def attended(q, k, v, sinks, lengths, page_table, query_starts, key_starts):
    out = torch.empty_like(q)
    for index, pages in enumerate(page_table.long()):
        keys, values = (each[pages].flatten(0, 2)[key_starts[index] :] for each in (k, v))
        for token in range(query_starts[index], query_starts[index + 1]):
            end = lengths[index] + token + 1 - query_starts[index + 1]
            seen = slice(max(end - 4, 0), end)
            scores = 3 * torch.tanh(q[token] @ keys[seen].T * 0.5 / 3)
            out[token] = torch.cat([scores, sinks[:, None]], 1).softmax(1)[:, :-1] @ values[seen]
    return out


def crops(image, boxes):
    planes = image.permute(2, 0, 1)[None].double()
    resized = [F.interpolate(planes[..., y : y + h, x : x + w], (12, 20), mode="bilinear") for x, y, w, h in boxes]
    batch = torch.cat([planes.new_empty(0, 3, 12, 20), *resized])
    return (batch - torch.tensor([120.0, 110, 100]).view(3, 1, 1)) / torch.tensor([60.0, 50, 40]).view(3, 1, 1)


EPS = dict(eps=0.5)
LOSS = dict(ignore_index=3, label_smoothing=0.1)
SCAN = dict(dim=0, exclusive=True, reverse=True)
LAYER = dict(activation="gelu_tanh", routed_scaling_factor=2.5)

CASES = {
    "rms_norm": Case(lf.rms_norm, "x weight", lambda x, w: rms(x, w, 1), dict(EPS, weight_offset=1.0), lf.RMSNormFwdOp),
    "layer_norm": Case(lf.layer_norm, "x weight bias", layer, EPS, lf.LayerNormFwdOp),
    "fused_add_rms_norm": Case(
        lf.fused_add_rms_norm,
        "x residual weight",
        lambda x, r, w: (rms(x + r, w, 1), x + r),
        dict(EPS, weight_offset=1.0),
        lf.FusedAddRMSNormFwdOp,
    ),
    "fused_add_layer_norm": Case(
        lf.fused_add_layer_norm,
        "x residual weight bias",
        lambda x, r, w, b: (layer(x + r, w, b), x + r),
        EPS,
        lf.FusedAddLayerNormFwdOp,
    ),
    "fused_add_rms_norm_f32_residual": Case(
        lf.fused_add_rms_norm,
        "x wide_residual weight",
        lambda x, r, w: (rms(x + r, w), x + r),
        EPS,
        lf.FusedAddRMSNormFwdOp,
    ),
    "fused_add_layer_norm_f32_residual": Case(
        lf.fused_add_layer_norm,
        "x wide_residual weight bias",
        lambda x, r, w, b: (layer(x + r, w, b), x + r),
        EPS,
        lf.FusedAddLayerNormFwdOp,
    ),
    "gated_rms_norm": Case(lf.gated_rms_norm, "x residual weight", lambda x, gate, w: rms(x, w) * F.silu(gate), EPS),
    "gated_rms_norm_gate_first": Case(
        lf.gated_rms_norm, "x residual weight", lambda x, gate, w: rms(x * F.silu(gate), w), dict(EPS, gate_first=True)
    ),
    "group_norm": Case(
        lf.group_norm,
        "pixels weight=channel_weight bias=channel_bias",
        lambda x, **affine: F.silu(F.group_norm(x, 2, eps=0.5, **affine)),
        dict(EPS, groups=2, activation="silu"),
    ),
    "ada_layer_norm": Case(lf.ada_layer_norm, "x residual bias", layer, EPS, lf.AdaLayerNormFwdOp),
    "ada_layer_norm_zero": Case(
        lf.ada_layer_norm_zero,
        "x residual bias gate",
        lambda x, scale, shift, gate: gate * layer(x, scale, shift),
        EPS,
        lf.AdaLayerNormZeroFwdOp,
    ),
    "rms_norm_fp8": Case(lf.rms_norm_fp8, "x weight", quantized, EPS),
    "fused_add_rms_norm_fp8": Case(
        lf.rms_norm_fp8,
        "x weight residual=residual",
        lambda x, w, residual: (*quantized(x + residual, w), x + residual),
        EPS,
        op="fused_add_rms_norm_fp8",
    ),
    "quantize_fp8": Case(lf.quantize_fp8, "x", quantized_blocks, dict(block=20)),
    "softmax": Case(lf.softmax, "x", lambda x: x.softmax(-1)),
    "log_softmax": Case(lf.log_softmax, "x", lambda x: x.log_softmax(-1)),
    "cross_entropy": Case(lf.cross_entropy, "x labels", lambda *given: losses(*given, "mean"), LOSS),
    "cross_entropy_of_each_row": Case(
        lf.cross_entropy, "x labels", lambda *given: losses(*given, "none"), dict(LOSS, reduction="none")
    ),
    "sample": Case(
        lf.sample,
        "x seeds counters temperature=temperatures top_k=top_ks",
        may_be_drawn,
        dict(top_p=0.9, min_p=0.05),
        expect=expect_among,
    ),
    "reduce_columns": Case(lf.reduce, "x", lambda x: x.sum(0, keepdim=True), dict(op="sum", dim=0, keepdim=True)),
    "reduce_rows": Case(lf.reduce, "x", lambda x: x.argmax(-1), dict(op="argmax", dim=-1)),
    "reduce_all": Case(lf.reduce, "x", lambda x: x.flatten().logsumexp(0), dict(op="logsumexp")),
    "rope_table": Case(rope_table, "frequencies", angles),
    "rope": Case(lf.rope, "heads positions table norm_weight=weight", turned, dict(EPS, interleaved=True)),
    "rope_and_cache": Case(
        rope_and_cache,
        "qkv positions table slots k_cache=k_cache v_cache=v_cache q_norm_weight=weight k_norm_weight=bias",
        turned_and_cached,
        dict(EPS, interleaved=True),
    ),
    "silu_and_mul": Case(lf.silu_and_mul, "x", lambda x: gated(F.silu, x)),
    "gelu_and_mul": Case(lf.gelu_and_mul, "x", lambda x: gated(F.gelu, x, approximate="tanh"), {"approximate": "tanh"}),
    "silu_and_mul_of_two": Case(lf.silu_and_mul, "x residual", lambda x, up: F.silu(x) * up),
    # At −∞ the exact form gives its limit, 0, where torch gives NaN.
    "gelu_and_mul_of_two": Case(lf.gelu_and_mul, "x residual", lambda x, up: F.gelu(x.clamp(min=-1e300)) * up),
    "cumsum": Case(
        lf.cumsum, "x segment_ids=segments", lambda x, **ids: scan_down(torch.add, 0, x, **ids), SCAN, lf.CumsumFwdOp
    ),
    "cumprod": Case(
        lf.cumprod,
        "factors segment_ids=segments",
        lambda x, **ids: scan_down(torch.mul, 1, x, **ids),
        SCAN,
        lf.CumprodFwdOp,
    ),
    "fused_topk": Case(
        lf.fused_topk, "logits correction_bias=correction", topk, dict(ROUTING, top_k=K), lf.FusedTopKOp
    ),
    "moe_permute_nopad": Case(
        lf.moe_permute_nopad,
        "x ids expert_map=expert_map",
        permute,
        dict(num_experts=EXPERTS, num_local_experts=5),
        lf.MoePermuteNopadFwdOp,
    ),
    "moe_unpermute": Case(
        lf.moe_unpermute,
        "rows order weights shared_output=x",
        unpermute,
        dict(routed_scaling_factor=2.5),
        lf.MoeUnpermuteFwdOp,
    ),
    "moe_grouped_gemm": Case(
        lf.moe_grouped_gemm,
        "rows gate_up sizes offsets",
        grouped_gemm,
        {},
        lf.MoeGroupedGemmNopadFwdOp,
        expect_close_after_gemm,
    ),
    "fused_experts": Case(
        lf.fused_experts,
        "x weights ids gate_up down expert_map=expert_map shared_output=residual"
        " bias_gate_up=gate_up_bias bias_down=down_bias",
        gpt_oss_experts,
        dict(LAYER, activation="gpt_oss", interleaved=True, limit=1.5),
        lf.FusedExpertsFwdOp,
        expect_close_after_gemm,
    ),
    "linear": Case(
        lf.linear,
        "x matrix matrix_bias residual=narrow_residual",
        lambda x, weight, bias, residual: gated(F.gelu, F.linear(x, weight, bias)) + residual,
        dict(activation="gelu", gated=True),
        expect=expect_close_after_gemm,
    ),
    "attention": Case(
        lf.attention,
        "queries key_pages value_pages sinks=sinks lengths=lengths page_table=page_table query_starts=query_starts"
        " key_starts=key_starts",
        attended,
        dict(scale=0.5, window=4, softcap=3.0),
        expect=expect_close_after_gemm,
    ),
    "fused_moe": Case(
        lf.fused_moe,
        "x logits gate_up down correction_bias=correction expert_map=expert_map shared_output=residual",
        moe,
        dict(ROUTING, **LAYER, top_k=K),
        lf.FusedMoeFwdOp,
        expect_close_after_gemm,
    ),
    "crop_resize_normalize": Case(
        lf.crop_resize_normalize, "image boxes", crops, dict(size=(12, 20), mean=(120, 110, 100), stddev=(60, 50, 40))
    ),
}

WITH_OUT = ["rms_norm", "layer_norm", "cumsum", "cumprod", "rope"]
WITH_INPLACE = [name for name, case in CASES.items() if case.op in ("fused_add_rms_norm", "fused_add_layer_norm")]
WITH_OBJECTS = [name for name, case in CASES.items() if case.op_object]


def mutating_call(name, call, args, kwargs):
    """Writes over the leading arguments."""
    return call(*args, **kwargs, **({"out": args[0]} if name in WITH_OUT else {"inplace": True}))


def as_object(case, **commitments):
    """The case's op object, and a function that calls it."""
    settings = {name: value for name, value in case.options.items() if name != "num_local_experts"}
    rest = {name: value for name, value in case.options.items() if name not in settings}
    op = case.op_object(**settings, **commitments)
    return op, lambda *args, **kwargs: op(*args, **kwargs, **rest)


def calls_of(name):
    """The function, and the op object if there is one."""
    return (CASES[name], as_object(CASES[name])[1]) if name in WITH_OBJECTS else (CASES[name],)


def matching_of(device):
    """In it, the CPU's products are those of the device."""
    if device == "cpu":
        return lf.matching(None)
    major = torch.cuda.get_device_capability()[0]
    has_hoppers_fp8_unit = major == 9 and "90a" in toolchain._settings()["CMAKE_CUDA_ARCHITECTURES"]
    return lf.matching("ampere" if major < 9 else "hopper" if has_hoppers_fp8_unit else "blackwell")
