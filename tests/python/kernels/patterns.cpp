#include <lanefuse/kernel.h>
#include <lanefuse/ops/norm/rms_norm.h>

namespace lf = lanefuse;

namespace {

struct SizeWrite {
  lf::View<int32_t> sizes;

  [[nodiscard]] LF_FN lf::Extent extent() const { return sizes.extent(); }
  LF_FN void exec(lf::Position key, lf::Group group) const { sizes[key] = group.size; }
};

}  // namespace

namespace outer::inner {

/// @tensors x[..., H, W]; y[..., 1, W]
/// @scratch lf::column_reduce_scratch_bytes<T>(x.extent())
template <class T>
void column_max(lf::Stream stream, const lf::View<T>& y, const lf::Scratch& scratch,
                const lf::View<const T>& x) {
  lf::execute_column_reduce(stream, scratch, lf::PerThreadRead{x}, lf::Max<T>{}, lf::PerThreadWrite{y});
}

}  // namespace outer::inner

using Rgb = lf::Pixel<uint8_t, 3>;

/// @tensors in[H, W, 3]; out[W, H, 3]
void turned(lf::Stream stream, const lf::View<const Rgb>& in, const lf::View<lf::Pixel<float, 3>>& out,
            float scale = 0.5F, int8_t offset = 2) {
  const auto read = lf::PerThreadRead{in.transpose(0, 1)};
  lf::execute_operations(stream, read, lf::Cast<float>{}, lf::Mul{scale}, lf::Add{static_cast<float>(offset)},
                         lf::PerThreadWrite{out});
}

/// @tensors sizes[groups]
/// @scratch lf::partition_scratch_bytes(keys.shape()[0], groups)
void group(lf::Stream stream, const lf::Scratch& scratch, const lf::View<const int32_t>& keys,
           [[maybe_unused]] int groups, const lf::View<int32_t>& places, const lf::View<int32_t>& sizes) {
  lf::execute_partition(stream, scratch, lf::PerThreadRead{keys}, lf::PerThreadWrite{places},
                        SizeWrite{sizes});
}

void normalize(lf::Stream stream, const lf::ConstAnyView& x, const lf::AnyView& y) {
  lf::rms_norm(stream, {.x = x, .out = y});
}
