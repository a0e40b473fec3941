#pragma once

#include <lanefuse/backends/cuda/gemm/fragments.h>

// The GEMM for sm_90a. A block stays on its SM and works through tiles of 256 rows of weights by up to 160
// tokens. One warpgroup loads, the weights with TMA and the gathered tokens with cp.async; two multiply, each
// with a wgmma as wide as the tile's tokens need.

namespace lanefuse::detail::cuda::hopper {

inline constexpr int kGroupThreads = 128;
inline constexpr int kThreads = 3 * kGroupThreads;
inline constexpr int kMultiplyingWarps = 8;
inline constexpr int kTileSums = kMultiplyingWarps * kWarpSums;
inline constexpr int kBoxLines = kTileSums / 2;
inline constexpr int kBatches = 10;
inline constexpr int kStages = 4;

#ifdef CUTE_ARCH_MMA_SM90A_ENABLED
inline constexpr bool kCompiled = true;
#else
inline constexpr bool kCompiled = false;
#endif

/// The blocks of a cluster split a tile's tokens, and each loads a share of the weights for all.
template <class Epilogue>
LF_FN TileShape tile_shape(uint32_t blocks) {
  return {{blocks * kBatches * kBatchTokens, blocks * kBatchTokens}, kTileSums / Epilogue::kSums};
}

/// One or two. Knowing that, nvcc drops an assert in the barriers, whose call would serialise the wgmmas.
LF_DEVICE uint32_t cluster_blocks() { return cute::cluster_shape().x == 1 ? 1 : 2; }

/// What one block does next.
struct Work {
  GemmTile tile;  // With its own tokens alone, which may be none.
  int exists;
};

using Barrier = cutlass::arch::ClusterTransactionBarrier;

struct alignas(1024) Stage {
  uint4 weights[2][kBoxLines * kLineChunks];  // Gate and up, or the first and the second half.
  uint4 tokens[kBatches * kBatchTokens * kLineChunks];
};

template <class Epilogue>
struct Memory {
  Stage stages[kStages];
  Staging<Epilogue> staging[kMultiplyingWarps];
  uint64_t full[kStages];
  uint64_t empty[kStages];
  Work work;
  uint64_t work_posted;
  uint64_t work_taken;
};

/// Counts the stages that a thread has been through.
struct Turn {
  uint32_t count = 0;

  [[nodiscard]] LF_DEVICE uint32_t stage() const { return count % kStages; }
  [[nodiscard]] LF_DEVICE uint32_t phase() const { return count / kStages % 2; }
};

/// One thread starts this block's share of a stage's weights.
template <int kSums>
LF_DEVICE void load_weights(const CUtensorMap& weights, int width, const GemmTile& tile, int k, Stage& stage,
                            uint64_t* full) {
  constexpr auto kHint = static_cast<uint64_t>(cute::TMA::CacheHintSm90::EVICT_NORMAL);
  const auto first = [&](uint32_t box) {
    return tile.column + static_cast<int>(box) * (kSums == 2 ? width : kBoxLines);
  };
  if (cluster_blocks() == 1) {
    for (uint32_t box = 0; box < 2; ++box)
      cute::SM90_TMA_LOAD_3D::copy(&weights, full, kHint, stage.weights[box], k, first(box), tile.group);
  } else {
    const uint32_t box = cute::block_rank_in_cluster();
    cute::SM90_TMA_LOAD_MULTICAST_3D::copy(&weights, full, 0b11, kHint, stage.weights[box], k, first(box),
                                           tile.group);
  }
}

template <class T, class Epilogue>
LF_DEVICE void load_tiles(const CUtensorMap& weights, const Factors<T>& factors, TileCounts counts,
                          Memory<Epilogue>& memory) {
  const uint32_t blocks = cluster_blocks();
  const TileFinder tiles(factors.groups, tile_shape<Epilogue>(blocks), counts);
  const auto line = static_cast<int>(threadIdx.x / kLineChunks);
  const auto chunk = static_cast<int>(threadIdx.x % kLineChunks);
  Turn turn;
  for (uint32_t index = blockIdx.x / blocks, phase = 0;; index += gridDim.x / blocks, phase ^= 1) {
    GemmTile tile = tiles[index];
    const bool exists = tile.rows.size > 0;
    const uint32_t share = ceil_div<uint32_t>(::max(1, tile.rows.size), blocks * kBatchTokens) * kBatchTokens;
    tile.rows = RowBlocking{share, kBatchTokens}.block(tile.rows, cute::block_rank_in_cluster());
    if (threadIdx.x == 0) {
      Barrier::wait(&memory.work_taken, phase ^ 1);
      memory.work = {tile, exists};
      Barrier::arrive(&memory.work_posted);
    }
    __syncwarp();
    if (!exists) return;
    const T* rows[kBatches];
#pragma unroll
    for (int batch = 0; batch < kBatches; ++batch) {
      const int token = batch * kBatchTokens + line;
      rows[batch] = token < tile.rows.size ? factors.row(tile.rows.start + token) : nullptr;
    }
    for (int k = 0; k < factors.depth; k += kLineElements<T>, ++turn.count) {
      Stage& stage = memory.stages[turn.stage()];
      uint64_t* const full = &memory.full[turn.stage()];
      Barrier::wait(&memory.empty[turn.stage()], turn.phase() ^ 1);
      if (threadIdx.x == 0) {
        Barrier::arrive_and_expect_tx(full, sizeof(stage.weights));
        load_weights<Epilogue::kSums>(weights, factors.width, tile, k, stage, full);
      }
      const int x = k + chunk * kChunkElements<T>;
#pragma unroll
      for (int batch = 0; batch < kBatches; ++batch) {
        if (batch * kBatchTokens >= tile.rows.size) continue;
        copy_async(stage.tokens[swizzled(batch * kBatchTokens + line, chunk)], rows[batch] + x,
                   rows[batch] != nullptr && x < factors.depth);
      }
      cutlass::arch::cpasync_barrier_arrive_noinc(full);
    }
  }
}

/// Lines of shared memory, in runs of 8 that start `run_pitch` lines apart.
LF_DEVICE uint64_t descriptor(const uint4* first, int run_pitch) {
  cute::GmmaDescriptor lines;
  lines.bitfield.stride_byte_offset_ = run_pitch * kLineChunks;
  lines.bitfield.layout_type_ = static_cast<uint8_t>(cute::SM90::GMMA::LayoutType::B128);
  return lines.desc_ | cute::cast_smem_ptr_to_uint(first) % (1 << 18) / kChunkBytes;
}

/// All of a tile's products, for one warpgroup.
template <class T, int kTokens, class Epilogue>
LF_DEVICE void multiply(Fragments<kBatches>& sums, int depth, int group, Memory<Epilogue>& memory,
                        Turn& turn) {
  using Shape = cute::Shape<cute::_64, cute::Int<kTokens>, cute::_16>;
  using Mma = decltype(cute::SM90::GMMA::ss_op_selector<CutlassType<T>, CutlassType<T>, float, Shape>());
  constexpr int kUsed = kTokens / 2;
  const auto fence_sums = [&] {
#pragma unroll
    for (int i = 0; i < 2 * kUsed; ++i) cute::warpgroup_fence_operand(sums[i / kUsed][i % kUsed]);
  };
#pragma unroll 1
  for (int k = 0; k < depth; k += kLineElements<T>, ++turn.count) {
    const Stage& stage = memory.stages[turn.stage()];
    Barrier::wait(&memory.full[turn.stage()], turn.phase());
    cutlass::arch::fence_view_async_shared();  // cp.async writes as ordinary stores do.
    // The two wgmmas take gate and up, or else alternate runs of 8 lines, as Fragments has it.
    constexpr bool kPairs = Epilogue::kSums == 2;
    const uint64_t weights = kPairs ? descriptor(&stage.weights[0][group * 64 * kLineChunks], 8)
                                    : descriptor(stage.weights[group], 16);
    constexpr int kSecond = (kPairs ? kBoxLines : 8) * kLineChunks;
    const uint64_t tokens = descriptor(stage.tokens, 8);
    fence_sums();
    cute::warpgroup_arrive();
#pragma unroll
    for (int chunk = 0; chunk < kLineChunks; chunk += 2) {
      const auto earlier = static_cast<cute::SM90::GMMA::ScaleOut>(k > 0 || chunk > 0);
      with_indices<kUsed>([&](auto... i) {
        Mma::fma(weights + chunk, tokens + chunk, sums[0][i]..., earlier);
        Mma::fma(weights + kSecond + chunk, tokens + chunk, sums[1][i]..., earlier);
      });
    }
    cute::warpgroup_commit_batch();
    // The other warpgroup keeps the tensor cores busy meanwhile.
    cute::warpgroup_wait<0>();
    fence_sums();
    const auto block = static_cast<uint32_t>(Warp{}.lane());
    cutlass::arch::ClusterBarrier::arrive(&memory.empty[turn.stage()], block, block < cluster_blocks());
  }
}

template <class T, class Epilogue>
LF_DEVICE void multiply_tiles(const Factors<T>& factors, const Epilogue& epilogue, Memory<Epilogue>& memory) {
  // Through a shuffle, so that nvcc knows it to be uniform.
  const int warp = Warp{}.from_lane(static_cast<int>(threadIdx.x - kGroupThreads) / kWarpSize, 0);
  Fragments<kBatches> sums = {};
  Turn turn;
  for (uint32_t phase = 0;; phase ^= 1) {
    Barrier::wait(&memory.work_posted, phase);
    const Work work = Warp{}.from_lane(memory.work, 0);
    Barrier::arrive(&memory.work_taken);
    if (work.exists == 0) return;
    const GemmTile& tile = work.tile;
    with_constant<1, kBatches + 1>(ceil_div(tile.rows.size, kBatchTokens), [&](auto used) {
      multiply<T, used.value * kBatchTokens>(sums, factors.depth, warp / 4, memory, turn);
    });
    store_fragments<kBatches>(epilogue, sums, tile, factors.width, warp, 0, kBatchTokens,
                              memory.staging[warp]);
  }
}

/// For any other architecture it is empty, and its bound of one thread tells the host so.
template <class T, class Epilogue>
__global__ void __launch_bounds__(kCompiled ? kThreads : 1, 1)
    gemm_kernel(const __grid_constant__ CUtensorMap weights, const __grid_constant__ Factors<T> factors,
                const __grid_constant__ Epilogue epilogue, TileCounts counts) {
  if constexpr (kCompiled) {
    extern __shared__ __align__(alignof(Stage)) uint4 hopper_memory[];
    auto& memory = *reinterpret_cast<Memory<Epilogue>*>(hopper_memory);
    if (threadIdx.x == 0) {
      cute::prefetch_tma_descriptor(&weights);
      for (int stage = 0; stage < kStages; ++stage) {
        Barrier::init(&memory.full[stage], kGroupThreads + 1);
        Barrier::init(&memory.empty[stage], kMultiplyingWarps * cluster_blocks());
      }
      Barrier::init(&memory.work_posted, 1);
      Barrier::init(&memory.work_taken, kMultiplyingWarps * kWarpSize);
      cutlass::arch::fence_barrier_init();
    }
    cute::cluster_sync();
    wait_for_earlier_kernels();
    if (threadIdx.x < kGroupThreads) {
      cutlass::arch::warpgroup_reg_dealloc<56>();
      load_tiles(weights, factors, counts, memory);
    } else {
      cutlass::arch::warpgroup_reg_alloc<224>();
      multiply_tiles(factors, epilogue, memory);
    }
    cute::cluster_sync();  // The other block may still signal this one's barriers.
  }
}

/// Given whole chunks. TMA takes only strides that go forward.
template <class T, class Epilogue>
bool can_run(CudaStream stream, const Factors<T>& factors) {
  const Pitches pitches = factors.weights.pitches;
  const auto threads = [] { return attributes_of<gemm_kernel<T, Epilogue>>().maxThreadsPerBlock; };
  return factors.depth > 0 && pitches.y > 0 && (pitches.z > 0 || factors.groups.count == 1) &&
         once_per_device(stream, threads) == kThreads;
}

template <class T>
CUtensorMap map_of_weights(const Factors<T>& factors, int sums) {
  const Pitches pitches = factors.weights.pitches;
  const std::array<cuuint64_t, 3> shape{cuuint64_t(factors.depth), cuuint64_t(factors.width) * sums,
                                        cuuint64_t(factors.groups.count)};
  const std::array<cuuint64_t, 2> strides{pitches.y * sizeof(T),
                                          (pitches.z > 0 ? pitches.z : pitches.y) * sizeof(T)};
  const std::array<cuuint32_t, 3> box{kLineElements<T>, kBoxLines, 1};
  const std::array<cuuint32_t, 3> steps{1, 1, 1};
  CUtensorMap map;
  // Fetching 256 bytes of a row at a time gets 5% more out of DRAM than 128.
  const CUresult status = CUTLASS_CUDA_DRIVER_WRAPPER_CALL(cuTensorMapEncodeTiled)(
      &map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, const_cast<T*>(factors.weights.data), shape.data(),
      strides.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    throw CudaError(join("lanefuse: describing the weights to TMA failed with driver error ", status));
  return map;
}

template <class T, class Epilogue>
void run(CudaStream stream, const Factors<T>& factors, const Epilogue& epilogue) {
  const DeviceScope scope(stream);  // Describing the weights needs a context too.
  // Where groups need two blocks anyway, a pair that shares its weights takes a third less from L2.
  const uint32_t blocks = factors.groups.height > factors.groups.count * kBatches * kBatchTokens ? 2 : 1;
  launch_tiles<gemm_kernel<T, Epilogue>>(stream, tile_counts(factors, tile_shape<Epilogue>(blocks)),
                                         {kThreads, sizeof(Memory<Epilogue>), blocks},
                                         map_of_weights(factors, Epilogue::kSums), factors, epilogue);
}

}  // namespace lanefuse::detail::cuda::hopper
