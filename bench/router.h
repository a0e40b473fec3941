#pragma once

#include "case_parts.h"

namespace bench {

/// The routing that a MoE workload describes. Sizes that it doesn't have are 0.
struct Router {
  int64_t tokens;
  int64_t width;
  int experts;
  int choices;
  bool renormalize;
  bool sigmoid;  ///< With a correction bias, as in the models that use it.
  int groups;
  int top_groups;
  bool skewed;

  explicit Router(const Workload& workload)
      : renormalize(workload.option("renormalize") == "ON"),
        sigmoid(workload.option("scoring_func") == "sigmoid"),
        groups(std::stoi(workload.option("num_groups", "1"))),
        top_groups(std::stoi(workload.option("top_groups", "1"))),
        skewed(workload.name.ends_with("-skewed")) {
    auto sizes = workload.sizes;
    tokens = sizes["T"];
    width = sizes["H"];
    experts = static_cast<int>(sizes["E"]);
    choices = static_cast<int>(sizes["K"]);
  }

  [[nodiscard]] int64_t pairs() const { return tokens * choices; }

  /// Gumbel noise makes the top k a draw without replacement: even, or with each expert's chance inversely
  /// proportional to its place in a random order.
  [[nodiscard]] Shared<float> logits() const {
    std::vector<float> places(experts);
    std::iota(places.begin(), places.end(), 1);
    std::shuffle(places.begin(), places.end(), std::mt19937(8));
    std::vector<float> all = random_values<float>(tokens * experts, 7, 0.4999F);
    for (size_t i = 0; i < all.size(); ++i)
      all[i] = -std::log(-std::log(all[i] + 0.5F)) - (skewed ? std::log(places[i % experts]) : 4);
    return share(std::move(all));
  }

  [[nodiscard]] reference::Routing route(const std::vector<float>& scores) const {
    return reference::top_k(to_doubles(scores), experts, choices, sigmoid, renormalize,
                            {sigmoid ? to_doubles(*bias()) : Values(), size_t(groups), size_t(top_groups)});
  }

  /// Fills in what fused_topk and fused_moe share.
  template <class Args>
  Args with_options(auto& arena, Args args) const {
    args.top_k = choices;
    args.renormalize = renormalize;
    args.num_groups = groups;
    args.top_groups = top_groups;
    if (sigmoid) {
      args.scoring_func = lf::ScoringFunc::kSigmoid;
      args.correction_bias = arena.input({experts}, bias());
    }
    return args;
  }

 private:
  [[nodiscard]] Shared<float> bias() const { return random<float>(experts, 9, 0.005F); }
};

inline Shared<int32_t> as_indices(const Values& values) {
  return share(std::vector<int32_t>(values.begin(), values.end()));
}

}  // namespace bench
