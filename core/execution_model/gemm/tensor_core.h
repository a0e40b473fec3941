#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include <lanefuse/core/data/stream.h>
#include <lanefuse/core/error.h>

// What a tensor core adds up. docs/numerics.md describes it, and credits the model.

namespace lanefuse::detail {

struct TensorCore {
  size_t products;     ///< In one step.
  int term_bits;       ///< The fraction bits that a term keeps, counted from the step's greatest exponent.
  int least_exponent;  ///< Of a step.
  int sum_bits = 23;   ///< The fraction bits that its sum keeps.
};

inline constexpr TensorCore kHopperCore{16, 25, -133};
inline constexpr TensorCore kAmpereCore{8, 24, -132};
inline constexpr TensorCore kHopperFp8Core{32, 13, -133, 13};

/// How a CPU gets this GPU's sums.
Matching matching_of(CudaStream stream);

inline void check_matching(const char* op, CpuStream stream) {
  if (stream.matching <= Matching::kBlackwell) return;
  refuse(op, "the stream's matching must be one of its enum's values, but is ",
         static_cast<int>(stream.matching));
}
inline void check_matching(const char* /*op*/, CudaStream /*stream*/) {}

/// The fused multiply-adds of f32 factors run in chains of this many, whose sums are then added in order. One
/// chain of thousands of like terms would drift past the accuracy bound.
inline constexpr int kFloatChain = 32;

/// An exact product, and the sum of its factors' exponents: it is not normalised.
struct ExactProduct {
  double value;
  int exponent;
};

/// One step, for any values. The CPU's kernel has a quicker way for moderate ones.
inline float tensor_core_step(const TensorCore& core, float sum, std::span<const ExactProduct> terms) {
  const auto exponent_of = [](double value) { return std::max(std::ilogb(value), -126); };
  const auto cut = [](double value, int last_bit) {
    return std::ldexp(std::trunc(std::ldexp(value, -last_bit)), last_bit);
  };
  double plain = sum;
  for (const ExactProduct& term : terms) plain += term.value;
  if (!std::isfinite(plain)) return static_cast<float>(plain);

  int top = sum != 0 ? exponent_of(sum) : core.least_exponent;
  for (const ExactProduct& term : terms) top = term.value != 0 ? std::max(top, term.exponent) : top;
  double total = cut(sum, top - core.term_bits);
  for (const ExactProduct& term : terms) total += cut(term.value, top - core.term_bits);
  if (total == 0) return 0;
  total = cut(total, exponent_of(total) - core.sum_bits) + 0.0;
  return static_cast<float>(std::abs(total) < 0x1p128 ? total : total * HUGE_VAL);
}

}  // namespace lanefuse::detail
