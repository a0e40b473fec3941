#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>

#include "conversions.h"
#include "recording.h"

// How a shipped op and its object reach Python. Both take the op's views and then its options, in the order
// of its Spec. The scratch comes from torch's allocator.

namespace lanefuse::python::detail {

template <class Args>
class BoundOp {
  using Fields = lanefuse::detail::Signature<Args>;

 public:
  static void define(nb::module_& module) {
    module.def(Fields::kSpec.name, [](const nb::args& arguments) { run(arguments, nullptr); });
    if (Fields::kSpec.object == nullptr) return;
    nb::class_<BoundOp>(module, Fields::kSpec.object)
        .def("__init__", [](BoundOp* op, const nb::kwargs& config) { new (op) BoundOp(config); })
        .def("__call__",
             [](const BoundOp& op, const nb::args& arguments) { run(arguments, op.plans_.get()); })
        .def("plan_count", [](const BoundOp& op) { return lanefuse::detail::plan_count(*op.plans_); });
  }

 private:
  /// Each call brings the options again. They are converted here only to refuse wrong ones early.
  explicit BoundOp(const nb::kwargs& config) {
    const char* const object = Fields::kSpec.object;
    lanefuse::detail::Commitments commitments;
    auto* size = commitments.sizes.data();
    for (const auto& rule : Fields::kSpec.commitments)
      *size++ = FromPython<Commitment<int64_t>>::convert({object, rule.name}, config[rule.name]);
    commitments.dtype = FromPython<Commitment<DType>>::convert({object, "dtype"}, config["dtype"]);
    Args unused;
    converted(object, Fields::options(unused), [&](const char* name) { return config[name]; });
    plans_ = lanefuse::detail::make_plan_cache(commitments);
  }

  /// A value for each option, from `object_for(name)`.
  template <class... Types>
  static auto converted([[maybe_unused]] const char* op, std::tuple<Types&...> /*options*/,
                        [[maybe_unused]] const auto& object_for) {
    [[maybe_unused]] const auto* next = Fields::kSpec.options.begin();
    [[maybe_unused]] const auto convert = [&]<class T>(std::type_identity<T> /*type*/) {
      const lanefuse::detail::OptionRule& rule = *next++;
      if constexpr (std::is_enum_v<T>) {
        return static_cast<T>(place_among(rule.choices, {op, rule.name}, object_for(rule.name)));
      } else {
        return FromPython<T>::convert({op, rule.name}, object_for(rule.name));
      }
    };
    // Braces, so that they are converted in order.
    return std::tuple<decltype(convert(std::type_identity<Types>{}))...>{
        convert(std::type_identity<Types>{})...};
  }

  static void run(const nb::args& arguments, lanefuse::detail::PlanCache* plans) {
    const lanefuse::detail::Spec& spec = Fields::kSpec;
    check_count(spec.name, spec.views.size() + spec.options.size(), arguments.size());
    size_t taken = 0;
    const auto next = [&](const char* /*name*/) { return arguments[taken++]; };
    Args args;
    const auto convert = [&]<class View>(View& view) {
      const char* const name = spec.views.begin()[taken].name;
      view = FromPython<View>::convert({spec.name, name}, next(name));
    };
    std::apply([&](auto&... view) { (convert(view), ...); }, Fields::views(args));
    const auto options = converted(spec.name, Fields::options(args), next);
    Fields::options(args) = options;
    const Device device = device_among(Fields::views(args));
    TorchScratch scratch(device, [&]() -> size_t {
      if constexpr (lanefuse::detail::TakesScratch<Args>) return scratch_bytes(args);
      return 0;
    }());
    if constexpr (lanefuse::detail::TakesScratch<Args>) args.scratch = scratch.view();
    on_current_stream(spec.name, device,
                      [&](auto stream) { lanefuse::detail::run_prebuilt(stream, args, plans); });
#if LANEFUSE_HAS_CPU
    if (Recording::active() != nullptr) {
      const auto kept = std::make_shared<TorchScratch>(std::move(scratch));
      Recording::active()->add(arguments, [args, options, kept](CpuStream stream) mutable {
        Fields::options(args) = options;  // Some are spans.
        lanefuse::detail::run_prebuilt(stream, args, nullptr);
      });
    }
#endif
  }

  std::shared_ptr<lanefuse::detail::PlanCache> plans_;
};

}  // namespace lanefuse::python::detail
