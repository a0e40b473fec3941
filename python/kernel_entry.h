#pragma once

#include <span>
#include <tuple>
#include <utility>

#include <lanefuse/core/data/checks.h>

// Where the Python package meets a kernel that it has compiled. Such a library needs no header of Python's.

namespace lanefuse::python::detail {

/// One argument. The kernel's own parameter says which member counts.
struct Value {
  const char* name = nullptr;
  AnyView view;
  double real = 0;
  int64_t integer = 0;
};

struct Call {
  const char* op;
  std::span<const Value> values;  ///< For each parameter but the stream and the scratch.
  void* scratch_owner;
  Scratch (*allocate_scratch)(void* owner, size_t bytes);
};

/// The type of a library's `lanefuse_entry`.
template <AnyStream Stream>
using Entry = void(Stream, const Call&);

template <class T>
T value_as(const char* op, const Value& value) {
  if constexpr (std::same_as<T, bool>) {
    return value.integer != 0;
  } else if constexpr (std::integral<T>) {
    if (!std::in_range<T>(value.integer)) {
      lanefuse::detail::refuse(op, value.name, " must be from ", +std::numeric_limits<T>::min(), " to ",
                               +std::numeric_limits<T>::max(), ", but is ", value.integer);
    }
    return static_cast<T>(value.integer);
  } else if constexpr (std::floating_point<T>) {
    return static_cast<T>(value.real);
  } else if constexpr (requires { typename T::Element; }) {
    using Element = std::remove_const_t<typename T::Element>;
    using Channel = lanefuse::detail::ChannelOf<Element>;
    lanefuse::detail::check_dtype(op, value.name, value.view, {kDTypeOf<Channel>});
    if constexpr (std::same_as<Element, Channel>) {
      return value.view.as<Channel>();
    } else {
      constexpr int kChannels = lanefuse::detail::kChannelsOf<Element>;
      const Dims& shape = value.view.shape();
      if (shape.rank() == 0 || shape[shape.rank() - 1] != kChannels)
        lanefuse::detail::refuse(op, value.name, " must have shape [..., ", kChannels, "], but has ", shape);
      return as_pixels<kChannels>(value.view.as<Channel>());
    }
  } else {
    return value.view;
  }
}

/// `scratch_bytes` takes the function's arguments after the stream, with an empty scratch.
template <class Stream, class... Types>
void enter(Stream stream, const Call& call, void (*function)(Stream, Types...), const auto& scratch_bytes) {
  constexpr size_t kValues = (size_t{!std::same_as<std::remove_cvref_t<Types>, Scratch>} + ...);
  if (call.values.size() != kValues) {
    lanefuse::detail::refuse(call.op, "its text seems to have ", call.values.size(),
                             " views and scalars, but the compiler finds ", kValues);
  }
  const Value* next = call.values.data();
  const auto convert = [&]<class T>(std::type_identity<T> /*type*/) {
    if constexpr (std::same_as<T, Scratch>) {
      return Scratch();
    } else {
      return value_as<T>(call.op, *next++);
    }
  };
  // Braces, so that they are converted in order.
  std::tuple<std::remove_cvref_t<Types>...> arguments{
      convert(std::type_identity<std::remove_cvref_t<Types>>{})...};
  if constexpr ((std::same_as<std::remove_cvref_t<Types>, Scratch> || ...))
    std::get<Scratch>(arguments) =
        call.allocate_scratch(call.scratch_owner, std::apply(scratch_bytes, arguments));
  std::apply([&](auto&... argument) { function(stream, argument...); }, arguments);
}

}  // namespace lanefuse::python::detail
