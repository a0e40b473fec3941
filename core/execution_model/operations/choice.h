#pragma once

#include <tuple>
#include <utility>

#include <lanefuse/core/execution_model/operations/operation.h>

namespace lanefuse {

/// One of several Operations, which take and give the same types. One kernel then serves them all, with a
/// branch for each pack.
template <class... Ops>
class Choice {
 public:
  static constexpr bool kChooses = true;

  explicit Choice(int index, const Ops&... ops) : ops_(ops...), index_(index) {
    if (index < 0 || std::cmp_greater_equal(index, sizeof...(Ops)))
      detail::refuse("Choice", "index must be from 0 to ", sizeof...(Ops) - 1, ", but is ", index);
  }

  template <class... Values>
    requires(detail::Applicable<Ops, detail::Lane<Values>...> && ...)
  [[nodiscard]] LF_FN auto exec(Values... values) const {
    return with_chosen([&](const auto& op) { return lanefuse::apply(op, values...); });
  }

  template <size_t kAt = 0>
  [[nodiscard]] LF_FN auto with_chosen(const auto& use) const {
    if constexpr (kAt + 1 == sizeof...(Ops)) {
      return use(std::get<kAt>(ops_));
    } else {
      return index_ == kAt ? use(std::get<kAt>(ops_)) : with_chosen<kAt + 1>(use);
    }
  }

 private:
  std::tuple<Ops...> ops_;
  int index_;
};

}  // namespace lanefuse
