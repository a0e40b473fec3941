#include <lanefuse/kernel.h>

#include "twins.h"

namespace bench {
namespace {

namespace cpu = lanefuse::detail::cpu;
namespace hn = cpu::hn;
using lanefuse::bf16;
using Vector = hn::Vec<cpu::FloatTag>;

constexpr cpu::FloatTag kFloats;
constexpr int kLanes = cpu::kLanes;

// The library's conversions, so that only the order and the functions differ. CPUs have no exp of their own.
LF_FN Vector load(const bf16* from) { return lanefuse::cast<float>(cpu::Lanes<bf16>::load(from)).raw; }
LF_FN void store(bf16* to, Vector value) { lanefuse::cast<bf16>(cpu::Lanes<float>(value)).store(to); }
LF_FN Vector exponential(Vector value) { return lanefuse::exp(cpu::Lanes<float>(value)).raw; }

/// Folds a row into one vector, by way of four.
LF_FN Vector fold(float identity, const auto& step, const auto& combine) {
  std::array<Vector, 4> totals;
  totals.fill(hn::Set(kFloats, identity));
  for (int x = 0; x < kTwinWidth; x += 4 * kLanes) {
    for (int i = 0; i < 4; ++i) totals[i] = step(totals[i], x + i * kLanes);
  }
  return combine(combine(totals[0], totals[1]), combine(totals[2], totals[3]));
}

LF_FN Vector sum(const auto& step) {
  return hn::SumOfLanes(kFloats, fold(0, step, [](Vector a, Vector b) { return hn::Add(a, b); }));
}

void rms_norm(const bf16* in, const bf16* weight, bf16* out) {
  const Vector squares =
      sum([&](Vector total, int x) { return hn::MulAdd(load(in + x), load(in + x), total); });
  const Vector scale = hn::ApproximateReciprocalSqrt(hn::Mul(squares, hn::Set(kFloats, 1.0F / kTwinWidth)));
  for (int x = 0; x < kTwinWidth; x += kLanes)
    store(out + x, hn::Mul(hn::Mul(load(in + x), scale), load(weight + x)));
}

void softmax(const bf16* in, bf16* out) {
  const auto greater = [](Vector a, Vector b) { return hn::Max(a, b); };
  const Vector top = hn::MaxOfLanes(
      kFloats,
      fold(-lanefuse::kInfinity, [&](Vector best, int x) { return greater(best, load(in + x)); }, greater));
  std::array<Vector, kTwinWidth / kLanes> scores;
  const Vector scale = hn::ApproximateReciprocal(sum([&](Vector total, int x) {
    return hn::Add(total, scores[x / kLanes] = exponential(hn::Sub(load(in + x), top)));
  }));
  for (int x = 0; x < kTwinWidth; x += kLanes) store(out + x, hn::Mul(scores[x / kLanes], scale));
}

void silu_and_mul(const bf16* in, bf16* out) {
  for (int x = 0; x < kTwinWidth; x += kLanes) {
    const Vector gate = load(in + x);
    const Vector sigmoid =
        hn::ApproximateReciprocal(hn::Add(hn::Set(kFloats, 1), exponential(hn::Neg(gate))));
    store(out + x, hn::Mul(hn::Mul(gate, sigmoid), load(in + kTwinWidth + x)));
  }
}

void cumsum(const bf16* in, bf16* out) {
  Vector before = hn::Zero(kFloats);
  for (int x = 0; x < kTwinWidth; x += kLanes) {
    Vector sums = load(in + x);
    lanefuse::detail::with_indices<std::countr_zero(unsigned{kLanes})>([&](auto... level) {
      ((sums = hn::Add(sums, hn::SlideUpLanes(kFloats, sums, 1U << level.value))), ...);
    });
    store(out + x, hn::Add(before, sums));
    before = hn::Add(before, hn::BroadcastLane<kLanes - 1>(sums));
  }
}

}  // namespace

void run_twin(lanefuse::CpuStream stream, Twin twin, const TwinRows& rows) {
  cpu::parallel_for(cpu::usable_threads(stream), rows.count,
                    [&](int64_t begin, int64_t end) __attribute__((flatten)) {
                      for (int64_t at = begin * kTwinWidth; at < end * kTwinWidth; at += kTwinWidth) {
                        if (twin == Twin::kRmsNorm) rms_norm(rows.x + at, rows.weight, rows.out + at);
                        if (twin == Twin::kSoftmax) softmax(rows.x + at, rows.out + at);
                        if (twin == Twin::kSiluAndMul) silu_and_mul(rows.x + 2 * at, rows.out + at);
                        if (twin == Twin::kCumsum) cumsum(rows.x + at, rows.out + at);
                      }
                    });
}

}  // namespace bench
