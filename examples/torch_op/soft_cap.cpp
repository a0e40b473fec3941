#include <lanefuse/kernel.h>

#include "soft_cap.h"

namespace {

struct SoftCap {
  float cap;

  [[nodiscard]] LF_FN auto exec(auto x) const { return lf::tanh(x / cap) * cap; }
};

}  // namespace

void soft_cap(lf::Stream stream, const lf::View<const lf::bf16>& x, float cap, const lf::View<float>& y) {
  lf::execute_operations(stream, lf::PerThreadRead{x}, SoftCap{cap}, lf::PerThreadWrite{y});
}
