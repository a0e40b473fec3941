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
    const int place = place_among({"hopper", "blackwell", "ampere", "ada"}, {"matching", "unit"}, unit);
    wanted = place < 2 ? Matching::kHopper : Matching::kAmpere;
  }
  const nb::handle thread_state = PyThreadState_GetDict();
  thread_state[matching_key()] = static_cast<int>(wanted);
  if (before == Matching::kNone) return nb::none();
  return nb::str(before == Matching::kHopper ? "hopper" : "ampere");
}

void define_all(nb::module_& module) {
  torch.load();
  [&]<class... Args>(std::tuple<Args...>* /*ops*/) {
    (BoundOp<Args>::define(module), ...);
  }(static_cast<lanefuse::detail::ShippedOps*>(nullptr));
  CompiledKernel::define(module);
  const PlainCalls plain_calls;
  module.def("is_plain", [=](const nb::tuple& arguments) { return plain_calls.is_plain(arguments); });
  module.def("is_addressable", [=](nb::handle value) { return plain_calls.is_addressable(value); });
  module.def("is_intercepted", [=] { return plain_calls.is_intercepted(); });
  module.def("exchange_matching", exchange_matching, nb::arg().none());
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
