#pragma once

#include <lanefuse/backends/cuda/row/tiling.h>

namespace lanefuse::detail::cuda {

/// A square tile, which a block turns in shared memory.
template <TF kFusion, class Read, class Write>
struct Transposition {
  using T = ValueOf<Write>;
  using Packing = Simd<PackingOf<Read, Write>::kWidth>;
  static constexpr int kThreads = 128;
  static constexpr int kSide = sizeof(T) <= 8 ? 64 : 32;
  static constexpr int kPitch =
      kSide + ceil_div(size_t{4}, sizeof(T));  // So that a column lies in many banks.
  static constexpr int kAcross = kSide / Packing::kWidth;
  static constexpr int kPacks = ceil_div(kSide * kAcross, kThreads);

  Read read;
  Write write;
  Extent extent;
  unsigned across;
  unsigned down;
  Divisor by_across;
  Divisor by_down;

  /// Calls `use(row, adapter, slot)` for each of this thread's packs, in a tile that has `rows` of `length`.
  template <class Op, class Use>
  static LF_DEVICE void for_each_pack(const Op& op, Position start, int rows, int length, const Use& use) {
    const auto x = static_cast<int>(threadIdx.x % kAcross * Packing::kWidth);
    const auto row_of = [&](int pack) { return static_cast<int>((threadIdx.x + pack * kThreads) / kAcross); };
    const auto adapter = [&](int row) {
      return ThreadFusionAdapter<Op, kFusion>(op, {start.x, start.y + row, start.z});
    };
    if (x >= length) return;
    bool is_whole = rows == kSide && length == kSide && kThreads <= kSide * kAcross;
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack)
      is_whole = is_whole && adapter(row_of(pack)).template is_wide<Packing>(x, Packing::kWidth);
    if (is_whole) {
#pragma unroll
      for (int pack = 0; pack < kPacks; ++pack)
        use(row_of(pack), adapter(row_of(pack)), Slot<Packing, true>{{}, pack, x, Packing::kWidth});
      return;
    }
#pragma unroll 1
    for (int pack = 0; row_of(pack) < rows; ++pack)
      use(row_of(pack), adapter(row_of(pack)),
          Slot<Packing, false>{{}, pack, x, ::min(Packing::kWidth, length - x)});
  }
};

template <class Job>
__global__ void __launch_bounds__(Job::kThreads) transpose_kernel(const __grid_constant__ Job job) {
  using T = typename Job::T;
  using Packing = typename Job::Packing;
  alignas(kChunkBytes) __shared__ std::byte bytes[sizeof(T) * Job::kSide * Job::kPitch];
  T* const tile = reinterpret_cast<T*>(bytes);
  const unsigned band = blockIdx.x / job.by_across;
  const unsigned z = band / job.by_down;
  const int64_t x = int64_t{blockIdx.x - band * job.across} * Job::kSide;
  const int64_t y = int64_t{band - z * job.down} * Job::kSide;
  const auto width = static_cast<int>(lanefuse::min(job.extent.width - x, int64_t{Job::kSide}));
  const auto height = static_cast<int>(lanefuse::min(job.extent.height - y, int64_t{Job::kSide}));
  wait_for_earlier_kernels();
  Job::for_each_pack(job.read, {x, y, z}, height, width, [&](int row, const auto& adapter, const auto& slot) {
    Packing::for_each_lane(Packing::template convert<T>(adapter.load(slot)), [&](int lane, const T& value) {
      tile[(slot.x + lane) * Job::kPitch + row] = value;
    });
  });
  __syncthreads();
  Job::for_each_pack(job.write, {y, x, z}, width, height,
                     [&](int row, const auto& adapter, const auto& slot) {
                       adapter.store(slot, Packing::template generate<T>([&](int lane) {
                                       return tile[row * Job::kPitch + slot.x + ::min(lane, slot.count - 1)];
                                     }));
                     });
}

template <TF kFusion, class Read, class Write>
void run_transpose(CudaStream stream, const Extent& extent, const Read& read, const Write& write) {
  using Job = Transposition<kFusion, Read, Write>;
  const unsigned across = checked_blocks(ceil_div(extent.width, Job::kSide));
  const unsigned down = checked_blocks(ceil_div(extent.height, Job::kSide));
  launch<transpose_kernel<Job>>(stream, int64_t{across} * down * extent.depth, {dim3(Job::kThreads)},
                                Job{read, write, extent, across, down, Divisor(across), Divisor(down)});
}

}  // namespace lanefuse::detail::cuda
