#pragma once

#include "../tests/reference.h"
#include "case.h"

// What the cases are put together from.

namespace bench {

using lf::testing::random_values;
using lf::testing::to_doubles;
using reference::Values;

template <class T>
using Shared = std::shared_ptr<const std::vector<T>>;

template <class T>
Shared<T> share(std::vector<T> values) {
  return std::make_shared<const std::vector<T>>(std::move(values));
}

/// Repeats after a prime number of values, as drawing hundreds of megabytes would take longer than timing
/// them.
template <class T>
Shared<T> random(int64_t count, unsigned seed, float scale = 2.0F) {
  std::vector<T> values = random_values<T>(std::min<int64_t>(count, 1'048'573), seed, scale);
  const size_t period = values.size();
  values.resize(static_cast<size_t>(count));
  for (size_t i = period; i < values.size(); ++i) values[i] = values[i - period];
  return share(std::move(values));
}

/// Makes a call's buffers and keeps them alive.
template <class Stream>
class Arena {
 public:
  explicit Arena(Stream on) : stream(on) {}

  template <class T>
  lf::View<T> input(const lf::Dims& shape, const Shared<T>& values) {
    return hold(lf::Buffer<T>(stream, shape, *values));
  }
  template <class T>
  lf::View<T> output(const lf::Dims& shape) {
    return hold(lf::Buffer<T>(stream, shape));
  }
  template <class Args>
  Args with_scratch(Args args) {
    args.scratch = hold(lf::make_scratch(stream, args));
    return args;
  }

  /// The output that is checked.
  template <class T>
  lf::View<T> result(const lf::Dims& shape) {
    const auto buffer = std::make_shared<lf::Buffer<T>>(stream, shape);
    download_ = [on = stream, buffer] { return to_doubles(buffer->to_vector(on)); };
    return *buffer;
  }

  Call call(const std::function<void()>& run) const {
    return {[run, buffers = buffers_] { run(); }, download_};
  }

  Stream stream;

 private:
  template <class T>
  lf::View<T> hold(lf::Buffer<T> buffer) {
    const lf::View<T> view = buffer;
    buffers_.push_back(std::make_shared<lf::Buffer<T>>(std::move(buffer)));
    return view;
  }

  std::vector<std::shared_ptr<void>> buffers_;
  std::function<Values()> download_;
};

/// `prepare(arena)` places the arguments and returns the function to time. The result has rows of `width` T.
template <class T, class Prepare>
Problem problem(int64_t width, const Prepare& prepare, const std::function<Values()>& exact) {
  const auto on_stream = [prepare](auto stream) {
    Arena arena(stream);
    return arena.call(prepare(arena));
  };
  return {[on_stream](BuiltStream stream) { return std::visit(on_stream, stream); },
          [=](const Values& got) {
            return lf::testing::worst_error<T>(got, exact(), static_cast<size_t>(width)).over_bound;
          }};
}

template <class MakeProblem>
Case named(const char* op, int64_t rows, int64_t width, lf::DType dtype, int64_t bytes,
           const MakeProblem& make) {
  return {lf::detail::join(op, '/', rows, 'x', width, '/', dtype), bytes,
          [=] { return dtype == lf::DType::f32 ? make(float{}) : make(lf::bf16{}); }};
}

inline int64_t bytes_of(int64_t elements, lf::DType dtype) {
  return elements * static_cast<int64_t>(lf::size_of(dtype));
}

}  // namespace bench
