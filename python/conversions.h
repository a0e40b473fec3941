#pragma once

#include <lanefuse/ops/image/box.h>
#include <lanefuse/ops/moe/fused_moe.h>
#include <lanefuse/ops/norm/gelu_and_mul.h>
#include <lanefuse/python/kernel_binding.h>

// The shipped ops' own types of option, from Python.

namespace lanefuse::python::detail {

// In the order of the enumerators.
inline std::array<std::string, 2> choices(ScoringFunc /*type*/) { return {"softmax", "sigmoid"}; }
inline std::array<std::string, 2> choices(GeluApproximation /*type*/) { return {"none", "tanh"}; }
inline std::array<std::string, 3> choices(ExpertActivation /*type*/) { return {"silu", "gelu", "gelu_tanh"}; }

template <class Choice>
  requires requires { choices(Choice{}); }
struct FromPython<Choice> {
  static Choice convert(Parameter parameter, nb::handle object) {
    const auto names = choices(Choice{});
    const auto* const found = std::ranges::find(names, text_of(object));
    if (found != names.end()) return static_cast<Choice>(found - names.begin());
    std::string all;
    for (const std::string& name : names)
      all += lanefuse::detail::join(all.empty() ? "'" : " or '", name, "'");
    refuse(parameter.op, parameter.name, " must be ", all, ", but is ", nb::repr(object).c_str());
  }
};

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
