#include "../../shipped_ops.h"

namespace {

using lf::ReduceOp;
using reference::kInfinity;
using reference::kNan;

constexpr std::array kOps{ReduceOp::kSum, ReduceOp::kMean,   ReduceOp::kMax,
                          ReduceOp::kMin, ReduceOp::kArgmax, ReduceOp::kLogsumexp};

double exact_result(ReduceOp op, const Values& row) {
  const auto best = std::ranges::max_element(
      row, {}, [](double x) { return std::pair(std::isnan(x), std::isnan(x) ? 0 : x); });
  const double sum = std::accumulate(row.begin(), row.end(), 0.0);
  if (op == ReduceOp::kSum || op == ReduceOp::kMean)
    return op == ReduceOp::kSum ? sum : sum / static_cast<double>(row.size());
  if (op == ReduceOp::kArgmax) return static_cast<double>(best - row.begin());
  if (row.empty()) return -kInfinity;
  if (op == ReduceOp::kMax || std::isnan(*best)) return *best;
  if (op == ReduceOp::kMin) return std::ranges::min(row);
  double weight = 0;
  for (const double x : row) weight += x == *best ? 1 : std::exp(x - *best);
  return *best + std::log(weight);
}

/// Gives the results, in row-major order.
template <class T>
Values check(Trial& trial, const lf::View<const T>& x, ReduceOp op, std::optional<int> dim,
             bool keepdim = false) {
  SCOPED_TRACE(lf::detail::join(x.shape(), x.strides(), " op ", static_cast<int>(op), " dim ",
                                dim.value_or(99), ' ', lf::kDTypeOf<T>));
  lf::Dims shape;
  int64_t inner = 1;
  for (int each = 0; each < x.shape().rank(); ++each) {
    const bool is_reduced = !dim || each == *dim;
    if (!is_reduced || keepdim) shape = lf::detail::with_last(shape, is_reduced ? 1 : x.shape()[each]);
    if (dim && each > *dim) inner *= x.shape()[each];
  }
  const Values values = to_doubles(trial.values(x));
  Values row(dim ? x.shape()[*dim] : values.size());
  Values exact(count_of(shape));
  for (size_t result = 0; result < exact.size(); ++result) {
    for (size_t i = 0; i < row.size(); ++i)
      row[i] = values[(result / inner * row.size() + i) * inner + result % inner];
    exact[result] = exact_result(op, row);
  }
  const auto run = [&]<class Result>(Result) {
    const auto out = trial.output<Result>(shape);
    run_op(trial, lf::ReduceArgs{x, out, op, dim, keepdim});
    trial.expect_close(out, exact);
    return to_doubles(trial.values(out));
  };
  return op == ReduceOp::kArgmax ? run(int64_t{}) : run(T{});
}

/// Positive, so that sums don't cancel.
template <class T>
std::vector<T> positive(int64_t count) {
  Values values = to_doubles(random_values<float>(count));
  for (double& value : values) value = std::abs(value) / 4;
  return as<T>(values);
}

LANEFUSE_TEST(Reduce, MatchesFloat64AlongEveryDim) {
  for_each_float_type([&]<class T>(T) {
    for (const lf::Dims& shape : {lf::Dims{3, 5, 7}, {2, 70, 16}, {1, 3, 4104}, {2100, 1, 9}}) {
      compare(backend, [&](Trial& trial) {
        const auto x = trial.input(shape, positive<T>(count_of(shape)));
        for (const ReduceOp op : kOps) {
          for (const std::optional<int> dim : {std::optional<int>(), {0}, {1}, {2}})
            check(trial, x, op, dim, dim == 1);
        }
      });
    }
  });
}

LANEFUSE_TEST(Reduce, HasTheSameBitsInAnyLayout) {
  for (const lf::Dims& shape : {lf::Dims{2, 300, 24}, {2, 4200, 8}}) {
    compare(backend, [&](Trial& trial) {
      const auto values = positive<float>(count_of(shape));
      const auto dense = trial.input(shape, values);
      for (const auto& other :
           {weights_in(trial, shape, values, true), trial.input(shape, values, {.column_stride = 2})}) {
        for (const ReduceOp op : {ReduceOp::kSum, ReduceOp::kLogsumexp}) {
          for (const std::optional<int> dim : {std::optional<int>(), {0}, {1}, {2}})
            EXPECT_EQ(check(trial, other, op, dim), check(trial, dense, op, dim));
        }
      }
    });
  }
}

LANEFUSE_TEST(Reduce, OverMillionsOfElements) {
  compare(backend, [&](Trial& trial) {
    Values values = repeated({1, 0.5, 2}, 4096 * (wants_few_lengths() ? 4 : 4096) + 8);
    values.end()[-3] = 3;
    const auto x = trial.input({std::ssize(values)}, as<bf16>(values));
    for (const ReduceOp op : {ReduceOp::kMean, ReduceOp::kArgmax}) check(trial, x, op, {});
  });
}

LANEFUSE_TEST(Reduce, APartialSumMayLeaveTheRange) {
  const auto check_all_ways = [&]<class T>(T, ReduceOp op, const Values& terms) {
    compare(backend, [&](Trial& trial) {
      const lf::Dims shape{2, std::ssize(terms)};
      const auto values = as<T>(repeated(terms, 2 * std::ssize(terms)));
      const auto x = trial.input(shape, values);
      EXPECT_EQ(check(trial, x, op, 1), check(trial, weights_in(trial, shape, values, true), op, 1));
      check(trial, x.slice(0, 0, 1), op, {});
    });
  };
  const auto check_type = [&](auto type, double least) {
    check_all_ways(type, ReduceOp::kSum, {-0x1p127, 0, 0x1p127, 0x1p127});
    for (const size_t length : {2, 1000, 65'536, 65'544}) {
      for (const double term : {-0x1.fep127, 1e36, 3 * least})
        check_all_ways(type, ReduceOp::kMean, Values(length, term));
    }
  };
  check_type(float{}, 0x1p-149);
  check_type(bf16{}, 0x1p-133);
}

LANEFUSE_TEST(Reduce, SpecialValuesAndEmptyAxes) {
  compare(backend, [&](Trial& trial) {
    const Values values{1,         kNan, kNan,      -kInfinity, -kInfinity, -kInfinity,
                        kInfinity, 2,    kInfinity, 1e30,       -3e38,      1e30};
    const auto x = trial.input({4, 3}, as<float>(values));
    for (const ReduceOp op : kOps) {
      for (const auto& view : {x, weights_in(trial, {4, 3}, as<float>(values), true)})
        check(trial, view, op, 1);
      check(trial, x.slice(0, 0, 0), op, 1);
      check(trial, trial.input<float>({}, {5}), op, {});
    }
    for (const ReduceOp op : {ReduceOp::kSum, ReduceOp::kMean, ReduceOp::kLogsumexp}) {
      check(trial, x.slice(0, 0, 0), op, 0);
      check(trial, x.slice(1, 0, 0), op, 1);
      check(trial, x.slice(1, 0, 0), op, {});
    }
  });
}

LANEFUSE_TEST(Reduce, RefusesWhatDoesNotFit) {
  run_alone(backend, [&](Trial& trial) {
    const auto x = untouchable<float>(trial, {3, 4});
    const lf::ReduceArgs good{x, untouchable<float>(trial, {3}), ReduceOp::kMax, -1};
    expect_op_refusal(
        trial, good, [](auto& args) { args.dim = 2; }, "reduce: dim 2 is out of range for shape [3, 4]");
    expect_op_refusal(
        trial, good, [](auto& args) { args.keepdim = true; }, "out must have shape [3, 1], but has [3]");
    expect_op_refusal(trial, good, [](auto& args) { args.op = ReduceOp::kArgmax; }, "i64");
    expect_op_refusal(
        trial, good, [&](auto& args) { args.x = x.slice(1, 0, 0); },
        "x of shape [3, 0] has nothing to pick from");
  });
}

}  // namespace
