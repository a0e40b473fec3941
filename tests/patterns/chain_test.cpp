#include "../support.h"
#include "kernels.h"

namespace {

void run_leaky(Trial& trial, In<float> a, In<fp16> b, Out<bf16> out) {
  trial.run([&]<class S>(S stream, TF fusion) { Chains<S>::leaky(stream, fusion, a, b, out); });
}

void expect_leaky(Trial& trial, In<float> a, In<fp16> b, Out<bf16> out) {
  run_leaky(trial, a, b, out);
  Values exact = to_doubles(trial.values(a.broadcast_to(out.shape())));
  const Values addends = to_doubles(trial.values(b.broadcast_to(out.shape())));
  for (size_t i = 0; i < exact.size(); ++i) {
    const double sum = 3 * exact[i] + addends[i];
    exact[i] = sum > 0 ? sum : sum / 4;
  }
  trial.expect_close(out, exact);
}

void check_leaky(Backend backend, const lf::Dims& shape, Placement in = {}, Placement out = {}) {
  const int64_t count = count_of(shape);
  compare(backend, [&](Trial& trial) {
    const auto a = trial.input(shape, random_values<float>(count, 1), in);
    const auto b = trial.input(shape, random_values<fp16>(count, 2));
    expect_leaky(trial, a, b, trial.output<bf16>(shape, out));
  });
}

LANEFUSE_TEST(Chain, EveryLengthAndPlacement) {
  for (const int64_t length : swept_lengths()) {
    for (const Placement placement : kPlacements) {
      check_leaky(backend, {2, length}, placement);
      check_leaky(backend, {2, length}, {}, placement);
    }
  }
}

LANEFUSE_TEST(Chain, EveryMisalignment) {
  for (int64_t misalignment = 0; misalignment < 17; ++misalignment) {
    check_leaky(backend, {3, 72}, {misalignment}, {16 - misalignment});
  }
}

LANEFUSE_TEST(Chain, AnyRankAndSize) {
  check_leaky(backend, {});
  check_leaky(backend, {0, 5});
  check_leaky(backend, {100'000, 3});
  check_leaky(backend, {2, 3, 2, 1, 2, 3, 2, 5}, {.row_padding = 1});
  check_leaky(backend, {1100, 4096});
}

LANEFUSE_TEST(Chain, OneRowServesForAll) {
  compare(backend, [&](Trial& trial) {
    const auto row = trial.input({40}, random_values<float>(40));
    const auto plane = trial.input({3, 40}, random_values<fp16>(120));
    expect_leaky(trial, row, plane, trial.output<bf16>({2, 3, 40}));
  });
}

LANEFUSE_TEST(Chain, Bytes) {
  for (const int64_t length : {15, 256, 1001}) {
    std::vector<uint8_t> x(length);
    std::iota(x.begin(), x.end(), 0);
    Values exact = to_doubles(x);
    for (double& value : exact) value = std::floor(value / 2 + 1);
    compare(backend, [&](Trial& trial) {
      const auto bytes = trial.in_place({length}, x);
      trial.run([&]<class S>(S stream, TF fusion) { Chains<S>::bytes(stream, fusion, bytes, bytes); });
      trial.expect_equal(bytes, exact);
    });
  }
}

LANEFUSE_TEST(Chain, PlainScalarExecSeesOnlyRealValues) {
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input<int32_t>({5}, {1, -3, 7, 2000, 10});
    const auto out = trial.output<int64_t>({5});
    trial.run([&]<class S>(S stream, TF fusion) { Chains<S>::divide(stream, fusion, x, out); });
    trial.expect_equal(out, {1000, -333, 142, 0, 100});
  });
}

#if LANEFUSE_HAS_CPU
TEST(Chain, StepsAfterAScanOfShortRowsSeeNoPadding) {
  compare(Backend::kCpu, [&](Trial& trial) {
    const auto x = trial.input({17, 3}, as<int32_t>(repeated({4, 0, 10}, 51)));
    const auto out = trial.output<int64_t>({17, 3});
    trial.run([&]<class S>(S stream) { Chains<S>::divide_scanned(stream, x, out); });
    trial.expect_equal(out, repeated({250, 250, 100}, 51));
  });
}
#endif

LANEFUSE_TEST(Chain, OperatorsActAsOnScalars) {
  constexpr int64_t kCount = 1000;
  const auto as_ints = random_values<int32_t>(kCount, 1, 9);
  auto as_floats = as<float>(to_doubles(random_values<int32_t>(kCount, 2, 9)));
  as_floats[3] = std::nanf("");
  Values exact;
  for (int64_t i = 0; i < kCount; ++i) {
    const int a = as_ints[i];
    const double b = as_floats[i];
    const int order = std::isnan(b) ? 32 : a < b ? 1 + 2 + 32 : a > b ? 4 + 8 + 32 : 2 + 8 + 16;
    const int mixed = ((a * 8) ^ (a >> 2)) + (~a & 0xff) - (a | 5) % 7 - a / 3 * a + order;
    const int last = 64 * static_cast<int>(std::abs(b) < 2) + 1000 / (a | 1);
    exact.push_back((mixed ^ ((a > 0 && b <= 0) || std::isnan(b) ? std::max(a, 3) : std::max(-a, 3))) + last);
  }
  compare(backend, [&](Trial& trial) {
    const auto a = trial.input({kCount}, as_ints);
    const auto b = trial.input({kCount}, as_floats);
    const auto out = trial.output<int32_t>({kCount});
    trial.run([&]<class S>(S stream, TF fusion) { Chains<S>::operators(stream, fusion, a, b, out); });
    trial.expect_equal(out, exact);
  });
}

LANEFUSE_TEST(Chain, NestedWrappers) {
  constexpr int64_t kHeight = 5;
  for (const Remap remap : {Remap::kRollRows, Remap::kMirror, Remap::kSwapColumns2And3}) {
    for (const int64_t width : {7, 64, 3000}) {
      const auto values = random_values<float>(kHeight * width);
      Values exact(values.size());
      for (int64_t y = 0; y < kHeight; ++y) {
        for (int64_t x = 0; x < width; ++x) {
          const int64_t from_y = (y + (remap == Remap::kRollRows ? 2 : 1)) % kHeight;
          const bool swapped = remap == Remap::kSwapColumns2And3 && (x == 2 || x == 3);
          const int64_t from_x = remap == Remap::kMirror ? width - 1 - x : swapped ? 5 - x : x;
          exact[(y + 1) % kHeight * width + x] = y < 4 ? values[from_y * width + from_x] : -1;
        }
      }
      compare(backend, [&](Trial& trial) {
        const auto x = trial.input({kHeight, width}, values);
        const auto out = trial.output<float>({kHeight, width});
        trial.run(
            [&]<class S>(S stream, TF fusion) { Chains<S>::remapped(stream, fusion, remap, 4, x, out); });
        trial.expect_equal(out, exact);
      });
    }
  }
}

LANEFUSE_TEST(Chain, ReadSmallerThanItsView) {
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input<float>({3, 4}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
    const auto out = trial.output<float>({2, 2});
    trial.run([&]<class S>(S stream, TF fusion) { Chains<S>::corner(stream, fusion, x, out); });
    trial.expect_equal(out, {0, 1, 4, 5});
  });
}

LANEFUSE_TEST(Chain, ReadWithoutHooks) {
  Values exact;
  for (int z = 0; z < 2; ++z) {
    for (int y = 0; y < 3; ++y) {
      for (int x = 0; x < 40; ++x) exact.push_back(0.5 + x + 1e3 * y + 1e6 * z);
    }
  }
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input({2, 3, 40}, std::vector<float>(240, 0.5));
    const auto out = trial.output<float>({2, 3, 40});
    trial.run([&]<class S>(S stream, TF fusion) { Chains<S>::add_position(stream, fusion, x, out); });
    trial.expect_equal(out, exact);
  });
}

LANEFUSE_TEST(Chain, RefusesBadInputBeforeWriting) {
  compare(backend, [&](Trial& trial) {
    const auto a = untouchable<float>(trial, {2, 3, 4, 8});
    const auto b = untouchable<fp16>(trial, {2, 3, 4, 8});
    const auto out = untouchable<bf16>(trial, {2, 3, 4, 8});
    expect_refusal(
        [&] { run_leaky(trial, a, b.slice(3, 0, 7), out); },
        "execute_operations: operand 3 of shape [2, 3, 4, 7] does not fit operand 7 of shape [2, 3, 4, 8]");
    expect_refusal([&] { run_leaky(trial, a.transpose(0, 1), b, out); },
                   "operand 1 of shape [3, 2, 4, 8] does not fit");
    expect_refusal([&] { run_leaky(trial, a, b, out.slice(2, 0, 1)); }, "does not fit");
    expect_refusal([&] { run_leaky(trial, {a.data(), a.shape(), lf::Device::cuda(9)}, b, out); },
                   "operand 1 is on cuda:9");
    expect_refusal(
        [&] { run_leaky(trial, a, b, {reinterpret_cast<bf16*>(a.data()), a.shape(), a.device()}); },
        "overlaps operand 1");
    expect_refusal([&] { run_leaky(trial, {}, {}, {}); }, "has a null pointer");
    trial.run([&]<class S>(S stream, TF fusion) {
      expect_refusal([&] { Chains<S>::remapped(stream, fusion, Remap::kMirror, 4, a, a); },
                     "they must be apart");
    });
  });
}

}  // namespace
