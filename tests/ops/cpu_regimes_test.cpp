#include "../shipped_ops.h"

// Sizes at which only the CPU's kernels change. compare() holds each call to the bits of its unfused twin.

namespace {

template <class T, class Args>
void expect_unfused_bits(const lf::Dims& shape, Args args) {
  // Near 1, so that a product stays finite and depends on its order.
  Values values = to_doubles(random_values<float>(count_of(shape), 1, 0.1F));
  for (double& value : values) value += 1;
  compare(Backend::kCpu, [&](Trial& trial) {
    args.x = trial.input(shape, as<T>(values));
    args.out = trial.output<T>(shape);
    run_op(trial, args);
  });
}

TEST(CpuRegimes, EveryCountOfPacksInALastBatch) {
  // Steps of less than a pack, and then of less than a batch of packs, for vectors of 4 to 16 lanes.
  for (int64_t length = 1; length < 4500; length += length < 540 ? 3 : 61) {
    SCOPED_TRACE(length);
    expect_unfused_bits<float>({2, length}, lf::RmsNormArgs{});
    expect_unfused_bits<float>({2, length}, lf::SoftmaxArgs{});
    expect_unfused_bits<float>({2, length}, lf::CumsumArgs{.reverse = true});
    expect_unfused_bits<float>({2, length}, lf::CumprodArgs{.exclusive = true});
  }
}

TEST(CpuRegimes, StreamedRowsOfEveryAlignmentInBothDirections) {
  for (const bool reverse : {false, true}) {
    expect_unfused_bits<float>({520, 4099}, lf::CumsumArgs{.reverse = reverse});
    expect_unfused_bits<bf16>({1040, 4099}, lf::CumsumArgs{.reverse = reverse});
  }
}

TEST(CpuRegimes, ResizesOnBothSidesOfAShufflesReach) {
  std::vector<lf::Box> boxes;
  for (int64_t width = 30; width <= 200; ++width) boxes.push_back({200 - width, 0, width, 2});
  compare(Backend::kCpu, [&](Trial& trial) {
    run_op(trial, lf::CropResizeNormalizeArgs{
                      .image = trial.input({2, 200, 3}, random_values<uint8_t>(1200, 1, 255)),
                      .boxes = boxes,
                      .out = trial.output<float>({std::ssize(boxes), 3, 2, 48})});
  });
}

}  // namespace
