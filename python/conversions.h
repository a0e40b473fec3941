#pragma once

#include <lanefuse/core/execution_model/call/spec.h>
#include <lanefuse/ops/image/box.h>
#include <lanefuse/ops/quant/dequantize.h>
#include <lanefuse/ops/quant/weight.h>
#include <lanefuse/python/kernel_binding.h>

// The shipped ops' own types of option, from Python.

namespace lanefuse::python::detail {

inline int place_among(std::initializer_list<const char*> choices, Parameter parameter, nb::handle object) {
  const std::string text = object.is_none() ? "none" : text_of(object);
  for (const char* const& choice : choices) {
    if (text == choice) return static_cast<int>(&choice - choices.begin());
  }
  std::string all;
  for (const char* choice : choices) all += lanefuse::detail::join(all.empty() ? "'" : " or '", choice, "'");
  refuse(parameter.op, parameter.name, " must be ", all, ", but is ", nb::repr(object).c_str());
}

template <>
struct FromPython<DType> {
  static DType convert(Parameter parameter, nb::handle object) {
    const std::string name = text_of(object);
    const auto* const found = std::ranges::find(kTorchTypes, name, &TorchType::name);
    if (found == kTorchTypes.end())
      refuse(parameter.op, parameter.name, " must be a torch dtype that lanefuse takes, but is ", name);
    return found->dtype;
  }
};

template <class T>
struct FromPython<Commitment<T>> {
  static Commitment<T> convert(Parameter parameter, nb::handle object) {
    return object.is_none() ? Commitment<T>() : FromPython<T>::convert(parameter, object);
  }
};

inline WeightFormat format_named(const char* op, nb::handle name) {
  const auto& choices = lanefuse::detail::Signature<DequantizeArgs>::kSpec.options.begin()->choices;
  return static_cast<WeightFormat>(place_among(choices, {op, "format"}, name));
}

/// A tensor, or a quantised weight's format, codes, scales and zeros.
template <>
struct FromPython<AnyWeight> {
  static AnyWeight convert(Parameter parameter, nb::handle object) {
    if (!nb::isinstance<nb::tuple>(object) || nb::len(object) != 4) return view_of(parameter, object);
    const auto part = [&](int place) { return view_of(parameter, object[place]); };
    return QuantizedWeight(format_named(parameter.op, object[0]), part(1), part(2), part(3));
  }
};

template <>
struct FromPython<std::span<const Box>> {
  static std::vector<Box> convert(Parameter parameter, nb::handle object) {
    const AnyView view = view_of(parameter, object);
    const int64_t count = view.shape().rank() > 0 ? view.shape()[0] : 0;
    lanefuse::detail::check_view(parameter.op, parameter.name, view, {count, 4}, {DType::i32, DType::i64});
    if (view.device() != Device::cpu())
      refuse(parameter.op, parameter.name, " must be on the CPU, but is on ", view.device());
    std::vector<Box> boxes;
    lanefuse::detail::DTypeSet<int32_t, int64_t>::dispatch(view.dtype(), [&]<class T>(T) {
      const View<T> numbers = view.as<T>();
      for (int64_t y = 0; y < count; ++y)
        boxes.push_back({numbers[{0, y}], numbers[{1, y}], numbers[{2, y}], numbers[{3, y}]});
    });
    return boxes;
  }
};

}  // namespace lanefuse::python::detail
