// Times the alternatives that backends/cuda/tuning.h chooses between, on a softmax in bf16. Where another one
// wins by more than the noise, a constant there is wrong for this GPU.

#include <cstdio>

#include <lanefuse/kernel.h>
#include <lanefuse/ops/norm/softmax_kernel.h>

#include "timing.h"

namespace {

using namespace lanefuse;
using namespace detail::cuda;

using Packing = Simd<8, sizeof(bf16)>;
template <int kPacks>
using Warps = Tile<Packing, kPacks, TeamSize::kWholeWarps, Proved::kAllWide>;
using Small = SmallTeamTile<Packing, Proved::kAllWide, 4>;

template <class Tile>
double times_the_copy(int64_t rows, int64_t width, int64_t prefetch_distance = kPrefetchDistance,
                      int max_team = kMaxTeam) {
  const CudaStream stream = bench::capturable_stream();
  const std::vector<bf16> pattern = testing::random_values<bf16>(65'521);
  const auto make_call = [&](detail::BuiltStream /*on*/) {
    const auto x = std::make_shared<Buffer<bf16>>(bench::tiled_buffer(stream, {rows, width}, pattern));
    const auto y = std::make_shared<Buffer<bf16>>(stream, Dims{rows, width});
    Grid grid = grid_for<Tile>(x->extent(), max_team);
    grid.cluster = grid.windows;
    auto job = make_job<TF::ENABLED, Tile>(grid, detail::Softmax{}, lowered(PerThreadRead<bf16>{*x}),
                                           lowered(PerThreadWrite<bf16>{*y}));
    job.look_ahead(prefetch_distance);
    return bench::Call{[stream, job, x, y] {
                         job.grid.cluster > 1 ? launch_clusters(stream, job) : launch_windows(stream, job);
                       },
                       {}};
  };
  bench::Race race({make_call, {}}, 2 * rows * width * sizeof(bf16), stream);
  for (int lap = 0; lap < 5; ++lap) {
    race.run_op();
    race.run_copies();
  }
  return race.result().microseconds / race.result().copy_microseconds;
}

template <class... Tiles>
void compare_tiles(int64_t rows, int64_t width) {
  std::printf("%8ld x %5ld", rows, width);
  with_best_tile<Tiles...>({width, rows, true}, [&]<class Chosen>(std::type_identity<Chosen> /*tile*/) {
    (std::printf("%10.2f%c", times_the_copy<Tiles>(rows, width), std::same_as<Tiles, Chosen> ? '*' : ' '),
     ...);
  });
  std::printf("\n");
}

}  // namespace

int main() try {
  constexpr int64_t kElements = 1 << 25;
  constexpr int kPastTheEnd = kElements * sizeof(bf16);
  std::printf("Time / copy on %s. * marks the choice.\n\n", hardware_name(CudaStream{}).c_str());
  std::printf("%16s%10s%11s%11s\n", "rows x width", "2 packs", "4 packs", "any team");
  for (const int64_t width : {64, 160, 256, 320, 512, 576, 1152, 2304, 4096, 8192})
    compare_tiles<Warps<2>, Warps<4>, Small>(kElements / width, width);
  for (const int64_t rows : {1, 256, 1024}) compare_tiles<Warps<2>, Warps<4>, Small>(rows, 4096);

  std::printf("\n%16s%10s%11s%11s%11s%11s\n", "prefetching", "2 MiB", "4 MiB", "6 MiB", "10 MiB", "none");
  for (const int64_t width : {4096, 12288, 16384}) {
    std::printf("%8ld x %5ld", kElements / width, width);
    for (const int64_t distance : {2 << 20, 4 << 20, 6 << 20, 10 << 20, kPastTheEnd})
      std::printf("%10.2f%c", times_the_copy<Warps<4>>(kElements / width, width, distance),
                  distance == kPrefetchDistance ? '*' : ' ');
    std::printf("\n");
  }

  std::printf("\n%16s%10d%11d%11d%11d\n", "largest team", 128, 256, 512, 1024);
  for (const int64_t width : {16384, 20480, 32768}) {
    for (const int64_t rows : {int64_t{1}, kElements / width}) {
      std::printf("%8ld x %5ld", rows, width);
      for (const int team : {128, 256, 512, 1024})
        std::printf("%10.2f ", times_the_copy<Warps<4>>(rows, width, kPrefetchDistance, team));
      std::printf("\n");
    }
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
