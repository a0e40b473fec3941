#include <lanefuse/ops/all.h>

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

void define_all(nb::module_& module) {
  torch.load();
  [&]<class... Args>(std::tuple<Args...>* /*ops*/) {
    (BoundOp<Args>::define(module), ...);
  }(static_cast<lanefuse::detail::ShippedOps*>(nullptr));
  const PlainCalls plain_calls;
  module.def("is_plain", [=](const nb::tuple& arguments) { return plain_calls.is_plain(arguments); });
  module.def("is_addressable", [=](nb::handle value) { return plain_calls.is_addressable(value); });
  module.def("is_intercepted", [=] { return plain_calls.is_intercepted(); });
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
