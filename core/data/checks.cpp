#include <algorithm>
#include <cmath>
#include <ostream>
#include <utility>

#include <lanefuse/core/data/checks.h>

namespace lanefuse::detail {
namespace {

bool is_aligned(const void* address, size_t alignment) {
  return (reinterpret_cast<uintptr_t>(address) & (alignment - 1)) == 0;
}

std::string describe(const Argument& argument) {
  const Layout& layout = *argument.footprint.layout;
  return join(argument.name, " (shape ", layout.shape(), ", strides ", layout.strides(), ", at ",
              argument.footprint.data, ")");
}

void check_alone(const char* op, Device device, const Argument& argument) {
  if (argument.device != device) {
    refuse(op, argument.name, " is on ", argument.device, ", but the stream is on ", device);
  }
  if (argument.footprint.data == nullptr) {
    refuse(op, argument.name, " has shape ", argument.footprint.layout->shape(), " but a null pointer");
  }
  if (!is_aligned(argument.footprint.data, argument.alignment)) {
    refuse(op, describe(argument), " is not aligned to its elements' ", argument.alignment, " bytes");
  }
  if (argument.written && provably_overlaps_itself(*argument.footprint.layout)) {
    refuse(op, describe(argument), " is an output, but overlaps itself");
  }
}

void check_pair(const char* op, const Argument& a, const Argument& b) {
  if ((!a.written && !b.written) || b.is_empty()) return;
  const bool may_share = a.written != b.written && a.name.chain == b.name.chain &&
                         a.name.plane == b.name.plane && a.in_place == InPlace::kAllowed &&
                         b.in_place == InPlace::kAllowed;
  if (may_share && same_elements(a.footprint, b.footprint)) return;
  if (provably_overlap(a.footprint, b.footprint)) {
    refuse(op, describe(a), " overlaps ", describe(b),
           may_share ? "; they must be apart or exactly the same" : "; they must be apart");
  }
}

/// The element at this place in row-major order.
Dims index_in(Dims shape, int64_t place) {
  for (int dim = shape.rank() - 1; dim >= 0; --dim) place /= std::exchange(shape[dim], place % shape[dim]);
  return shape;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const ArgumentName& name) {
  if (name.plane >= 0) out << "plane " << name.plane << " of ";
  out << name.text;
  if (name.number > 0) out << ' ' << name.number;
  return name.chain > 0 ? out << " of chain " << name.chain : out;
}

void check_pointers_and_overlap(const char* op, Device device, std::span<const Argument> arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].is_empty()) continue;
    check_alone(op, device, arguments[i]);
    for (const Argument& earlier : arguments.first(i)) check_pair(op, arguments[i], earlier);
  }
}

void check_scratch(const char* op, const Scratch& scratch, size_t bytes) {
  if (bytes == 0) return;
  const int64_t given = scratch.data() == nullptr ? 0 : scratch.extent().elements();
  if (std::cmp_less(given, bytes)) {
    refuse(op, "scratch must have at least ", bytes, " bytes, but has ", given);
  }
  if (!layout_of(scratch).is_dense() || !is_aligned(scratch.data(), 16)) {
    refuse(op, describe({{"scratch"}, scratch}), " must be dense and 16-byte aligned");
  }
}

void check_dtype(const char* op, const Argument& view, std::span<const DType> dtypes) {
  if (!view.is_given() || !view.dtype) refuse(op, view.name, " is required, but was not given");
  if (std::ranges::find(dtypes, *view.dtype) != dtypes.end()) return;
  std::string choices;
  for (const DType dtype : dtypes) {
    if (!choices.starts_with(join(dtype))) choices += join(choices.empty() ? "" : " or ", dtype);
  }
  refuse(op, view.name, " must have dtype ", choices, ", but has ", *view.dtype);
}

void check_dtype(const char* op, const char* name, const ConstAnyView& view,
                 std::initializer_list<DType> dtypes) {
  check_dtype(op, {{name}, view}, dtypes);
}

void check_view(const char* op, const char* name, const ConstAnyView& view, const Dims& shape,
                std::initializer_list<DType> dtypes) {
  check_dtype(op, name, view, dtypes);
  if (view.shape() != shape) refuse(op, name, " must have shape ", shape, ", but has ", view.shape());
}

void check_values(const char* op, const char* name, const ConstAnyView& view, const Range& range) {
  if (!view.is_given() || view.device() != Device::cpu()) return;
  const Extent extent = view.extent();
  DTypeSet<float, int32_t, int64_t>::dispatch(view.dtype(), [&]<class T>(T) {
    const View<const T> values = view.as<T>();
    for (int64_t row = 0; row < extent.rows(); ++row) {
      for (Position at{0, row % extent.height, row / extent.height}; at.x < extent.width; ++at.x) {
        const T value = values[at];
        const bool is_below = range.most ? value <= *range.most : std::isfinite(value);
        if ((value >= range.least && is_below) || (range.also && value == *range.also)) continue;
        refuse(op, name, index_in(view.shape(), row * extent.width + at.x), " must be ",
               range.also ? join(*range.also, " or ") : "",
               range.most ? join("from ", range.least, " to ", *range.most)
                          : join("finite and ", range.least, " or more"),
               ", but is ", value);
      }
    }
  });
}

Layout as_column(const char* op, const char* rows_name, const Dims& shape, const char* name,
                 const Layout& layout) {
  Dims wanted = shape;
  if (wanted.rank() > 0) wanted[wanted.rank() - 1] = 1;
  const Layout column = layout.shape().rank() + 1 == wanted.rank() ? layout.with_channel_dim() : layout;
  if (column.shape() != wanted) {
    refuse(op, name, " must have one value for each row of ", rows_name, " of shape ", shape,
           ", but has shape ", layout.shape());
  }
  return column;
}

void check_rank(const char* op, const char* name, const ConstAnyView& view, int rank, const char* meaning) {
  if (view.shape().rank() != rank) refuse(op, name, " must have shape ", meaning, ", but has ", view.shape());
}

}  // namespace lanefuse::detail
