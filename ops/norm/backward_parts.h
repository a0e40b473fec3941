#pragma once

#include <lanefuse/core/execution_model/reduce/column_total.h>
#include <lanefuse/ops/elementwise/channels.h>
#include <lanefuse/ops/norm/parts.h>

// What the norms' backward programs are made of. Each measures its row again, so that a forward stores
// nothing for them.

namespace lanefuse::detail {

/// The gradient of h, from that of its normalised values.
LF_FN auto through_rms(auto& row, const auto& h, const RmsScaling& scaling, const auto& gradient) {
  return scaling(lanefuse::fma(scaling(h), -row.mean(gradient * scaling(h)), gradient));
}

LF_FN auto through_standardization(auto& row, const auto& h, const Standardization& normed, float eps,
                                   const auto& gradient) {
  const auto means = row.mean(lanefuse::apply(Merge{}, gradient, gradient * normed(h)));
  const bool is_constant = normed.factor == 0.0F;
  return lanefuse::fma(normed(h), -means[1], gradient - means[0]) * (is_constant ? 1.0F : normed.factor) *
         (is_constant ? lanefuse::rsqrt(eps) : normed.scale);
}

inline auto total_of_rows(const AnyView& view) { return ColumnTotal{Sum<float>{}, write_as<float>(view)}; }

/// The part of a Definition for a program with that many of those.
template <int kCount>
struct WithTotals {
  static size_t scratch_bytes(const auto& args) {
    return kCount * column_total_scratch_bytes<float>(args.x.extent());
  }
};

}  // namespace lanefuse::detail
