#pragma once

#include <cstddef>
#include <utility>

#include <lanefuse/core/annotation.h>

// A tuple for row values. They nest deeply, and checking std::tuple's constructors at each level would take
// much of a kernel's time to compile.

namespace lanefuse::detail {

template <size_t kIndex, class T>
struct ListItem {
  T value;
};

template <class Indices, class... Types>
struct IndexedValues;
template <size_t... kIndex, class... Types>
struct IndexedValues<std::index_sequence<kIndex...>, Types...> : ListItem<kIndex, Types>... {};

template <class... Types>
using ValueList = IndexedValues<std::index_sequence_for<Types...>, Types...>;

template <class... Types>
LF_FN ValueList<Types...> list_of(const Types&... values) {
  return {{values}...};
}

template <size_t kIndex, class T>
LF_FN const T& item(const ListItem<kIndex, T>& list) {
  return list.value;
}

}  // namespace lanefuse::detail
