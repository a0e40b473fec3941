#pragma once

#include "../shipped_ops.h"

// The arrays of one random call. Each draw is a statement of its own, since compilers evaluate a function's
// arguments in different orders.

/// The same on every platform, which the standard's distributions are not.
class Draws {
 public:
  explicit Draws(unsigned seed) : engine_(seed) {}

  int64_t below(int64_t limit) { return static_cast<int64_t>(engine_() % static_cast<uint64_t>(limit)); }
  bool one_in(int64_t chances) { return below(chances) == 0; }
  double between(double low, double high) {
    return low + (high - low) * 0x1p-32 * static_cast<double>(engine_());
  }

  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }
  lf::DType float_type() { return among({lf::DType::f32, lf::DType::f16, lf::DType::bf16}); }

  /// From 1 to about `most`, with small lengths and whole packs both common.
  int64_t length(int64_t most);
  /// Of rank 1 to 8, now and then empty.
  lf::Dims shape(int64_t most_elements);

 private:
  std::mt19937 engine_;
};

struct Array {
  lf::AnyView view;
  lf::AnyView given;  ///< To the op: the view, unless it is spoiled or far apart.
  Values values;      ///< An input's, in row-major order.
};

struct Mischief {
  bool scattered = false;  ///< Transposed, flipped, misaligned, padded or with gaps.
  bool salted = false;     ///< Rows take turns to hold some subnormals, nothing else, infinities, and a NaN.
  bool spoiled = false;    ///< One array is made wrong.
  bool far_apart = false;  ///< A short first dim spans more than 2^32 bytes. Not with `scattered`.
};

class Scene {
 public:
  Scene(Trial& trial, unsigned seed, Mischief mischief);

  [[nodiscard]] bool is_salted() const { return mischief_.salted; }

  Array input(lf::DType dtype, const lf::Dims& shape, const std::function<double()>& value);
  Array input(lf::DType dtype, const lf::Dims& shape, double low, double high);
  /// An input that may be salted.
  Array activations(lf::DType dtype, const lf::Dims& shape, const std::function<double()>& value);
  Array output(lf::DType dtype, const lf::Dims& shape);

  /// Runs `call`, and says whether there are results. With a spoiled array it must refuse, naming `op`, and
  /// leave the outputs as they were.
  bool runs(const char* op, const std::function<void(Trial&)>& call);

  void expect_equal(const Array& array, const Values& exact) const;
  void expect_close_after_gemm(const Array& array, const Values& exact) const;
  /// Rows run along `dim`.
  void expect_close(const Array& array, const Values& exact, int dim = -1, int64_t factors = 0) const;
  [[nodiscard]] Values values(const Array& array, int dim = -1) const;

  Draws draws;

 private:
  /// Without `value`, an output.
  Array make(lf::DType dtype, const lf::Dims& shape, const std::function<double(lf::Position)>& value);
  lf::AnyView spoiled(const lf::AnyView& view);
  lf::AnyView far_apart(const lf::AnyView& view);
  void copy_slices(const lf::AnyView& to, const lf::AnyView& from);

  Trial& trial_;
  Mischief mischief_;
  int64_t until_spoiled_;
  std::vector<Array> outputs_;
  std::unique_ptr<lf::Buffer<std::byte>> arena_;  // Far-apart arrays share it, and touch few of its pages.
  int64_t arena_used_ = 0;
};

reference::Format format_of(lf::DType dtype);
