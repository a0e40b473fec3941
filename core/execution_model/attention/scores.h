#pragma once

#include <optional>
#include <tuple>

#include <lanefuse/core/execution_model/operations/hooks.h>
#include <lanefuse/core/math/functions.h>

// From a product of a query and a key to its score.

namespace lanefuse {

/// Whose scores an Operation is given.
struct Query {
  int32_t sequence;
  int32_t head;
  int32_t position;  ///< Among its sequence's keys.
};

namespace detail {

/// Where nothing but the softmax looks at the scores, a positive scale waits until then, as its rate. That
/// spares each score a multiplication.
struct ScoreScale {
  float scale;
  float rate;
  float cap;  ///< 0 for none.
  float inverse_cap;

  static ScoreScale of(float scale, std::optional<float> cap, bool has_changing_steps) {
    const bool waits = !cap && !has_changing_steps && scale >= 0x1p-100F && scale <= 0x1p100F;
    return {waits ? 1 : scale, waits ? scale : 1, cap.value_or(0), 1 / cap.value_or(1)};
  }

  template <class V>
  [[nodiscard]] LF_FN V capped(V score) const {
    return cap * lanefuse::tanh(score * inverse_cap);
  }
};

template <class Op>
concept MasksScores = Takes<Op, Query, int32_t>;

template <class Op>
consteval bool check_score_step() {
  if constexpr (MasksScores<Op>) {
    constexpr bool kGivesBool = std::same_as<ResultOf<Op, Query, int32_t>, bool>;
    static_assert(kGivesBool, "lanefuse: a mask's exec(query, key) must return a bool");
    return kGivesBool && check_compute<Op, Query, int32_t>();
  } else {
    constexpr bool kChanges = Takes<Op, float, Query, int32_t>;
    static_assert(
        kChanges,
        "lanefuse: a step of attention needs a const exec(score, query, key) that gives a new score, or "
        "an exec(query, key) that says whether the key is seen");
    if constexpr (kChanges) return check_compute<Op, float, Query, int32_t>();
    return false;
  }
}

/// A user's Operations. Keys and scores may be vectors.
template <TF kFusion, class... Steps>
struct ScoreSteps {
  static constexpr TF kThreadFusion = kFusion;
  static constexpr bool kAreNone = sizeof...(Steps) == 0;
  static constexpr bool kMask = (MasksScores<Steps> || ...);
  static constexpr bool kChange = (!MasksScores<Steps> || ...);

  std::tuple<Steps...> steps;

  [[nodiscard]] LF_FN auto sees(Query query, auto key) const {
    const auto shown_by = [&]<class Step>(const Step& step) {
      if constexpr (MasksScores<Step>) {
        return lanefuse::apply(step, query, key);
      } else {
        return true;
      }
    };
    return std::apply([&](const auto&... step) { return (shown_by(step) && ... && true); }, steps);
  }

  /// −∞ where a mask hides the key.
  template <class V>
  [[nodiscard]] LF_FN V applied(V score, Query query, auto key) const {
    [[maybe_unused]] const auto change_by = [&]<class Step>(const Step& step) {
      if constexpr (!MasksScores<Step>) score = lanefuse::apply(step, score, query, key);
    };
    std::apply([&](const auto&... step) { (change_by(step), ...); }, steps);
    return lanefuse::select(sees(query, key), score, -kInfinity);
  }
};

}  // namespace detail
}  // namespace lanefuse
