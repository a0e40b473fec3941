#include <lanefuse/kernel.h>

namespace lf = lanefuse;

namespace {

struct NextColumn {
  lf::View<const float> view;

  [[nodiscard]] LF_FN lf::Extent extent() const { return view.extent(); }
  [[nodiscard]] LF_FN float exec(lf::Position at) const { return view[{at.x + 1, at.y, at.z}]; }
};

/// Its hook promises the view's own elements.
struct Doubled {
  lf::View<const float> view;

  [[nodiscard]] LF_FN float exec(lf::Position at) const { return 2 * view[at]; }
  [[nodiscard]] LF_FN const lf::View<const float>& contiguous_data() const { return view; }
};

}  // namespace

void faulty(lf::Stream stream, const lf::View<const float>& x, int fault, const lf::View<float>& y) {
  if (fault == 0) lf::execute_operations(stream, NextColumn{x}, lf::PerThreadWrite{y});
  if (fault == 1) lf::execute_operations(stream, Doubled{x}, lf::PerThreadWrite{y});
  if (fault == 2)
    lf::execute_operations(stream, lf::PerThreadRead{x.slice(0, 0, 3)}, lf::PerThreadWrite{y.slice(0, 0, 3)});
}
