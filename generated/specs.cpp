// Written by ./dev generate from ops/manifest. Do not edit.

#include <lanefuse/ops/all.h>

namespace lanefuse::detail {

constinit const Spec Signature<ActAndMulBackwardArgs>::kSpec{
    .name = "act_and_mul_backward",
    .sizes = {"2 * N", "N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dy", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 1, kNone, 0}}},
        {.name = "up", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 1, kNone, 0}}, .optional = true},
        {.name = "dx", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dup", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 1, kNone, 0}}, .optional = true, .goes_with = 2},
    },
    .options = {
        {.name = "activation", .choices = {"silu", "gelu", "gelu_tanh"}},
    },
    .typed_view = 0,
};

constinit const Spec Signature<AdaLayerNormArgs>::kSpec{
    .name = "ada_layer_norm",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "scale", .dtype_of = 0, .dtypes = {DType::f32}, .form = ShapeForm::kBroadcast, .in_place = InPlace::kAllowed},
        {.name = "shift", .dtype_of = 0, .dtypes = {DType::f32}, .form = ShapeForm::kBroadcast, .in_place = InPlace::kAllowed},
        {.name = "out", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "eps", .least = 0},
    },
    .typed_view = 0,
    .object = "AdaLayerNormFwdOp",
    .commitments = {{"M", kRows}, {"N", 0}},
};

constinit const Spec Signature<AdaLayerNormBackwardArgs>::kSpec{
    .name = "ada_layer_norm_backward",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dy", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "scale", .dtype_of = 0, .dtypes = {DType::f32}, .form = ShapeForm::kBroadcast},
        {.name = "dx", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dscale", .dtypes = {DType::f32}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
    },
    .options = {
        {.name = "eps", .least = 0},
    },
    .typed_view = 0,
};

constinit const Spec Signature<AdaLayerNormZeroArgs>::kSpec{
    .name = "ada_layer_norm_zero",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "scale", .dtype_of = 0, .dtypes = {DType::f32}, .form = ShapeForm::kBroadcast, .in_place = InPlace::kAllowed},
        {.name = "shift", .dtype_of = 0, .dtypes = {DType::f32}, .form = ShapeForm::kBroadcast, .in_place = InPlace::kAllowed},
        {.name = "gate", .dtype_of = 0, .dtypes = {DType::f32}, .form = ShapeForm::kBroadcast, .in_place = InPlace::kAllowed},
        {.name = "out", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "eps", .least = 0},
    },
    .typed_view = 0,
    .object = "AdaLayerNormZeroFwdOp",
    .commitments = {{"M", kRows}, {"N", 0}},
};

constinit const Spec Signature<AttentionArgs>::kSpec{
    .name = "attention",
    .sizes = {"heads", "D", "batch or pages", "keys or page size", "kv heads", "batch", "pages of a sequence"},
    .views = {
        {.name = "q", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}},
        {.name = "k", .dtype_of = 0, .lengths = {{1, 2, kNone, 0}, {1, 3, kNone, 0}, {1, 4, kNone, 0}, {1, 1, kNone, 0}}},
        {.name = "v", .dtype_of = 0, .lengths = {{1, 2, kNone, 0}, {1, 3, kNone, 0}, {1, 4, kNone, 0}, {1, 1, kNone, 0}}},
        {.name = "sinks", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}, .optional = true},
        {.name = "lengths", .dtypes = {DType::i32, DType::i64}, .lengths = {{1, 5, kNone, 0}}, .optional = true},
        {.name = "page_table", .dtypes = {DType::i32, DType::i64}, .lengths = {{1, 5, kNone, 0}, {1, 6, kNone, 0}}, .optional = true},
        {.name = "query_starts", .dtypes = {DType::i32, DType::i64}, .lengths = {{1, 5, kNone, 1}}, .optional = true},
        {.name = "key_starts", .dtypes = {DType::i32, DType::i64}, .lengths = {{1, 5, kNone, 0}}, .optional = true},
        {.name = "out", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}},
    },
    .options = {
        {.name = "causal"},
        {.name = "scale"},
        {.name = "window"},
        {.name = "softcap"},
    },
    .typed_view = 0,
};

constinit const Spec Signature<CropResizeNormalizeArgs>::kSpec{
    .name = "crop_resize_normalize",
    .sizes = {"height", "width", "boxes", "new height", "new width"},
    .views = {
        {.name = "image", .dtypes = {DType::u8}, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}, {3, kNone, kNone, 0}}},
        {.name = "out", .dtypes = {DType::f32, DType::f16, DType::bf16}, .lengths = {{1, 2, kNone, 0}, {3, kNone, kNone, 0}, {1, 3, kNone, 0}, {1, 4, kNone, 0}}},
    },
    .options = {
        {.name = "boxes", .size = 2},
        {.name = "mean"},
        {.name = "stddev"},
    },
    .typed_view = 1,
};

constinit const Spec Signature<CrossEntropyArgs>::kSpec{
    .name = "cross_entropy",
    .sizes = {"classes"},
    .views = {
        {.name = "logits", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "labels", .dtypes = {DType::i64, DType::i32}, .form = ShapeForm::kLeading},
        {.name = "out", .dtypes = {DType::f32}, .form = ShapeForm::kAny},
    },
    .options = {
        {.name = "ignore_index"},
        {.name = "label_smoothing", .least = 0, .most = 1},
        {.name = "reduction", .choices = {"none", "mean", "sum"}},
    },
    .typed_view = 0,
};

constinit const Spec Signature<CrossEntropyBackwardArgs>::kSpec{
    .name = "cross_entropy_backward",
    .sizes = {"classes"},
    .views = {
        {.name = "logits", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "labels", .dtypes = {DType::i64, DType::i32}, .form = ShapeForm::kLeading},
        {.name = "dlosses", .dtypes = {DType::f32}, .form = ShapeForm::kLeading},
        {.name = "dlogits", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "ignore_index"},
        {.name = "label_smoothing", .least = 0, .most = 1},
    },
    .typed_view = 0,
};

constinit const Spec Signature<CrossEntropyChunkBackwardArgs>::kSpec{
    .name = "cross_entropy_chunk_backward",
    .sizes = {"N"},
    .views = {
        {.name = "logits", .dtypes = {DType::f32}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "logsumexps", .dtypes = {DType::f32}, .form = ShapeForm::kLeading},
        {.name = "labels", .dtypes = {DType::i64}, .form = ShapeForm::kLeading},
        {.name = "dlosses", .dtypes = {DType::f32}, .form = ShapeForm::kLeading},
        {.name = "dlogits", .dtypes = {DType::f32, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
    },
    .options = {
        {.name = "first_class", .least = 0},
        {.name = "classes", .least = 1},
        {.name = "ignore_index"},
        {.name = "label_smoothing", .least = 0, .most = 1},
    },
    .typed_view = 4,
};

constinit const Spec Signature<CumprodArgs>::kSpec{
    .name = "cumprod",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16, DType::i32, DType::i64}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "segment_ids", .dtypes = {DType::i32, DType::i64}, .lengths = {{1, 0, kNone, 0}}, .optional = true},
        {.name = "out", .dtype_of = 0, .widens = true, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "dim", .is_axis = true},
        {.name = "exclusive"},
        {.name = "reverse"},
    },
    .typed_view = 0,
    .object = "CumprodFwdOp",
    .commitments = {{"M", kRows}, {"N", 0}},
};

constinit const Spec Signature<CumprodBackwardArgs>::kSpec{
    .name = "cumprod_backward",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dy", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "segment_ids", .dtypes = {DType::i32, DType::i64}, .lengths = {{1, 0, kNone, 0}}, .optional = true},
        {.name = "dx", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
    },
    .options = {
        {.name = "exclusive"},
        {.name = "reverse"},
    },
    .typed_view = 0,
};

constinit const Spec Signature<CumsumArgs>::kSpec{
    .name = "cumsum",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16, DType::i32, DType::i64}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "segment_ids", .dtypes = {DType::i32, DType::i64}, .lengths = {{1, 0, kNone, 0}}, .optional = true},
        {.name = "out", .dtype_of = 0, .widens = true, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "dim", .is_axis = true},
        {.name = "exclusive"},
        {.name = "reverse"},
    },
    .typed_view = 0,
    .object = "CumsumFwdOp",
    .commitments = {{"M", kRows}, {"N", 0}},
};

constinit const Spec Signature<DequantizeArgs>::kSpec{
    .name = "dequantize",
    .sizes = {},
    .views = {
        {.name = "codes", .dtypes = {DType::u8, DType::i32, DType::e4m3}, .form = ShapeForm::kAny},
        {.name = "scales", .dtypes = {DType::f32, DType::f16, DType::bf16, DType::u8}, .form = ShapeForm::kAny},
        {.name = "zeros", .dtypes = {DType::u8}, .form = ShapeForm::kAny, .optional = true},
        {.name = "out", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kAny},
    },
    .options = {
        {.name = "format", .choices = {"fp8_block", "fp8_row", "int4", "mxfp4"}},
    },
    .typed_view = 0,
};

constinit const Spec Signature<FusedAddLayerNormArgs>::kSpec{
    .name = "fused_add_layer_norm",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "residual", .dtype_of = 0, .dtypes = {DType::f32}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "weight", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}},
        {.name = "bias", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}},
        {.name = "y", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "residual_out", .dtype_of = 1, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "eps", .least = 0},
    },
    .typed_view = 0,
    .object = "FusedAddLayerNormFwdOp",
    .commitments = {{"M", kRows}, {"N", 0}},
};

constinit const Spec Signature<FusedAddRmsNormArgs>::kSpec{
    .name = "fused_add_rms_norm",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "residual", .dtype_of = 0, .dtypes = {DType::f32}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "weight", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}},
        {.name = "y", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "residual_out", .dtype_of = 1, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "eps", .least = 0},
        {.name = "weight_offset"},
    },
    .typed_view = 0,
    .object = "FusedAddRMSNormFwdOp",
    .commitments = {{"M", kRows}, {"N", 0}},
};

constinit const Spec Signature<FusedExpertsArgs>::kSpec{
    .name = "fused_experts",
    .sizes = {"tokens", "hidden size", "top_k", "local experts", "n", "ffn size", "experts"},
    .views = {
        {.name = "hidden", .dtypes = {DType::f32, DType::f16, DType::bf16}, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "topk_weights", .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}, {1, 2, kNone, 0}}},
        {.name = "topk_ids", .dtypes = {DType::i32, DType::i64}, .lengths = {{1, 0, kNone, 0}, {1, 2, kNone, 0}}},
        {.name = "w_gate_up", .dtype_of = 0, .lengths = {{1, 3, kNone, 0}, {1, 4, kNone, 0}, {1, 1, kNone, 0}}},
        {.name = "w_down", .dtype_of = 0, .lengths = {{1, 3, kNone, 0}, {1, 1, kNone, 0}, {1, 5, kNone, 0}}},
        {.name = "expert_map", .dtypes = {DType::i32}, .lengths = {{1, 6, kNone, 0}}, .optional = true},
        {.name = "shared_output", .dtype_of = 0, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}, .optional = true, .in_place = InPlace::kAllowed},
        {.name = "bias_gate_up", .dtype_of = 0, .lengths = {{1, 3, kNone, 0}, {1, 4, kNone, 0}}, .optional = true},
        {.name = "bias_down", .dtype_of = 0, .lengths = {{1, 3, kNone, 0}, {1, 1, kNone, 0}}, .optional = true},
        {.name = "out", .dtype_of = 0, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "activation", .choices = {"silu", "gelu", "gelu_tanh", "relu", "relu2", "gpt_oss"}},
        {.name = "routed_scaling_factor"},
        {.name = "gated"},
        {.name = "interleaved"},
        {.name = "limit", .least = 0},
        {.name = "quantize_input"},
    },
    .typed_view = 0,
    .object = "FusedExpertsFwdOp",
    .commitments = {{"num_tokens", 0}, {"top_k", 2}, {"hidden_size", 1}, {"ffn_size", 5}},
};

constinit const Spec Signature<FusedMoeArgs>::kSpec{
    .name = "fused_moe",
    .sizes = {"tokens", "hidden size", "experts", "local experts", "n", "ffn size", "top_k"},
    .views = {
        {.name = "hidden", .dtypes = {DType::f32, DType::f16, DType::bf16}, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "logits", .dtypes = {DType::f32, DType::f16, DType::bf16}, .lengths = {{1, 0, kNone, 0}, {1, 2, kNone, 0}}},
        {.name = "w_gate_up", .dtype_of = 0, .lengths = {{1, 3, kNone, 0}, {1, 4, kNone, 0}, {1, 1, kNone, 0}}},
        {.name = "w_down", .dtype_of = 0, .lengths = {{1, 3, kNone, 0}, {1, 1, kNone, 0}, {1, 5, kNone, 0}}},
        {.name = "correction_bias", .dtypes = {DType::f32}, .lengths = {{1, 2, kNone, 0}}, .optional = true},
        {.name = "expert_map", .dtypes = {DType::i32}, .lengths = {{1, 2, kNone, 0}}, .optional = true},
        {.name = "shared_output", .dtype_of = 0, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}, .optional = true, .in_place = InPlace::kAllowed},
        {.name = "bias_gate_up", .dtype_of = 0, .lengths = {{1, 3, kNone, 0}, {1, 4, kNone, 0}}, .optional = true},
        {.name = "bias_down", .dtype_of = 0, .lengths = {{1, 3, kNone, 0}, {1, 1, kNone, 0}}, .optional = true},
        {.name = "out", .dtype_of = 0, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "top_k", .size = 6, .least = 1, .most = 32},
        {.name = "scoring_func", .choices = {"softmax", "sigmoid"}},
        {.name = "renormalize"},
        {.name = "num_groups"},
        {.name = "top_groups"},
        {.name = "activation", .choices = {"silu", "gelu", "gelu_tanh", "relu", "relu2", "gpt_oss"}},
        {.name = "routed_scaling_factor"},
        {.name = "gated"},
        {.name = "interleaved"},
        {.name = "limit", .least = 0},
        {.name = "quantize_input"},
    },
    .typed_view = 0,
    .object = "FusedMoeFwdOp",
    .commitments = {{"num_tokens", 0}, {"num_experts", 2}, {"hidden_size", 1}, {"ffn_size", 5}},
};

constinit const Spec Signature<FusedTopKArgs>::kSpec{
    .name = "fused_topk",
    .sizes = {"tokens", "experts", "top_k"},
    .views = {
        {.name = "logits", .dtypes = {DType::f32, DType::f16, DType::bf16}, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}},
        {.name = "correction_bias", .dtypes = {DType::f32}, .lengths = {{1, 1, kNone, 0}}, .optional = true},
        {.name = "weights", .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}, {1, 2, kNone, 0}}},
        {.name = "ids", .dtypes = {DType::i32}, .lengths = {{1, 0, kNone, 0}, {1, 2, kNone, 0}}},
    },
    .options = {
        {.name = "top_k", .size = 2, .least = 1, .most = 32},
        {.name = "scoring_func", .choices = {"softmax", "sigmoid"}},
        {.name = "renormalize"},
        {.name = "num_groups"},
        {.name = "top_groups"},
    },
    .typed_view = 0,
    .object = "FusedTopKOp",
    .commitments = {{"num_tokens", 0}, {"num_experts", 1}},
};

constinit const Spec Signature<FusedTopKBackwardArgs>::kSpec{
    .name = "fused_topk_backward",
    .sizes = {"tokens", "experts", "top_k"},
    .views = {
        {.name = "logits", .dtypes = {DType::f32, DType::f16, DType::bf16}, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}},
        {.name = "weights", .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}, {1, 2, kNone, 0}}},
        {.name = "ids", .dtypes = {DType::i32}, .lengths = {{1, 0, kNone, 0}, {1, 2, kNone, 0}}},
        {.name = "dweights", .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}, {1, 2, kNone, 0}}},
        {.name = "dlogits", .dtype_of = 0, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}},
    },
    .options = {
        {.name = "scoring_func", .choices = {"softmax", "sigmoid"}},
        {.name = "renormalize"},
    },
    .typed_view = 0,
};

constinit const Spec Signature<GatedRmsNormArgs>::kSpec{
    .name = "gated_rms_norm",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "gate", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "weight", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}},
        {.name = "out", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "eps", .least = 0},
        {.name = "gate_first"},
    },
    .typed_view = 0,
};

constinit const Spec Signature<GatedRmsNormBackwardArgs>::kSpec{
    .name = "gated_rms_norm_backward",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dy", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "gate", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "weight", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dx", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dgate", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dweight", .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}},
    },
    .options = {
        {.name = "eps", .least = 0},
        {.name = "gate_first"},
    },
    .typed_view = 0,
};

constinit const Spec Signature<GeluAndMulArgs>::kSpec{
    .name = "gelu_and_mul",
    .sizes = {"2 * N", "N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "up", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 1, kNone, 0}}, .optional = true},
        {.name = "out", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 1, kNone, 0}}},
    },
    .options = {
        {.name = "approximate", .choices = {"none", "tanh"}},
    },
    .typed_view = 0,
};

constinit const Spec Signature<GroupNormArgs>::kSpec{
    .name = "group_norm",
    .sizes = {"C"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kAny, .in_place = InPlace::kAllowed},
        {.name = "weight", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}, .optional = true},
        {.name = "bias", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}, .optional = true},
        {.name = "out", .dtype_of = 0, .form = ShapeForm::kAny, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "groups", .least = 1},
        {.name = "eps", .least = 0},
        {.name = "activation", .choices = {"none", "silu", "relu"}},
    },
    .typed_view = 0,
};

constinit const Spec Signature<GroupNormBackwardArgs>::kSpec{
    .name = "group_norm_backward",
    .sizes = {"batch", "groups", "size of a group", "channels"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}, {1, 2, kNone, 0}}},
        {.name = "dy", .dtype_of = 0, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}, {1, 2, kNone, 0}}},
        {.name = "weight", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 3, kNone, 0}}, .optional = true},
        {.name = "bias", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 3, kNone, 0}}, .optional = true},
        {.name = "dx", .dtype_of = 0, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}, {1, 2, kNone, 0}}},
        {.name = "dweight", .dtypes = {DType::f32}, .lengths = {{1, 3, kNone, 0}}},
        {.name = "dbias", .dtypes = {DType::f32}, .lengths = {{1, 3, kNone, 0}}},
    },
    .options = {
        {.name = "channels", .size = 3, .least = 0},
        {.name = "eps", .least = 0},
        {.name = "activation", .choices = {"none", "silu", "relu"}},
    },
    .typed_view = 0,
};

constinit const Spec Signature<LayerNormArgs>::kSpec{
    .name = "layer_norm",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "weight", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}, .optional = true},
        {.name = "bias", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}, .optional = true},
        {.name = "out", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "eps", .least = 0},
    },
    .typed_view = 0,
    .object = "LayerNormFwdOp",
    .commitments = {{"M", kRows}, {"N", 0}},
};

constinit const Spec Signature<LayerNormBackwardArgs>::kSpec{
    .name = "layer_norm_backward",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dy", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "weight", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}, .optional = true},
        {.name = "dresidual", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .optional = true},
        {.name = "dx", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dweight", .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dbias", .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}},
    },
    .options = {
        {.name = "eps", .least = 0},
    },
    .typed_view = 0,
};

constinit const Spec Signature<LinearArgs>::kSpec{
    .name = "linear",
    .sizes = {"k", "n", "width"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "weight", .dtype_of = 0, .lengths = {{1, 1, kNone, 0}, {1, 0, kNone, 0}}},
        {.name = "bias", .dtype_of = 0, .lengths = {{1, 1, kNone, 0}}, .optional = true},
        {.name = "residual", .dtype_of = 0, .dtypes = {DType::f32}, .form = ShapeForm::kLeading, .lengths = {{1, 2, kNone, 0}}, .optional = true, .in_place = InPlace::kAllowed},
        {.name = "out", .dtype_of = 0, .dtypes = {DType::f32}, .form = ShapeForm::kLeading, .lengths = {{1, 2, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "activation", .choices = {"none", "silu", "gelu", "gelu_tanh", "relu", "relu2", "gpt_oss"}},
        {.name = "gated"},
        {.name = "quantize_input"},
    },
    .typed_view = 0,
};

constinit const Spec Signature<LogSoftmaxArgs>::kSpec{
    .name = "log_softmax",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "out", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
    },
    .typed_view = 0,
};

constinit const Spec Signature<LogSoftmaxBackwardArgs>::kSpec{
    .name = "log_softmax_backward",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dy", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dx", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
    },
    .options = {
    },
    .typed_view = 0,
};

constinit const Spec Signature<MoeGroupedGemmArgs>::kSpec{
    .name = "moe_grouped_gemm",
    .sizes = {"rows", "k", "experts", "n"},
    .views = {
        {.name = "rows", .dtypes = {DType::f32, DType::f16, DType::bf16}, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}},
        {.name = "weights", .dtype_of = 0, .lengths = {{1, 2, kNone, 0}, {1, 3, kNone, 0}, {1, 1, kNone, 0}}},
        {.name = "true_sizes", .dtypes = {DType::i32}, .lengths = {{1, 2, kNone, 0}}},
        {.name = "true_offsets", .dtypes = {DType::i32}, .lengths = {{1, 2, kNone, 0}}},
        {.name = "out", .dtype_of = 0, .lengths = {{1, 0, kNone, 0}, {1, 3, kNone, 0}}},
    },
    .options = {
        {.name = "quantize_input"},
    },
    .typed_view = 0,
    .object = "MoeGroupedGemmNopadFwdOp",
    .commitments = {{"num_rows", 0}, {"num_experts", 2}, {"n", 3}, {"k", 1}},
};

constinit const Spec Signature<MoePermuteNopadArgs>::kSpec{
    .name = "moe_permute_nopad",
    .sizes = {"tokens", "hidden size", "top_k", "experts", "local experts"},
    .views = {
        {.name = "hidden", .dtypes = {DType::f32, DType::f16, DType::bf16}, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}},
        {.name = "topk_ids", .dtypes = {DType::i32, DType::i64}, .lengths = {{1, 0, kNone, 0}, {1, 2, kNone, 0}}},
        {.name = "expert_map", .dtypes = {DType::i32}, .lengths = {{1, 3, kNone, 0}}, .optional = true},
        {.name = "perm_h", .dtype_of = 0, .lengths = {{1, 0, 2, 0}, {1, 1, kNone, 0}}},
        {.name = "true_offsets", .dtypes = {DType::i32}, .lengths = {{1, 4, kNone, 0}}},
        {.name = "true_sizes", .dtypes = {DType::i32}, .lengths = {{1, 4, kNone, 0}}},
        {.name = "expert_first_token_offset", .dtypes = {DType::i64}, .lengths = {{1, 4, kNone, 1}}},
        {.name = "fwd_idx", .dtypes = {DType::i32}, .lengths = {{1, 0, 2, 0}}},
    },
    .options = {
        {.name = "num_experts", .size = 3, .least = 1},
    },
    .typed_view = 0,
    .object = "MoePermuteNopadFwdOp",
    .commitments = {{"num_tokens", 0}, {"top_k", 2}, {"hidden_size", 1}},
};

constinit const Spec Signature<MoeUnpermuteArgs>::kSpec{
    .name = "moe_unpermute",
    .sizes = {"rows", "hidden size", "tokens", "top_k"},
    .views = {
        {.name = "rows", .dtypes = {DType::f32, DType::f16, DType::bf16}, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}},
        {.name = "weights", .dtypes = {DType::f32}, .lengths = {{1, 2, kNone, 0}, {1, 3, kNone, 0}}},
        {.name = "shared_output", .dtype_of = 0, .lengths = {{1, 2, kNone, 0}, {1, 1, kNone, 0}}, .optional = true, .in_place = InPlace::kAllowed},
        {.name = "fwd_idx", .dtypes = {DType::i32}, .lengths = {{1, 2, 3, 0}}},
        {.name = "out", .dtype_of = 0, .lengths = {{1, 2, kNone, 0}, {1, 1, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "routed_scaling_factor"},
    },
    .typed_view = 0,
    .object = "MoeUnpermuteFwdOp",
    .commitments = {{"num_tokens", 2}, {"top_k", 3}, {"hidden_size", 1}},
};

constinit const Spec Signature<MoeUnpermuteBackwardArgs>::kSpec{
    .name = "moe_unpermute_backward",
    .sizes = {"rows", "hidden size", "tokens", "top_k"},
    .views = {
        {.name = "rows", .dtypes = {DType::f32, DType::f16, DType::bf16}, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}},
        {.name = "dy", .dtype_of = 0, .lengths = {{1, 2, kNone, 0}, {1, 1, kNone, 0}}},
        {.name = "weights", .dtypes = {DType::f32}, .lengths = {{1, 2, kNone, 0}, {1, 3, kNone, 0}}},
        {.name = "starts", .dtypes = {DType::i64}, .lengths = {{1, 0, kNone, 1}}},
        {.name = "fwd_idx", .dtypes = {DType::i32}, .lengths = {{1, 2, 3, 0}}},
        {.name = "pairs", .dtypes = {DType::i64}, .lengths = {{1, 2, 3, 0}}},
        {.name = "drows", .dtype_of = 0, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}},
        {.name = "dweights", .dtypes = {DType::f32}, .lengths = {{1, 2, kNone, 0}, {1, 3, kNone, 0}}},
    },
    .options = {
        {.name = "routed_scaling_factor"},
    },
    .typed_view = 0,
};

constinit const Spec Signature<QuantizeFp8Args>::kSpec{
    .name = "quantize_fp8",
    .sizes = {"N", "⌈N / block⌉"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "values", .dtypes = {DType::e4m3}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "scales", .dtypes = {DType::f32}, .form = ShapeForm::kLeading, .lengths = {{1, 1, kNone, 0}}},
    },
    .options = {
        {.name = "block", .least = 1},
    },
    .typed_view = 0,
};

constinit const Spec Signature<ReduceArgs>::kSpec{
    .name = "reduce",
    .sizes = {},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kAny},
        {.name = "out", .dtype_of = 0, .dtypes = {DType::i64}, .form = ShapeForm::kAny},
    },
    .options = {
        {.name = "op", .choices = {"sum", "mean", "max", "min", "argmax", "logsumexp"}},
        {.name = "dim"},
        {.name = "keepdim"},
    },
    .typed_view = 0,
};

constinit const Spec Signature<ReduceBackwardArgs>::kSpec{
    .name = "reduce_backward",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dy", .dtype_of = 0, .form = ShapeForm::kLeading},
        {.name = "dx", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
    },
    .options = {
        {.name = "op", .choices = {"max", "min", "logsumexp"}},
    },
    .typed_view = 0,
};

constinit const Spec Signature<RmsNormArgs>::kSpec{
    .name = "rms_norm",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "weight", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}, .optional = true},
        {.name = "out", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "eps", .least = 0},
        {.name = "weight_offset"},
    },
    .typed_view = 0,
    .object = "RMSNormFwdOp",
    .commitments = {{"M", kRows}, {"N", 0}},
};

constinit const Spec Signature<RmsNormBackwardArgs>::kSpec{
    .name = "rms_norm_backward",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dy", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "weight", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}, .optional = true},
        {.name = "dresidual", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .optional = true},
        {.name = "dx", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dweight", .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}},
    },
    .options = {
        {.name = "eps", .least = 0},
        {.name = "weight_offset"},
    },
    .typed_view = 0,
};

constinit const Spec Signature<RmsNormFp8Args>::kSpec{
    .name = "rms_norm_fp8",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "weight", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}},
        {.name = "residual", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .optional = true, .in_place = InPlace::kAllowed},
        {.name = "values", .dtypes = {DType::e4m3}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "scales", .dtypes = {DType::f32}, .form = ShapeForm::kPerRow},
        {.name = "residual_out", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .optional = true, .goes_with = 2, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "eps", .least = 0},
    },
    .typed_view = 0,
};

constinit const Spec Signature<RopeArgs>::kSpec{
    .name = "rope",
    .sizes = {"heads", "D", "length", "rotary_dim / 2"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "positions", .dtypes = {DType::i64, DType::i32}, .form = ShapeForm::kLeading},
        {.name = "table", .dtypes = {DType::f32}, .lengths = {{1, 2, kNone, 0}, {2, 3, kNone, 0}}},
        {.name = "norm_weight", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 1, kNone, 0}}, .optional = true},
        {.name = "out", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "interleaved"},
        {.name = "eps", .least = 0},
    },
    .typed_view = 0,
};

constinit const Spec Signature<RopeAndCacheArgs>::kSpec{
    .name = "rope_and_cache",
    .sizes = {"(heads + 2 * kv heads) * D", "length", "rotary_dim / 2", "D", "pages", "page size", "kv heads", "heads"},
    .views = {
        {.name = "qkv", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "positions", .dtypes = {DType::i64, DType::i32}, .form = ShapeForm::kLeading},
        {.name = "table", .dtypes = {DType::f32}, .lengths = {{1, 1, kNone, 0}, {2, 2, kNone, 0}}},
        {.name = "slots", .dtypes = {DType::i64, DType::i32}, .form = ShapeForm::kLeading},
        {.name = "q_norm_weight", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 3, kNone, 0}}, .optional = true},
        {.name = "k_norm_weight", .dtype_of = 0, .dtypes = {DType::f32}, .lengths = {{1, 3, kNone, 0}}, .optional = true},
        {.name = "k_cache", .dtype_of = 0, .lengths = {{1, 4, kNone, 0}, {1, 5, kNone, 0}, {1, 6, kNone, 0}, {1, 3, kNone, 0}}},
        {.name = "v_cache", .dtype_of = 0, .lengths = {{1, 4, kNone, 0}, {1, 5, kNone, 0}, {1, 6, kNone, 0}, {1, 3, kNone, 0}}},
        {.name = "q", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 7, kNone, 0}, {1, 3, kNone, 0}}},
    },
    .options = {
        {.name = "interleaved"},
        {.name = "eps", .least = 0},
        {.name = "round_norm"},
    },
    .typed_view = 0,
};

constinit const Spec Signature<RopeBackwardArgs>::kSpec{
    .name = "rope_backward",
    .sizes = {"heads", "D", "length", "rotary_dim / 2"},
    .views = {
        {.name = "dy", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "positions", .dtypes = {DType::i64, DType::i32}, .form = ShapeForm::kLeading},
        {.name = "table", .dtypes = {DType::f32}, .lengths = {{1, 2, kNone, 0}, {2, 3, kNone, 0}}},
        {.name = "dx", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}, {1, 1, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
        {.name = "interleaved"},
    },
    .typed_view = 0,
};

constinit const Spec Signature<RopeTableArgs>::kSpec{
    .name = "rope_table",
    .sizes = {"rotary_dim / 2", "length"},
    .views = {
        {.name = "frequencies", .dtypes = {DType::f32}, .lengths = {{1, 0, kNone, 0}}, .optional = true},
        {.name = "table", .dtypes = {DType::f32}, .lengths = {{1, 1, kNone, 0}, {2, 0, kNone, 0}}},
    },
    .options = {
        {.name = "base"},
        {.name = "scale"},
    },
    .typed_view = 1,
};

constinit const Spec Signature<SampleArgs>::kSpec{
    .name = "sample",
    .sizes = {"vocabulary"},
    .views = {
        {.name = "logits", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "seeds", .dtypes = {DType::i64}, .form = ShapeForm::kLeading},
        {.name = "offsets", .dtypes = {DType::i64}, .form = ShapeForm::kLeading},
        {.name = "temperatures", .dtypes = {DType::f32}, .form = ShapeForm::kLeading, .optional = true},
        {.name = "top_ks", .dtypes = {DType::i64, DType::i32}, .form = ShapeForm::kLeading, .optional = true},
        {.name = "top_ps", .dtypes = {DType::f32}, .form = ShapeForm::kLeading, .optional = true},
        {.name = "min_ps", .dtypes = {DType::f32}, .form = ShapeForm::kLeading, .optional = true},
        {.name = "ids", .dtypes = {DType::i64}, .form = ShapeForm::kLeading},
    },
    .options = {
        {.name = "temperature", .least = 0},
        {.name = "top_k", .least = 0},
        {.name = "top_p", .least = 0, .most = 1},
        {.name = "min_p", .least = 0, .most = 1},
    },
    .typed_view = 0,
};

constinit const Spec Signature<SiluAndMulArgs>::kSpec{
    .name = "silu_and_mul",
    .sizes = {"2 * N", "N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "up", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 1, kNone, 0}}, .optional = true},
        {.name = "out", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 1, kNone, 0}}},
    },
    .options = {
    },
    .typed_view = 0,
};

constinit const Spec Signature<SoftmaxArgs>::kSpec{
    .name = "softmax",
    .sizes = {"N"},
    .views = {
        {.name = "x", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
        {.name = "out", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}, .in_place = InPlace::kAllowed},
    },
    .options = {
    },
    .typed_view = 0,
};

constinit const Spec Signature<SoftmaxBackwardArgs>::kSpec{
    .name = "softmax_backward",
    .sizes = {"N"},
    .views = {
        {.name = "y", .dtypes = {DType::f32, DType::f16, DType::bf16}, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dy", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
        {.name = "dx", .dtype_of = 0, .form = ShapeForm::kLeading, .lengths = {{1, 0, kNone, 0}}},
    },
    .options = {
    },
    .typed_view = 0,
};

}  // namespace lanefuse::detail
