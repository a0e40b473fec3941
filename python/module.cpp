#include <lanefuse/ops/all.h>

#include "compiled_kernel.h"
#include "plain_calls.h"
#include "shipped_binding.h"

// lanefuse._core: each shipped op and object, as a kernel that fills tensors which Python has allocated.

namespace lanefuse::python::detail {
namespace {

/// Each backend that was built, and what it runs on here.
nb::dict backends() {
  nb::dict all;
#if LANEFUSE_HAS_CPU
  all["cpu"] = hardware_name(CpuStream{});
#endif
#if LANEFUSE_HAS_CUDA
  all["cuda"] = cuda_device_count() > 0 ? nb::cast(hardware_name(CudaStream{})) : nb::none();
#endif
  return all;
}

/// Sets the calling thread's, and returns the one before.
nb::object exchange_matching(nb::handle unit) {
  const Matching before = current_matching();
  Matching wanted = Matching::kNone;
  if (!unit.is_none()) {
    constexpr std::array kUnits{Matching::kHopper, Matching::kBlackwell, Matching::kAmpere,
                                Matching::kAmpere};
    wanted = kUnits[place_among({"hopper", "blackwell", "ampere", "ada"}, {"matching", "unit"}, unit)];
  }
  const nb::handle thread_state = PyThreadState_GetDict();
  thread_state[matching_key()] = static_cast<int>(wanted);
  if (before == Matching::kNone) return nb::none();
  return nb::str(before == Matching::kHopper   ? "hopper"
                 : before == Matching::kAmpere ? "ampere"
                                               : "blackwell");
}

/// Each part is a shape and a dtype, as tensors may have no memory yet.
void check_quantized(nb::handle format, nb::handle codes, nb::handle scales, nb::handle zeros) {
  constexpr const char* kOp = "QuantizedWeight";
  const auto outline = [&](const char* name, nb::handle part) -> ConstAnyView {
    if (part.is_none()) return {};
    std::vector<int64_t> shape;
    for (const nb::handle size : part[0]) shape.push_back(nb::cast<int64_t>(size));
    if (shape.empty()) refuse(kOp, name, " must have 2 dimensions or more, but has shape []");
    return {nullptr, FromPython<DType>::convert({kOp, name}, part[1]), Dims(shape)};
  };
  [[maybe_unused]] const QuantizedWeight checked{format_named(kOp, format), outline("codes", codes),
                                                 outline("scales", scales), outline("zeros", zeros)};
}

void define_all(nb::module_& module) {
  torch.load();
  [&]<class... Args>(std::tuple<Args...>* /*ops*/) {
    (BoundOp<Args>::define(module), ...);
  }(static_cast<lanefuse::detail::ShippedOps*>(nullptr));
  CompiledKernel::define(module);
  Recording::define(module);
  const PlainCalls plain_calls;
  module.def("is_plain", [=](const nb::tuple& arguments) { return plain_calls.is_plain(arguments, true); });
  module.def("is_plain_but_for_autograd",
             [=](const nb::tuple& arguments) { return plain_calls.is_plain(arguments, false); });
  module.def("is_addressable", [=](nb::handle value) { return plain_calls.is_addressable(value); });
  module.def("is_intercepted", [=] { return plain_calls.is_intercepted(); });
  module.def("exchange_matching", exchange_matching, nb::arg().none());
  module.def("check_quantized", check_quantized, nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("backends", backends);
  module.attr("version") = LANEFUSE_VERSION;
}

}  // namespace
}  // namespace lanefuse::python::detail

NB_MODULE(_core, module) {  // NOLINT: nanobind's own code.
  // Op objects may live in globals, which are still there when nanobind looks for leaks.
  nanobind::set_leak_warnings(false);
  lanefuse::python::detail::define_all(module);
}
