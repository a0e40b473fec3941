#pragma once

#include <lanefuse/core/data/dtype.h>
#include <lanefuse/core/data/view.h>

namespace mamba {

namespace lf = lanefuse;
template <class T>
using In = lf::View<const T>;

/// Sequences that follow each other along one axis of time. Both views are [1, time].
struct Packing {
  In<int32_t> sequences;  ///< Which one each step belongs to.
  In<int32_t> places;     ///< Each step's place in its own sequence, from 0.
};

struct Convolution {
  In<lf::bf16> x;    ///< [channels, time]
  In<float> weight;  ///< [channels, 4]; the last is the present step's.
  In<float> bias;    ///< [channels, 1]
  Packing packing;
  lf::View<lf::bf16> y;
};

/// silu(bias + the weighted sum of each step and the three before it in its sequence).
void causal_conv1d(lf::CpuStream stream, const Convolution& args);
void causal_conv1d(lf::CudaStream stream, const Convolution& args);

struct SelectiveScan {
  In<lf::bf16> u;      ///< [channels, time]
  In<lf::bf16> delta;  ///< Likewise, after its softplus.
  In<float> a;         ///< [channels, states]
  In<lf::bf16> b;      ///< [states, time]
  In<lf::bf16> c;      ///< Likewise.
  In<float> d;         ///< [channels, 1]
  In<float> initial;   ///< [channels, sequences · states]
  Packing packing;
  lf::View<lf::bf16> y;
  lf::View<float> last;  ///< Each sequence's final state, shaped as `initial`.
};

/// h ← exp(delta · a) · h + delta · b · u for each state, and y = Σ c · h + d · u.
void selective_scan(lf::CpuStream stream, const SelectiveScan& args);
void selective_scan(lf::CudaStream stream, const SelectiveScan& args);

}  // namespace mamba
