#pragma once

#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <variant>

#include <lanefuse/core/data/scratch.h>
#include <lanefuse/core/execution_model/thread_fusion.h>
#include <lanefuse/core/testing/accuracy.h>

// Runs one test body on each backend and compares the bits. It needs no test framework: a failure is a
// thrown Mismatch.

namespace lanefuse {
namespace detail {

#if LANEFUSE_HAS_CPU && LANEFUSE_HAS_CUDA
using BuiltStream = std::variant<CpuStream, CudaStream>;
#elif LANEFUSE_HAS_CUDA
using BuiltStream = std::variant<CudaStream>;
#else
using BuiltStream = std::variant<CpuStream>;
#endif

/// Hashes of what trials were given and of what they left, the same on every platform.
struct Fingerprint {
  uint64_t inputs = 0;
  uint64_t outputs = 0;

  bool operator==(const Fingerprint&) const = default;
};

/// While this is set, compare() adds to it the run on its own backend.
inline thread_local Fingerprint* fingerprint = nullptr;

}  // namespace detail

namespace testing {

enum class Backend : uint8_t { kCpu, kCuda };

class Mismatch : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Why a backend can't run here, or nothing if it can. With LANEFUSE_REQUIRE_GPU=1 in the environment, a
/// missing GPU throws instead.
std::optional<std::string> reason_to_skip(Backend backend);

/// How to lay out an array, in elements. The default is dense and 256-byte aligned on a GPU.
/// With pixels, the misalignment and the padding count channels.
struct Placement {
  int64_t misalignment = 0;
  int64_t row_padding = 0;
  int64_t column_stride = 1;
};

class Trial;

/// Runs `body` on the backend. It runs again with TF::DISABLED if it takes a TF in Trial::run, and on the CPU
/// if the backend is CUDA. All runs must leave the same bits (any NaN equals any other), and none may change
/// an input or write outside its outputs. The CPU's stream matches the GPU, or an H100 if none is tested.
void compare(Backend backend, const std::function<void(Trial&)>& body);

/// Like compare(), but without the run on the CPU, for the few things that the backends are meant to differ
/// in. A CPU's stream matches no GPU here, so this tests its native matrix products.
void run_alone(Backend backend, const std::function<void(Trial&)>& body);

/// One run of a test body. Its arrays lie on the backend's device, between guard values.
class Trial {
 public:
  template <class T>
  View<const T> input(const Dims& shape, const std::vector<T>& values, Placement placement = {}) {
    return make<T>(Use::kInput, shape, &values, placement);
  }

  /// Starts out as NaN, so that an element that is never written fails.
  template <class T>
  View<T> output(const Dims& shape, Placement placement = {}) {
    return make<T>(Use::kOutput, shape, nullptr, placement);
  }

  /// An output that starts with values, for work in place.
  template <class T>
  View<T> in_place(const Dims& shape, const std::vector<T>& values, Placement placement = {}) {
    return make<T>(Use::kOutput, shape, &values, placement);
  }

  Scratch scratch(size_t bytes) {
    return make<std::byte>(Use::kScratch, {static_cast<int64_t>(bytes)}, nullptr, {});
  }

  /// Calls `launch(stream)` or `launch(stream, fusion)`.
  template <class Launch>
  void run(const Launch& launch) {
    const auto on_stream = [&](auto stream) {
      if constexpr (std::invocable<Launch, decltype(stream), TF>) {
        takes_fusion_ = true;
        launch(stream, fusion_);
      } else {
        launch(stream);
      }
    };
    std::visit(on_stream, stream_);
  }

  /// The elements of one of this trial's arrays, or of any view into one, in row-major order.
  template <class T>
  [[nodiscard]] std::vector<std::remove_const_t<T>> values(const View<T>& view) const {
    std::vector<std::remove_const_t<T>> result(static_cast<size_t>(view.extent().elements()));
    gather(view.data(), detail::layout_of(view), sizeof(detail::ChannelOf<T>), result.data());
    return result;
  }

  /// Holds an output to the accuracy contract, against float64 values in row-major order, one for each
  /// channel. A running product gives its number of `factors`.
  template <class T>
  void expect_close(const View<T>& view, const std::vector<double>& exact, int64_t factors = 0) const {
    const std::vector<double> got = checked_doubles(view, exact);
    const detail::WorstError worst = detail::worst_error<detail::ChannelOf<T>>(
        got, exact, static_cast<size_t>(view.extent().width) * detail::kChannelsOf<T>, factors);
    if (worst.over_bound > 1)
      fail_at(detail::layout_of(view), worst.index, got[worst.index], exact[worst.index]);
  }

  /// The contract of an op with a GEMM.
  template <class T>
  void expect_close_after_gemm(const View<T>& view, const std::vector<double>& exact) const {
    const auto width = static_cast<size_t>(view.extent().width);
    const detail::WorstError worst = detail::worst_gemm_error<T>(checked_doubles(view, exact), exact, width);
    if (worst.over_bound <= 1) return;
    throw Mismatch(detail::join(name(), ": the error in row ", worst.index / width, " of shape ",
                                view.shape(), " is ", worst.over_bound, " times the bound"));
  }

  template <class T>
  void expect_equal(const View<T>& view, const std::vector<double>& exact) const {
    const std::vector<double> got = checked_doubles(view, exact);
    for (size_t i = 0; i < got.size(); ++i) {
      if (got[i] != exact[i] && !(std::isnan(got[i]) && std::isnan(exact[i])))
        fail_at(detail::layout_of(view), i, got[i], exact[i]);
    }
  }

 private:
  friend void compare(Backend backend, const std::function<void(Trial&)>& body);
  friend void run_alone(Backend backend, const std::function<void(Trial&)>& body);

  enum class Use : uint8_t { kInput, kOutput, kScratch };
  using Bytes = std::vector<std::byte>;

  struct Array {
    Use use;
    size_t element_size;  // Of one channel, as below.
    int channels;
    bool (*is_nan)(const std::byte* element);
    detail::Layout layout{};
    size_t first_byte = 0;
    Bytes initial{};
    std::unique_ptr<Buffer<std::byte>> memory{};
  };

  /// Runs the body, and checks the guards.
  Trial(Backend backend, Matching matching, TF fusion, const std::function<void(Trial&)>& body);
  static Trial with_and_without_fusion(Backend backend, Matching matching,
                                       const std::function<void(Trial&)>& body);

  template <class T>
  View<T> make(Use use, const Dims& shape, const std::vector<T>* values, Placement placement) {
    if (values != nullptr) check_count(detail::Layout(shape), values->size());
    using Channel = detail::ChannelOf<T>;
    const Array& array = add({use, sizeof(Channel), detail::kChannelsOf<T>, holds_nan<Channel>}, shape,
                             values != nullptr ? values->data() : nullptr, placement);
    return {reinterpret_cast<T*>(array.memory->data() + array.first_byte), array.layout,
            array.memory->device()};
  }

  template <class T>
  static bool holds_nan(const std::byte* element) {
    if constexpr (std::same_as<detail::Widened<T>, float>) {
      T value;
      std::memcpy(&value, element, sizeof(T));
      return std::isnan(detail::to_double(value));
    } else {
      return false;
    }
  }

  template <class T>
  [[nodiscard]] std::vector<double> checked_doubles(const View<T>& view,
                                                    const std::vector<double>& exact) const {
    check_count(detail::AnyPixel<T> ? detail::layout_of(view).with_channel_dim() : detail::layout_of(view),
                exact.size());
    return to_doubles(values(view));
  }

  const Array& add(Array array, const Dims& shape, const void* values, Placement placement);
  [[nodiscard]] Bytes download(const Array& array) const;
  void gather(const void* data, const detail::Layout& layout, size_t element_size, void* to) const;
  void check_count(const detail::Layout& layout, size_t count) const;
  void add_to(detail::Fingerprint& fingerprint) const;
  void check_guards() const;
  void check_same_bits(const Trial& other) const;
  [[nodiscard]] std::string name() const;
  [[noreturn]] void fail_at(const detail::Layout& layout, size_t index, double got, double exact) const;

  detail::BuiltStream stream_;
  TF fusion_;
  bool takes_fusion_ = false;
  std::vector<Array> arrays_;
};

}  // namespace testing
}  // namespace lanefuse
