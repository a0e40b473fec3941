#pragma once

#include <lanefuse/ops/logits/sample.h>
#include <lanefuse/ops/memory/any.h>

namespace lanefuse::detail {

/// How one row is sampled.
struct SamplingOptions {
  int64_t seed;
  int64_t offset;
  int64_t top_k;
  float temperature;
  float top_p;
  float min_p;

  [[nodiscard]] LF_FN bool are_valid() const {
    return temperature >= 0 && temperature < kInfinity && top_k >= 0 && top_p >= 0 && top_p <= 1 &&
           min_p >= 0 && min_p <= 1;
  }
};

/// Gives each row its own options, or else the call's.
class SamplingOptionsRead {
 public:
  explicit SamplingOptionsRead(const SampleArgs& args)
      : seeds_(with_unit_dims(args.seeds, 1).as<int64_t>()),
        offsets_(with_unit_dims(args.offsets, 1).as<int64_t>()),
        top_ks_(widen_if_given<int32_t, int64_t>(with_unit_dims(args.top_ks, 1))),
        temperatures_(read_if_given<float>(with_unit_dims(args.temperatures, 1))),
        top_ps_(read_if_given<float>(with_unit_dims(args.top_ps, 1))),
        min_ps_(read_if_given<float>(with_unit_dims(args.min_ps, 1))),
        shared_{0, 0, args.top_k, args.temperature, args.top_p, args.min_p} {}

  [[nodiscard]] LF_FN Extent extent() const { return seeds_.extent(); }
  [[nodiscard]] LF_FN SamplingOptions exec(Position at) const {
    const auto own_or = [&](const auto& own, auto shared) { return own.present ? own.op.exec(at) : shared; };
    return {seeds_[at],
            offsets_[at],
            own_or(top_ks_, shared_.top_k),
            own_or(temperatures_, shared_.temperature),
            own_or(top_ps_, shared_.top_p),
            own_or(min_ps_, shared_.min_p)};
  }

 private:
  View<const int64_t> seeds_;
  View<const int64_t> offsets_;
  Optional<WideningRead<int32_t, int64_t>> top_ks_;
  Optional<PerThreadRead<float>> temperatures_;
  Optional<PerThreadRead<float>> top_ps_;
  Optional<PerThreadRead<float>> min_ps_;
  SamplingOptions shared_;
};

}  // namespace lanefuse::detail
