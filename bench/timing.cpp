#include "timing.h"

namespace bench {
namespace {

constexpr int64_t kRotatedBytes = 450'000'000;
constexpr int64_t kMaxSets = 64;
constexpr int64_t kMinCallsPerGraph = 16;
constexpr int kWarmUpLaps = 4;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

}  // namespace

std::vector<BuiltStream> available_streams() {
  std::vector<BuiltStream> streams;
#if LANEFUSE_HAS_CPU
  streams.emplace_back(lf::CpuStream{});
#endif
#if LANEFUSE_HAS_CUDA
  if (lf::cuda_device_count() > 0) streams.emplace_back(capturable_stream());
#endif
  return streams;
}

std::string backend_name(BuiltStream stream) {
  return std::visit([](auto on) { return on.device().is_cuda() ? "cuda" : "cpu"; }, stream);
}

std::string hardware_name(BuiltStream stream) {
  return std::visit([](auto on) { return lf::hardware_name(on); }, stream);
}

Race::Race(const Problem& problem, int64_t bytes, BuiltStream stream) {
  const auto prepare = [&](auto on) {
    const int64_t sets = std::min(kMaxSets, (kRotatedBytes + bytes - 1) / bytes);
    const int64_t repeats = on.device().is_cuda() ? std::max<int64_t>(1, kMinCallsPerGraph / sets) : 1;
    const int64_t floats = bytes / 8;
    const std::vector<float> noise = lf::testing::random_values<float>(1 << 16);
    std::array<Calls, 3> batches;
    for (int64_t set = 0; set < sets; ++set) {
      const Call call = problem.make_call(stream);
      const auto from = std::make_shared<lf::Buffer<float>>(tiled_buffer(on, {floats}, noise));
      const auto to = std::make_shared<lf::Buffer<float>>(on, lf::Dims{floats});
      batches[0].emplace_back([call] { call.run(); });
      batches[1].emplace_back([=] { negate(on, to->data(), from->data(), floats); });
      batches[2].emplace_back([=] { clone(on, to->data(), from->data(), floats); });
      output_ = call.output;
    }
    calls_per_lap_ = sets * repeats;
    for (Calls& batch : batches) {
      for (int64_t call = sets; call < calls_per_lap_; ++call) batch.push_back(batch[call - sets]);
    }
    op_.stopwatch = make_stopwatch(on, batches[0]);
    copies_[0].stopwatch = make_stopwatch(on, batches[1]);
    copies_[1].stopwatch = make_stopwatch(on, batches[2]);
  };
  std::visit(prepare, stream);
  for (int lap = 0; lap < kWarmUpLaps; ++lap) {
    op_.stopwatch();
    for (const Contender& copy : copies_) copy.stopwatch();
  }
}

void Race::run_op() { op_.laps.push_back(op_.stopwatch()); }

void Race::run_copies() {
  for (Contender& copy : copies_) copy.laps.push_back(copy.stopwatch());
}

Timing Race::result() const {
  return {median(op_.laps), std::min(median(copies_[0].laps), median(copies_[1].laps))};
}

}  // namespace bench
