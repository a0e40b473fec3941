#pragma once

#include <type_traits>
#include <utility>

#include <lanefuse/core/annotation.h>

namespace lanefuse::detail {

template <class Body, int... kIndex>
LF_FN auto with_indices(const Body& body, std::integer_sequence<int, kIndex...> /*indices*/) {
  return body(std::integral_constant<int, kIndex>{}...);
}

/// Calls `body(0, 1, ..., kCount - 1)`, each as a constant.
template <int kCount, class Body>
LF_FN auto with_indices(const Body& body) {
  return with_indices(body, std::make_integer_sequence<int, kCount>{});
}

}  // namespace lanefuse::detail
