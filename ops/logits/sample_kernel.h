#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/row/execute_rows.h>
#include <lanefuse/core/math/random.h>
#include <lanefuse/ops/logits/sampling_options.h>

namespace lanefuse::detail {

/// Whether a value comes before `bar` in the order of greatest first, and then of lowest column.
LF_FN auto is_ahead(const auto& values, const auto& columns, float bar, int32_t bars_column) {
  return values > bar || (values == bar && columns < bars_column);
}

/// Nothing is sorted. A token is drawn, and kept if those ahead of it weigh less than top_p. If they don't,
/// the next draw is among just those.
struct Sample {
  static constexpr bool kFewKernels = true;
  static constexpr int32_t kNoToken = INT32_MAX;

  static LF_FN void exec(auto& row, auto x, auto entries, auto options, auto ids) {
    auto logits = row.keep(row.load(x));
    const SamplingOptions own = options[0];
    const float top = row.max(logits);
    if (!(top > -kInfinity) || !own.are_valid()) return row.store_at(ids, 0, int64_t{-1});
    if (own.temperature == 0.0F)
      return row.store_at(ids, 0,
                          int64_t{row.min(lanefuse::select(logits == top, row.columns(), +kNoToken))});

    if (own.top_k > 0 && own.top_k < row.length()) {
      const auto [bar, last] = row.kth(logits, own.top_k);
      const auto again = row.keep(row.load(x));  // A GPU had no room for them beside the selection's own.
      const auto is_kept = is_ahead(again, row.columns(), bar, static_cast<int32_t>(last) + 1);
      row.update(logits, lanefuse::select(is_kept, again, -kInfinity));
    }
    const float scale = lanefuse::min(1.0F / own.temperature, std::numeric_limits<float>::max());
    const auto weight_of = [&](const auto& logit) {
      return lanefuse::select(logit == top, 1.0F, lanefuse::exp_neg_abs((logit - top) * scale));
    };
    auto weights = row.keep(weight_of(logits));
    row.store_at(
        ids, 0,
        int64_t{draw(row, weights, own, [&](int32_t token) { return weight_of(widened(entries[token])); })});
  }

 private:
  static LF_FN int32_t draw(auto& row, auto& weights, const SamplingOptions& own, const auto& weight_at) {
    const auto columns = row.columns();
    float left = row.sum(weights);
    const float most_ahead = own.top_p * left;
    if (own.min_p > 0.0F) {
      row.update(weights, lanefuse::select(weights >= own.min_p, weights, 0.0F));
      left = row.sum(weights);
    }
    for (int32_t round = 0;; ++round) {
      const float mark = RandomUniform{own.seed, own.offset}.exec(round) * left;
      const auto running = row.scan(PlainSum{}, weights);
      const int32_t token = row.min(lanefuse::select(running > mark && weights > 0.0F, columns, +kNoToken));
      if (token == kNoToken) continue;  // The running sum was rounded to below the mark.
      if (own.top_p == 1.0F) return token;
      row.update(weights,
                 lanefuse::select(is_ahead(weights, columns, weight_at(token), token), weights, 0.0F));
      left = row.sum(weights);
      if (left < most_ahead || left == 0.0F) return token;
    }
  }
};

template <>
struct Definition<SampleArgs> {
  static void check(const SampleArgs& args) {
    const Extent extent = args.logits.extent();
    if (extent.width >= Sample::kNoToken || (extent.width == 0 && extent.rows() > 0))
      refuse(name_of(args), "logits must have from 1 to 2^31 - 2 tokens, but has shape ",
             args.logits.shape());
    if (std::isinf(args.temperature))
      refuse(name_of(args), "temperature must be finite, but is ", args.temperature);
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const SampleArgs& args) {
    check_values(name_of(args), "temperatures", args.temperatures, {0});
    check_values(name_of(args), "top_ks", args.top_ks, {0});
    check_values(name_of(args), "top_ps", args.top_ps, {0, 1});
    check_values(name_of(args), "min_ps", args.min_ps, {0, 1});
    execute_rows<kFusion>(stream, Sample{}, read_as<T>(args.logits), PerRow{read_as<T>(args.logits)},
                          PerRow{SamplingOptionsRead(args)},
                          PerRow{write_as<int64_t>(with_unit_dims(args.ids, 1))});
  }
};

}  // namespace lanefuse::detail
