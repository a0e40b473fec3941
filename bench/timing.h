#pragma once

#include "../fixtures/case.h"

namespace bench {

using namespace fixtures;

using Calls = std::vector<std::function<void()>>;

/// Runs a batch of calls once and returns the microseconds for each.
using Stopwatch = std::function<double()>;

// Each backend's file defines these. On a GPU the batch is a captured graph, which leaves host time out.
Stopwatch make_stopwatch(lf::CpuStream stream, const Calls& calls);
Stopwatch make_stopwatch(lf::CudaStream stream, const Calls& calls);
void negate(lf::CpuStream stream, float* to, const float* from, int64_t count);
void negate(lf::CudaStream stream, float* to, const float* from, int64_t count);
void clone(lf::CpuStream stream, float* to, const float* from, int64_t count);
void clone(lf::CudaStream stream, float* to, const float* from, int64_t count);
lf::CudaStream capturable_stream();

/// The backends that are built and can run here.
std::vector<BuiltStream> available_streams();
std::string backend_name(BuiltStream stream);
std::string hardware_name(BuiltStream stream);

struct Timing {
  double microseconds;
  double copy_microseconds;
};

/// Times an op, in turns with a copy of its minimum bytes: the faster of a plain kernel and a memcpy.
/// Both rotate through up to 64 sets of buffers, 450 MB in all, so that large ones come from memory.
class Race {
 public:
  Race(const Problem& problem, int64_t bytes, BuiltStream stream);

  [[nodiscard]] int64_t calls_per_lap() const { return calls_per_lap_; }
  [[nodiscard]] std::vector<double> output() const { return output_(); }
  void run_op();
  void run_copies();
  /// Medians over all laps so far.
  [[nodiscard]] Timing result() const;

 private:
  struct Contender {
    Stopwatch stopwatch;
    std::vector<double> laps;
  };

  int64_t calls_per_lap_ = 0;
  std::function<std::vector<double>()> output_;
  Contender op_;
  std::array<Contender, 2> copies_;
};

}  // namespace bench
