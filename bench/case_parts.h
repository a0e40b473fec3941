#pragma once

#include "../tests/moe_reference.h"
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

/// Inputs repeat after a prime number of values, as drawing hundreds of megabytes would take longer than
/// timing them.
inline constexpr int64_t kPeriod = 1'048'573;

template <class T>
Shared<T> random(int64_t count, unsigned seed, float scale = 2.0F) {
  std::vector<T> values = random_values<T>(std::min<int64_t>(count, kPeriod), seed, scale);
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

  void keep(std::shared_ptr<void> owner) { buffers_.push_back(std::move(owner)); }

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
    keep(std::make_shared<lf::Buffer<T>>(std::move(buffer)));
    return view;
  }

  std::vector<std::shared_ptr<void>> buffers_;
  std::function<Values()> download_;
};

/// `prepare(arena)` places the arguments and returns the function to time.
template <class Prepare>
std::function<Call(BuiltStream)> call_maker(const Prepare& prepare) {
  const auto on_stream = [prepare](auto stream) {
    Arena arena(stream);
    return arena.call(prepare(arena));
  };
  return [on_stream](BuiltStream stream) { return std::visit(on_stream, stream); };
}

/// The result has rows of `width` T.
template <class T, class Prepare>
Problem problem(int64_t width, const Prepare& prepare, const std::function<Values()>& exact) {
  return {call_maker(prepare), [=](const Values& got) {
            return lf::detail::worst_error<T>(got, exact(), static_cast<size_t>(width)).over_bound;
          }};
}

/// `make(T{})` gives the Problem.
template <class MakeProblem>
Case case_of(const Workload& workload, const MakeProblem& make) {
  const lf::DType dtype = workload.dtype;
  if (dtype != lf::DType::f32 && dtype != lf::DType::bf16)
    throw std::invalid_argument(workload.label() + ": the benchmarks take f32 and bf16");
  return {workload.label(), workload.bytes,
          [=] { return dtype == lf::DType::f32 ? make(float{}) : make(lf::bf16{}); }, workload.flops};
}

}  // namespace bench
