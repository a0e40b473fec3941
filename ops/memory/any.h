#pragma once

#include <lanefuse/core/data/checks.h>
#include <lanefuse/core/execution_model/operations/widening_read.h>
#include <lanefuse/ops/memory/per_thread.h>

// The shipped ops' arguments as Reads and Writes.

namespace lanefuse::detail {

template <class T>
PerThreadRead<T> read_as(const ConstAnyView& view) {
  return {view.is_given() ? view.as<T>() : View<const T>()};
}

template <class T>
PerThreadWrite<T> write_as(const AnyView& view) {
  return {view.is_given() ? view.as<T>() : View<T>()};
}

template <class T>
Optional<PerThreadRead<T>> read_if_given(const ConstAnyView& view) {
  return {read_as<T>(view), view.is_given()};
}

template <class T>
Optional<PerThreadWrite<T>> write_if_given(const AnyView& view) {
  return {write_as<T>(view), view.is_given()};
}

}  // namespace lanefuse::detail
