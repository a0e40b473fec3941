#pragma once

#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>

#include <lanefuse/core/data/checks.h>
#include <lanefuse/core/with_indices.h>
#include <lanefuse/python/tensors.h>

// Makes a function of a stream, views and options callable with PyTorch's tensors.

namespace lanefuse::python {
namespace detail {

/// `convert(parameter, object)` gives a T, or what becomes one.
template <class T>
struct FromPython {
  static T convert(Parameter parameter, nb::handle object) {
    if (T value{}; nb::try_cast(object, value)) return value;
    refuse(parameter.op, parameter.name, " must be ", description(), ", but is ", nb::repr(object).c_str());
  }

 private:
  static std::string description() {
    if constexpr (std::same_as<T, bool>) {
      return "True or False";
    } else if constexpr (std::integral<T>) {
      return lanefuse::detail::join("an integer of ", 8 * sizeof(T), " bits");
    } else if constexpr (requires { typename std::tuple_size<T>::type; }) {
      return lanefuse::detail::join(std::tuple_size_v<T>, " numbers");
    } else {
      return std::floating_point<T> ? "a number" : "of another type";
    }
  }
};

template <class Void>
struct FromPython<lanefuse::detail::ErasedView<Void>> {
  static AnyView convert(Parameter parameter, nb::handle object) { return view_of(parameter, object); }
};

template <class T>
struct FromPython<View<T>> {
  static View<T> convert(Parameter parameter, nb::handle object) {
    const AnyView view = view_of(parameter, object);
    lanefuse::detail::check_dtype(parameter.op, parameter.name, view, {kDTypeOf<T>});
    return view.as<std::remove_const_t<T>>();
  }
};

inline void check_count(const char* op, size_t wanted, size_t given) {
  if (given != wanted) refuse(op, "the kernel takes ", wanted, " arguments, but was given ", given);
}

/// A Python function's name and those of its parameters.
struct Signature {
  std::string op;
  std::vector<std::string> names;

  /// A tuple of `arguments[i]` as the i-th of the Types.
  template <class... Types>
  [[nodiscard]] auto convert(const auto& arguments) const {
    check_count(op.c_str(), sizeof...(Types), arguments.size());
    return lanefuse::detail::with_indices<sizeof...(Types)>([&](auto... i) {
      // Braces, so that the first wrong argument is the one that is refused.
      return std::tuple<decltype(FromPython<Types>::convert({}, {}))...>{
          FromPython<Types>::convert({op.c_str(), names[i].c_str()}, arguments[size_t{i}])...};
    });
  }
};

/// That of the first view that was given. The op itself refuses views on any other.
template <class... Values>
Device device_among(const std::tuple<Values...>& values) {
  std::optional<Device> found;
  const auto look_at = [&](const auto& value) {
    if constexpr (requires { value.device(); }) {
      if (!found && ConstAnyView(value).is_given()) found = value.device();
    }
  };
  std::apply([&](const auto&... value) { (look_at(value), ...); }, values);
  return found.value_or(Device::cpu());
}

template <class... Types, class Function>
void define(nb::module_& module, const Signature& signature, const Function& function) {
  module.def(signature.op.c_str(), [=](const nb::args& arguments) {
    const auto values = signature.convert<Types...>(arguments);
    on_current_stream(signature.op.c_str(), device_among(values), [&](auto stream) {
      std::apply([&](const auto&... value) { function(stream, value...); }, values);
    });
  });
}

template <class Function, class Stream, class... Types>
void define_as(void (Function::* /*call*/)(Stream, Types...) const, nb::module_& module,
               const Signature& signature, const Function& function) {
  if (signature.names.size() != sizeof...(Types)) {
    refuse(signature.op.c_str(), "the kernel has ", sizeof...(Types), " parameters after the stream, but ",
           signature.names.size(), " names");
  }
  define<std::remove_cvref_t<Types>...>(module, signature, function);
}

}  // namespace detail

/// Adds `function(stream, ...)` to a nanobind module, as a kernel for Python's lanefuse.torch_op. It is a
/// lambda whose first parameter is `auto`. Each of the others has a name in `parameters`, and is a View, an
/// AnyView or anything that nanobind converts.
template <class Function>
void define_kernel(nanobind::module_& module, const char* name, const std::vector<std::string>& parameters,
                   const Function& function) {
  using SomeStream = std::conditional_t<LANEFUSE_HAS_CPU, CpuStream, CudaStream>;
  detail::torch.load();
  detail::define_as(&Function::template operator()<SomeStream>, module, {name, parameters}, function);
}

}  // namespace lanefuse::python
