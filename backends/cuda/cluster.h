#pragma once

#include <lanefuse/backends/cuda/team.h>

namespace lanefuse::detail::cuda {

inline constexpr int kMaxCluster = 16;

/// CUDA promises 8 blocks. A whole H100 has room for kMaxCluster.
template <auto kKernel>
int largest_cluster(CudaStream stream) {
  return once_per_device(stream, [] {
    const auto* const kernel = reinterpret_cast<const void*>(kKernel);
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
          "allowing clusters");
    const cudaLaunchConfig_t config{dim3(kMaxCluster), dim3(kMaxTeam)};
    int blocks = 0;
    check(cudaOccupancyMaxPotentialClusterSize(&blocks, kernel, &config), "sizing clusters");
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp(blocks, 1, kMaxCluster))));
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

/// Blocks that hold neighbouring windows of a row, and write to each other's shared memory. From sm_90 on.
/// As a link, it makes them look like one window to `Inner`.
template <class Inner>
class Cluster {
 public:
  /// All threads of all the blocks call this.
  LF_DEVICE Cluster(Inner inner, unsigned blocks) : inner_(inner), blocks_(blocks) {
#if __CUDA_ARCH__ >= 900
    if (blocks == 1) return;
    if (threadIdx.x == 0) {
      for (const unsigned turn : {0, 1})
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(&inbox(turn).barrier))
                     : "memory");
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    // Relaxed, which spares a fence for the whole GPU. The wait comes with the first reduction, after the
    // loads.
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
#endif
  }

  [[nodiscard]] LF_DEVICE bool computes() const { return inner_.computes(); }
  [[nodiscard]] LF_DEVICE bool stores() const { return inner_.stores(); }

  template <class Op, class Tile, class Node>
  LF_DEVICE CombinedBy<Op> reduce(const Op& op, const Tile& tile, const Node& node) {
    return inner_.reduce(op, tile, [&] { return root(op, node()); });
  }

 private:
  /// Each block's node, and a barrier that counts their bytes. One for the whole cluster would also wait for
  /// the program's stores.
  struct Inbox {
    uint64_t barrier;
    uint32_t words[4][kMaxCluster];
  };

  /// Two take turns, since a block can be one reduction ahead of another.
  static LF_DEVICE Inbox& inbox(unsigned turn) {
    __shared__ Inbox both[2];
    return both[turn % 2];
  }

  static LF_DEVICE unsigned shared_address(const void* local) {
    return static_cast<unsigned>(__cvta_generic_to_shared(local));
  }

  /// A block hears from all others before it goes on, so none ends while a write to it is under way.
  template <class Op, class T>
  LF_DEVICE T root(const Op& op, const T& node) {
#if __CUDA_ARCH__ >= 900
    if (blocks_ > 1) {
      if (turn_ == 0) asm volatile("barrier.cluster.wait;" ::: "memory");
      Inbox& box = inbox(turn_);
      Words<T> words = to_words(node);
#pragma unroll
      for (size_t i = 0; i < words.size(); ++i) {
        if (threadIdx.x < blocks_) send(words[i], threadIdx.x, box.words[i][rank_in_cluster()], box.barrier);
      }
      await_bytes(box.barrier, blocks_ * sizeof(words), turn_++ / 2 % 2);
      const unsigned sender = threadIdx.x % kMaxCluster;
#pragma unroll
      for (size_t i = 0; i < words.size(); ++i) {
        if (sender < blocks_) words[i] = box.words[i][sender];
      }
      return Warp{kMaxCluster}.root(op, sender < blocks_ ? from_words<T>(words) : op.identity());
    }
#endif
    return node;
  }

  /// To another block's copies of `cell` and `barrier`.
  static LF_DEVICE void send(uint32_t word, unsigned block, const uint32_t& cell, const uint64_t& barrier) {
    asm volatile(
        "{ .reg .b32 to, count; mapa.shared::cluster.u32 to, %2, %1; mapa.shared::cluster.u32 count, %3, %1;"
        "  st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [to], %0, [count]; }" ::"r"(word),
        "r"(block), "r"(shared_address(&cell)), "r"(shared_address(&barrier))
        : "memory");
  }

  static LF_DEVICE void await_bytes(const uint64_t& barrier, unsigned bytes, unsigned parity) {
    const unsigned address = shared_address(&barrier);
    if (threadIdx.x == 0)
      asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                   : "memory");
    for (unsigned done = 0; done == 0;) {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
          : "=r"(done)
          : "r"(address), "r"(parity)
          : "memory");
    }
  }

  Inner inner_;
  unsigned blocks_;
  unsigned turn_ = 0;
};

}  // namespace lanefuse::detail::cuda
