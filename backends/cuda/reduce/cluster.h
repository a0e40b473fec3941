#pragma once

#include <utility>

#include <lanefuse/backends/cuda/reduce/team.h>

namespace lanefuse::detail::cuda {

inline constexpr int kMaxCluster = 16;

/// CUDA promises 8 blocks. A whole H100 has room for kMaxCluster.
template <auto kKernel>
int largest_cluster(CudaStream stream) {
  return once_per_device(stream, [&] {
    const auto* const kernel = reinterpret_cast<const void*>(kKernel);
    ask_for_room<kKernel>(stream, {.per_cluster = kMaxCluster});
    const cudaLaunchConfig_t config{dim3(kMaxCluster), dim3(attributes_of<kKernel>().maxThreadsPerBlock)};
    int blocks = 0;
    check(cudaOccupancyMaxPotentialClusterSize(&blocks, kernel, &config), "sizing clusters");
    blocks = std::clamp(blocks, 1, std::min(kMaxCluster, allowed_cluster()));
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(blocks)));
  });
}

/// Without clusters, each block is one.
LF_DEVICE unsigned cluster_index() {
#if __CUDA_ARCH__ >= 900
  return __clusterIdx().x;
#else
  return blockIdx.x;
#endif
}

LF_DEVICE unsigned rank_in_cluster() {
#if __CUDA_ARCH__ >= 900
  return __clusterRelativeBlockRank();
#else
  return 0;
#endif
}

/// Blocks that hold neighbouring windows of a row, and read each other's shared memory. From sm_90 on.
/// As a link, it makes them look like one window to `Inner`. All threads of all the blocks have one.
template <class Inner>
class Cluster {
 public:
  LF_DEVICE Cluster(Inner inner, unsigned blocks) : inner_(inner), blocks_(blocks) {}
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  /// A block may not end while another still reads from it.
  LF_DEVICE ~Cluster() {
#if __CUDA_ARCH__ >= 900
    if (has_readers_) wait();
#endif
  }

  [[nodiscard]] LF_DEVICE bool computes() const { return inner_.computes(); }
  [[nodiscard]] LF_DEVICE bool stores() const { return inner_.stores(); }

  template <class Op, class Tile, class FindNode>
  LF_DEVICE CombinedBy<Op> reduce(const Op& op, const Tile& tile, const FindNode& node) {
    return inner_.reduce(op, tile, [&] { return root(op, node()); });
  }

  template <class Op, class Tile, class T>
  LF_DEVICE T prefix(const Op& op, const Tile& tile, const T& node) {
    if (blocks_ == 1) return inner_.prefix(op, tile, node);
    const Warp ranks{kMaxCluster};
    __shared__ Words<T> swept[kMaxCluster];
    with_all_nodes(op, node, [&](const T& own) {
      const T largest = ranks.sweep_up(op, own);
      if (threadIdx.x < kMaxCluster) swept[threadIdx.x] = to_words(largest);
    });
    // A cluster that has windows before it has a power of two of blocks, so its last node covers them all.
    const T before = inner_.prefix(op, tile, from_words<T>(swept[blocks_ - 1]));
    return ranks.prefix(op, before, from_words<T>(swept[threadIdx.x % kMaxCluster]),
                        static_cast<int>(rank_in_cluster()));
  }

 private:
  static LF_DEVICE uint32_t* outbox() {
    __shared__ uint32_t words[4];
    return words;
  }

#if __CUDA_ARCH__ >= 900
  static LF_DEVICE void arrive() { asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory"); }
  static LF_DEVICE void wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

  /// The older fence also waits for the thread's stores to global memory.
  static LF_DEVICE void release_shared_memory() {
#if CUDART_VERSION >= 12080
    asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
#else
    asm volatile("fence.acq_rel.cluster;" ::: "memory");
#endif
  }
#endif

  /// Calls `use(node)` in the first warp, with each block's node in the lane of its rank. That may write to
  /// shared memory, for all to read until the next call. The way between blocks is too narrow for more warps.
  template <class Op, class T, class Use>
  LF_DEVICE void with_all_nodes(const Op& op, const T& node, const Use& use) {
    static_assert(sizeof(T) <= 16, "lanefuse: a row reduces values of at most 16 bytes");
#if __CUDA_ARCH__ >= 900
    if (std::exchange(has_readers_, true)) wait();
    Words<T> words = to_words(node);
    if (threadIdx.x == 0) memcpy(outbox(), words.data(), sizeof(words));
    release_shared_memory();
    arrive();
    wait();
    if (threadIdx.x < kWarpSize) {
      const bool has_sender = threadIdx.x < blocks_;
      if (has_sender) {
        const auto* const theirs =
            static_cast<const uint32_t*>(__cluster_map_shared_rank(outbox(), threadIdx.x));
#pragma unroll
        for (size_t i = 0; i < words.size(); ++i) words[i] = theirs[i];
      }
      use(has_sender ? from_words<T>(words) : op.identity());
    }
    __syncthreads();
    arrive();  // Done with the others' outboxes.
#endif
  }

  template <class Op, class T>
  LF_DEVICE T root(const Op& op, const T& node) {
    if (blocks_ == 1) return node;
    __shared__ Words<T> result;
    with_all_nodes(op, node, [&](const T& own) {
      const T all = Warp{kMaxCluster}.root(op, own);
      if (threadIdx.x == 0) result = to_words(all);
    });
    return from_words<T>(result);
  }

  Inner inner_;
  unsigned blocks_;
  bool has_readers_ = false;
};

}  // namespace lanefuse::detail::cuda
