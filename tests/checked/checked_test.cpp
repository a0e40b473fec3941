#include <lanefuse/kernel.h>

#include "../support.h"

// Wrong Operations, which only a checked build can run. It is a kernel file, for the CPU alone.

namespace lf = lanefuse;

// The debugging guide shows this one.
struct NextColumn {
  lf::View<const float> view;

  [[nodiscard]] LF_FN lf::Extent extent() const { return view.extent(); }
  [[nodiscard]] LF_FN float exec(lf::Position at) const { return view[{at.x + 1, at.y, at.z}]; }
};

template <class Op, bool kKeeps>
struct Shifted {
  static constexpr bool kKeepsColumns = kKeeps;
  Op inner;
  lf::Position by;

  [[nodiscard]] LF_FN lf::Extent extent() const { return lf::extent_of(inner); }
  [[nodiscard]] LF_FN lf::ForwardedAccess<Op> forwarded_access(lf::Position at) const {
    return {&inner, {at.x + by.x, at.y + by.y, at.z + by.z}};
  }
};

template <bool kKeeps>
struct ShiftedRead : Shifted<lf::PerThreadRead<float>, kKeeps> {
  [[nodiscard]] LF_FN float exec(lf::Position at) const {
    return this->inner.exec(this->forwarded_access(at).position);
  }
};

struct ShiftedWrite : Shifted<lf::PerThreadWrite<float>, true> {
  LF_FN void exec(lf::Position at, float value) const { inner.exec(forwarded_access(at).position, value); }
};

struct LookUp {
  static constexpr bool kLaneByLane = true;
  lf::View<const float> table;

  [[nodiscard]] LF_FN float exec(float x) const { return table[{static_cast<int64_t>(x)}]; }
};

struct Difference {
  [[nodiscard]] static LF_FN auto exec(const auto& plane, int32_t y) {
    return [row = plane[y]](auto x) { return row[x + 1] - row[x]; };
  }
};

struct ScaleByRow {
  lf::View<const float> scales;

  LF_FN void exec(auto& row, auto x, auto out) const { row.store(out, row.load(x) * scales[{row.index()}]); }
};

namespace {

class Checked : public testing::Test {
 protected:
  static void expect_report(const std::function<void()>& call, const std::string& text) {
    EXPECT_THAT(call, testing::ThrowsMessage<std::out_of_range>(testing::StrEq(text)));
  }

  template <class... Steps>
  void expect_report_either_way(const std::string& text, const Steps&... steps) const {
    expect_report([&] { lf::execute_operations(stream, steps...); }, text);
    expect_report([&] { lf::execute_operations<TF::DISABLED>(stream, steps...); }, text);
  }

  lf::CpuStream stream{.threads = 1};
  lf::Buffer<float> x{stream, {4, 64}, std::vector<float>(256, 5)};
  lf::Buffer<float> y{stream, {4, 64}};
  lf::PerThreadRead<float> read{x};
  lf::PerThreadWrite<float> write{y};
};

TEST_F(Checked, ADenseChainIsNotReported) {
  lf::execute_operations(stream, read, write);
  EXPECT_TRUE(y.to_vector(stream) == x.to_vector(stream));
}

TEST_F(Checked, AReadIntoTheNextRow) {
  expect_report_either_way("NextColumn: position (x 64, y 0, z 0) is outside a view of shape [4, 64]",
                           NextColumn{x}, write);
}

TEST_F(Checked, WideAccessesThroughWrappers) {
  expect_report_either_way("ShiftedRead<true>: position (x -1, y 0, z 0) is outside a view of shape [4, 64]",
                           ShiftedRead<true>{{read, {-1}}}, write);
  expect_report_either_way("ShiftedRead<false>: position (x 0, y 4, z 0) is outside a view of shape [4, 64]",
                           ShiftedRead<false>{{read, {0, 1}}}, write);
  expect_report_either_way("ShiftedWrite: position (x 64, y 0, z 0) is outside a view of shape [4, 64]", read,
                           ShiftedWrite{{write, {3}}});
}

TEST_F(Checked, ASamplerATableAndARowProgram) {
  const auto three = x.slice(0, 0, 1).slice(1, 0, 3);
  expect_report_either_way("Difference: position (x 64, y 0, z 0) is outside a view of shape [4, 64]",
                           lf::SampledRead{Difference{}, read, 64, 4}, write);
  expect_report_either_way("LookUp: position (x 5, y 0, z 0) is outside a view of shape [1, 3]", read,
                           LookUp{three}, write);
  expect_report([&] { lf::execute_rows(stream, ScaleByRow{three}, read, write); },
                "ScaleByRow: position (x 3, y 0, z 0) is outside a view of shape [1, 3]");
  expect_report([&] { (void)x[{0, -1}]; },
                "View: position (x 0, y -1, z 0) is outside a view of shape [4, 64]");
}

TEST_F(Checked, AThreadsErrorReachesTheCallerAndTheNextCallWorks) {
  const lf::CpuStream threads{.threads = 3};
  const lf::Buffer<float> in(threads, {64, 4096}, std::vector<float>(64UL * 4096, 2));
  const lf::Buffer<float> out(threads, in.shape());
  const auto shift = [&](int64_t rows) {
    lf::execute_operations(threads, ShiftedRead<true>{{{in}, {0, rows}}}, lf::PerThreadWrite{out});
  };
  expect_report([&] { shift(1); },
                "ShiftedRead<true>: position (x 0, y 64, z 0) is outside a view of shape [64, 4096]");
  shift(0);
  EXPECT_TRUE(out.to_vector(threads) == in.to_vector(threads));
}

}  // namespace
