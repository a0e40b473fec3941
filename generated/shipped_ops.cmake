# Written by ./dev generate from ops/manifest. Do not edit.
_lanefuse_add_shipped_ops(attention/attention WITH_GEMM
  attention AttentionArgs
)
_lanefuse_add_shipped_ops(linear/linear WITH_GEMM
  linear LinearArgs
)
_lanefuse_add_shipped_ops(moe/experts WITH_GEMM
  fused_experts FusedExpertsArgs
  fused_moe FusedMoeArgs
  moe_grouped_gemm MoeGroupedGemmArgs
)
_lanefuse_add_shipped_ops(image/crop_resize_normalize
  crop_resize_normalize CropResizeNormalizeArgs
)
_lanefuse_add_shipped_ops(logits/cross_entropy
  cross_entropy CrossEntropyArgs
)
_lanefuse_add_shipped_ops(logits/cross_entropy_backward
  cross_entropy_backward CrossEntropyBackwardArgs
  cross_entropy_chunk_backward CrossEntropyChunkBackwardArgs
)
_lanefuse_add_shipped_ops(logits/sample
  sample SampleArgs
)
_lanefuse_add_shipped_ops(moe/fused_topk
  fused_topk FusedTopKArgs
)
_lanefuse_add_shipped_ops(moe/moe_permute_nopad
  moe_permute_nopad MoePermuteNopadArgs
)
_lanefuse_add_shipped_ops(moe/moe_unpermute
  moe_unpermute MoeUnpermuteArgs
)
_lanefuse_add_shipped_ops(moe/routing_backward
  fused_topk_backward FusedTopKBackwardArgs
  moe_unpermute_backward MoeUnpermuteBackwardArgs
)
_lanefuse_add_shipped_ops(norm/gated
  gelu_and_mul GeluAndMulArgs
  silu_and_mul SiluAndMulArgs
)
_lanefuse_add_shipped_ops(norm/gated_backward
  act_and_mul_backward ActAndMulBackwardArgs
)
_lanefuse_add_shipped_ops(norm/gated_rms_norm
  gated_rms_norm GatedRmsNormArgs
)
_lanefuse_add_shipped_ops(norm/group_norm
  group_norm GroupNormArgs
)
_lanefuse_add_shipped_ops(norm/group_norm_backward
  group_norm_backward GroupNormBackwardArgs
)
_lanefuse_add_shipped_ops(norm/layer_norm
  ada_layer_norm AdaLayerNormArgs
  ada_layer_norm_zero AdaLayerNormZeroArgs
  fused_add_layer_norm FusedAddLayerNormArgs
  layer_norm LayerNormArgs
)
_lanefuse_add_shipped_ops(norm/layer_norm_backward
  ada_layer_norm_backward AdaLayerNormBackwardArgs
  layer_norm_backward LayerNormBackwardArgs
)
_lanefuse_add_shipped_ops(norm/log_softmax
  log_softmax LogSoftmaxArgs
)
_lanefuse_add_shipped_ops(norm/rms_norm
  fused_add_rms_norm FusedAddRmsNormArgs
  rms_norm RmsNormArgs
)
_lanefuse_add_shipped_ops(norm/rms_norm_backward
  gated_rms_norm_backward GatedRmsNormBackwardArgs
  rms_norm_backward RmsNormBackwardArgs
)
_lanefuse_add_shipped_ops(norm/rms_norm_fp8
  rms_norm_fp8 RmsNormFp8Args
)
_lanefuse_add_shipped_ops(norm/softmax
  softmax SoftmaxArgs
)
_lanefuse_add_shipped_ops(norm/softmax_backward
  log_softmax_backward LogSoftmaxBackwardArgs
  softmax_backward SoftmaxBackwardArgs
)
_lanefuse_add_shipped_ops(quant/dequantize
  dequantize DequantizeArgs
)
_lanefuse_add_shipped_ops(quant/quantize_fp8
  quantize_fp8 QuantizeFp8Args
)
_lanefuse_add_shipped_ops(reduce/reduce
  reduce ReduceArgs
)
_lanefuse_add_shipped_ops(reduce/reduce_backward
  reduce_backward ReduceBackwardArgs
)
_lanefuse_add_shipped_ops(rope/rope
  rope RopeArgs
  rope_and_cache RopeAndCacheArgs
  rope_backward RopeBackwardArgs
  rope_table RopeTableArgs
)
_lanefuse_add_shipped_ops(scan/cumprod
  cumprod CumprodArgs
)
_lanefuse_add_shipped_ops(scan/cumprod_backward
  cumprod_backward CumprodBackwardArgs
)
_lanefuse_add_shipped_ops(scan/cumsum
  cumsum CumsumArgs
)
