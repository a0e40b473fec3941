#include <bit>
#include <cstdlib>
#include <iomanip>
#include <utility>

#include <lanefuse/core/execution_model/gemm/tensor_core.h>
#include <lanefuse/core/testing/trial.h>

namespace lanefuse::testing {
namespace {

using detail::join;
using detail::Layout;

constexpr size_t kGuardBytes = 256;

/// Repeated, 0xffa5 is NaN in every float type and an unlikely integer.
std::byte guard_byte(size_t offset) { return offset % 2 == 0 ? std::byte{0xa5} : std::byte{0xff}; }

bool is_set(const char* variable) {
  const char* const value = std::getenv(variable);
  return value != nullptr && std::string_view(value) == "1";
}

/// A sanitizer sees no read of a guard value, whether it follows an array or fills a scratch buffer.
bool is_unguarded() { return is_set("LANEFUSE_TEST_UNGUARDED"); }

Layout placed(const Dims& shape, int channels, Placement placement) {
  Dims strides = shape;
  int64_t stride = placement.column_stride * channels;
  for (int dim = shape.rank() - 1; dim >= 0; --dim) {
    strides[dim] = stride;
    stride = stride * shape[dim] + (dim == shape.rank() - 1 ? placement.row_padding : 0);
  }
  return {shape, strides, channels};
}

/// Calls `visit(index, byte offset)` for each channel of each element, in row-major order.
template <class Visit>
void for_each_element(const Layout& layout, size_t first_byte, size_t element_size, const Visit& visit) {
  const Extent extent = layout.extent();
  size_t index = 0;
  for (int64_t row = 0; row < extent.rows(); ++row) {
    for (int64_t x = 0; x < extent.width; ++x) {
      const int64_t offset = layout.offset({x, row % extent.height, row / extent.height});
      for (int channel = 0; channel < layout.channels(); ++channel)
        visit(index++, first_byte + static_cast<size_t>(offset + channel) * element_size);
    }
  }
}

/// Each step is one to one, so a single wrong element always shows.
void mix(uint64_t& hash, uint64_t bits) { hash = std::rotl((hash + bits + 1) * 0x9e3779b97f4a7c15, 29); }

std::string describe(const Layout& layout) {
  return join("shape ", layout.shape(), ", strides ", layout.strides());
}

}  // namespace

std::optional<std::string> reason_to_skip(Backend backend) {
  if (backend == Backend::kCpu) {
    if (LANEFUSE_HAS_CPU) return std::nullopt;
    return "this build has no CPU backend";
  }
#if LANEFUSE_HAS_CUDA
  if (cuda_device_count() > 0) return std::nullopt;
  const char* const reason = "no GPU was found";
#else
  const char* const reason = "this build has no CUDA backend";
#endif
  if (is_set("LANEFUSE_REQUIRE_GPU")) throw Mismatch(join("LANEFUSE_REQUIRE_GPU=1, but ", reason));
  return reason;
}

void compare(Backend backend, const std::function<void(Trial&)>& body) {
  const Trial first = Trial::with_and_without_fusion(backend, Matching::kHopper, body);
  Matching unit = Matching::kHopper;
#if LANEFUSE_HAS_CUDA
  if (backend == Backend::kCuda) unit = detail::matching_of(CudaStream{});
#endif
  const bool has_twin = backend == Backend::kCuda && !reason_to_skip(Backend::kCpu);
  if (has_twin) first.check_same_bits({Backend::kCpu, unit, TF::ENABLED, body});
  if (detail::fingerprint == nullptr) return;
  // Fingerprints are those of Hopper's products.
  if (unit == Matching::kHopper) {
    first.add_to(*detail::fingerprint);
  } else if (has_twin) {
    Trial(Backend::kCpu, Matching::kHopper, TF::ENABLED, body).add_to(*detail::fingerprint);
  }
}

void run_alone(Backend backend, const std::function<void(Trial&)>& body) {
  Trial::with_and_without_fusion(backend, Matching::kNone, body);
}

Trial::Trial(Backend backend, [[maybe_unused]] Matching matching, TF fusion,
             const std::function<void(Trial&)>& body)
    : fusion_(fusion) {
  if (const auto reason = reason_to_skip(backend)) throw Mismatch(*reason);
#if LANEFUSE_HAS_CPU
  stream_ = CpuStream{.matching = matching};
#endif
#if LANEFUSE_HAS_CUDA
  if (backend == Backend::kCuda) stream_ = CudaStream{};
#endif
  body(*this);
  check_guards();
}

Trial Trial::with_and_without_fusion(Backend backend, Matching matching,
                                     const std::function<void(Trial&)>& body) {
  Trial fused(backend, matching, TF::ENABLED, body);
  if (fused.takes_fusion_) fused.check_same_bits({backend, matching, TF::DISABLED, body});
  return fused;
}

const Trial::Array& Trial::add(Array array, const Dims& shape, const void* values, Placement placement) {
  const size_t size = array.element_size;
  array.layout = placed(shape, array.channels, placement);
  array.first_byte = kGuardBytes + static_cast<size_t>(placement.misalignment) * size;
  const auto span =
      static_cast<size_t>(shape.rank() == 0 ? array.channels : shape[0] * array.layout.strides()[0]);
  array.initial.resize(array.first_byte + span * size + (is_unguarded() ? 0 : kGuardBytes));
  for (size_t offset = 0; offset < array.initial.size(); ++offset) array.initial[offset] = guard_byte(offset);
  if (values != nullptr) {
    for_each_element(array.layout, array.first_byte, size, [&](size_t index, size_t offset) {
      std::memcpy(&array.initial[offset], static_cast<const std::byte*>(values) + index * size, size);
    });
  }
  const Dims bytes{static_cast<int64_t>(array.initial.size())};
  if (array.use == Use::kScratch && is_unguarded()) array.initial.clear();
  const auto allocate = [&](auto stream) {
    return array.initial.empty() ? std::make_unique<Buffer<std::byte>>(stream, bytes)
                                 : std::make_unique<Buffer<std::byte>>(stream, bytes, array.initial);
  };
  array.memory = std::visit(allocate, stream_);
  return arrays_.emplace_back(std::move(array));
}

Trial::Bytes Trial::download(const Array& array) const {
  return std::visit([&](auto stream) { return array.memory->to_vector(stream); }, stream_);
}

void Trial::gather(const void* data, const Layout& layout, size_t element_size, void* to) const {
  if (layout.extent().elements() == 0) return;
  for (const Array& array : arrays_) {
    const size_t first_byte =
        reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(array.memory->data());
    if (first_byte >= array.initial.size()) continue;
    const Bytes bytes = download(array);
    return for_each_element(layout, first_byte, element_size, [&](size_t index, size_t offset) {
      std::memcpy(static_cast<std::byte*>(to) + index * element_size, &bytes.at(offset), element_size);
    });
  }
  throw Mismatch(join(name(), ": the view of ", describe(layout), " is not into one of this trial's arrays"));
}

void Trial::check_count(const Layout& layout, size_t count) const {
  if (std::cmp_not_equal(count, layout.extent().elements())) {
    throw Mismatch(join(name(), ": ", count, " values were given for shape ", layout.shape()));
  }
}

void Trial::add_to(detail::Fingerprint& fingerprint) const {
  if (std::ranges::find(arrays_, Use::kOutput, &Array::use) == arrays_.end()) return;
  for (const Array& array : arrays_) {
    const auto add = [&](uint64_t& total, const Bytes& bytes) {
      uint64_t hash = 0;
      const size_t size = array.element_size;
      for_each_element(array.layout, array.first_byte, size, [&](size_t /*index*/, size_t offset) {
        for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
          uint64_t bits = UINT64_MAX;
          if (!array.is_nan(&bytes[offset]))
            std::memcpy(&bits, &bytes[offset + done], std::min(size - done, sizeof(bits)));
          mix(hash, bits);
        }
      });
      total += hash;  // In any order, since compilers make a call's arguments in different ones.
    };
    if (array.use != Use::kScratch) add(fingerprint.inputs, array.initial);
    if (array.use == Use::kOutput) add(fingerprint.outputs, download(array));
  }
}

void Trial::check_guards() const {
  for (const Array& array : arrays_) {
    if (array.initial.empty()) continue;
    Bytes bytes = download(array);
    if (array.use != Use::kInput) {
      for_each_element(array.layout, array.first_byte, array.element_size,
                       [&](size_t /*index*/, size_t offset) {
                         std::memcpy(&bytes[offset], &array.initial[offset], array.element_size);
                       });
    }
    if (bytes != array.initial) {
      const auto at = std::ranges::mismatch(bytes, array.initial).in1 - bytes.begin();
      throw Mismatch(join(name(), ": byte ", at - static_cast<ptrdiff_t>(array.first_byte), " of array ",
                          &array - arrays_.data() + 1, " (", describe(array.layout),
                          ") was written, but is no output element"));
    }
  }
}

void Trial::check_same_bits(const Trial& other) const {
  if (arrays_.size() != other.arrays_.size())
    throw Mismatch(join(name(), " and ", other.name(), " made different arrays"));
  for (size_t number = 0; number < arrays_.size(); ++number) {
    const Array& array = arrays_[number];
    if (array.use != Use::kOutput) continue;
    const Bytes ours = download(array);
    const Bytes theirs = other.download(other.arrays_[number]);
    if (ours == theirs) continue;
    for_each_element(array.layout, array.first_byte, array.element_size, [&](size_t index, size_t offset) {
      if (std::memcmp(&ours[offset], &theirs.at(offset), array.element_size) == 0) return;
      if (array.is_nan(&ours[offset]) && array.is_nan(&theirs[offset])) return;
      throw Mismatch(join(name(), " and ", other.name(), " differ in element ", index, " of array ",
                          number + 1, " (", describe(array.layout), ")"));
    });
  }
}

std::string Trial::name() const {
  const Device device = std::visit([](auto stream) { return stream.device(); }, stream_);
  return join(device, fusion_ == TF::ENABLED ? "" : " with TF::DISABLED");
}

void Trial::fail_at(const Layout& layout, size_t index, double got, double exact) const {
  throw Mismatch(join(name(), ": element ", index, " of ", describe(layout), " is ", std::setprecision(10),
                      got, ", but should be ", exact));
}

}  // namespace lanefuse::testing
