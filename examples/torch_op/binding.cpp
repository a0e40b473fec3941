#include <lanefuse/python/kernel_binding.h>

#include "soft_cap.h"

NB_MODULE(my_kernels, module) {  // NOLINT: nanobind's own code.
  lf::python::define_kernel(module, "soft_cap", {"x", "cap", "y"},
                            [](auto stream, const lf::View<const lf::bf16>& x, float cap,
                               const lf::View<float>& y) { soft_cap(stream, x, cap, y); });
}
