#include <lanefuse/kernel.h>

// A program of nine operands, in the form that the docs give. With ALL_AUTO, nvcc 13.0 aborts.

namespace lf = lanefuse;

struct SumOfEight {
  static constexpr auto kKind = lf::RowKind::kColumnwise;

#ifdef ALL_AUTO
  LF_FN void exec(auto& row, auto a, auto b, auto c, auto d, auto e, auto f, auto g, auto h, auto y) const {
#else
  template <class Y>
  LF_FN void exec(auto& row, auto a, auto b, auto c, auto d, auto e, auto f, auto g, auto h, Y y) const {
#endif
      row.store(y, row.load(a) + row.load(b) + row.load(c) + row.load(d) + row.load(e) + row.load(f) +
                       row.load(g) + row.load(h));
}
}
;

void sum_of_eight(lf::Stream stream, const lf::View<float>& values) {
  const lf::PerThreadRead x{values};
  lf::execute_rows<lf::TF::DISABLED>(stream, SumOfEight{}, x, x, x, x, x, x, x, x,
                                     lf::PerThreadWrite{values});
}
