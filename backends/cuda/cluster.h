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
      for (const unsigned turn : {0, 1}) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(&inbox(turn).barrier))
                     : "memory");
        expect_nodes(inbox(turn));
      }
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
    uint4 nodes[kMaxCluster];
    uint64_t barrier;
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
      uint4 words{};
      memcpy(&words, &node, sizeof(T));
      if (threadIdx.x < blocks_) send(words, threadIdx.x, box);
      await_nodes(box, turn_++ / 2 % 2);
      if (threadIdx.x == 0) expect_nodes(box);
      const unsigned sender = threadIdx.x % kMaxCluster;
      T theirs = op.identity();
      if (sender < blocks_) {
        words = box.nodes[sender];
        memcpy(&theirs, &words, sizeof(T));
      }
      return Warp{kMaxCluster}.root(op, theirs);
    }
#endif
    return node;
  }

  /// To another block's copy of `box`.
  static LF_DEVICE void send(uint4 words, unsigned block, const Inbox& box) {
    asm volatile(
        "{ .reg .b32 to, count; mapa.shared::cluster.u32 to, %1, %0; mapa.shared::cluster.u32 count, %2, %0;"
        "  st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [to], {%3, %4, %5, %6}, [count];"
        "}"
        :
        : "r"(block), "r"(shared_address(&box.nodes[rank_in_cluster()])), "r"(shared_address(&box.barrier)),
          "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w)
        : "memory");
  }

  /// It comes before any block can send. The hardware allows either order, but compute-sanitizer does not.
  LF_DEVICE void expect_nodes(const Inbox& box) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :
                 : "r"(shared_address(&box.barrier)), "r"(blocks_ * unsigned{sizeof(uint4)})
                 : "memory");
  }

  static LF_DEVICE void await_nodes(const Inbox& box, unsigned parity) {
    for (unsigned done = 0; done == 0;) {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
          : "=r"(done)
          : "r"(shared_address(&box.barrier)), "r"(parity)
          : "memory");
    }
  }

  Inner inner_;
  unsigned blocks_;
  unsigned turn_ = 0;
};

}  // namespace lanefuse::detail::cuda
