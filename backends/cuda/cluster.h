#pragma once

#include <lanefuse/backends/cuda/team.h>

namespace lanefuse::detail::cuda {

inline constexpr int kMaxCluster = 8;  // The most that CUDA promises.

/// Blocks that hold neighbouring windows of a row, and write to each other's shared memory. From sm_90 on.
/// As a link, it makes them look like one window to `Inner`.
template <class Inner>
class Cluster {
 public:
  /// All threads of all the blocks call this.
  LF_DEVICE Cluster(Inner inner, unsigned blocks) : inner_(inner), blocks_(blocks) {
#if __CUDA_ARCH__ >= 900
    if (blocks == 1) return;
    if (threadIdx.x < kCells) cells()[threadIdx.x] = 0;
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#endif
  }

  [[nodiscard]] LF_DEVICE bool computes() const { return inner_.computes(); }
  [[nodiscard]] LF_DEVICE bool stores() const { return inner_.stores(); }

  template <class Op, class Tile, class Node>
  LF_DEVICE CombinedBy<Op> reduce(const Op& op, const Tile& tile, const Node& node) {
    return inner_.reduce(op, tile, [&] { return root(op, node()); });
  }

 private:
  static constexpr int kMaxWords = 4;
  static constexpr int kCells = 2 * kMaxWords * kMaxCluster;

  /// Each holds a word of a node and the turn that it belongs to. A barrier in their place would also wait
  /// for the program's stores.
  static LF_DEVICE uint64_t* cells() {
    __shared__ uint64_t shared[kCells];
    return shared;
  }

  /// Two sets take turns, since a block can be one reduction ahead of another.
  [[nodiscard]] LF_DEVICE unsigned address(size_t word, unsigned block) const {
    return static_cast<unsigned>(
        __cvta_generic_to_shared(cells() + (turn_ % 2 * kMaxWords + word) * kMaxCluster + block));
  }

  /// A block hears from all others before it goes on, so none ends while a write to it is under way.
  template <class Op, class T>
  LF_DEVICE T root(const Op& op, const T& node) {
#if __CUDA_ARCH__ >= 900
    if (blocks_ > 1) {
      ++turn_;
      Words<T> words = to_words(node);
      const unsigned sender = threadIdx.x % kMaxCluster;
#pragma unroll
      for (size_t i = 0; i < words.size(); ++i) {
        if (threadIdx.x < blocks_) send(address(i, __clusterRelativeBlockRank()), threadIdx.x, words[i]);
      }
#pragma unroll
      for (size_t i = 0; i < words.size(); ++i) {
        if (sender < blocks_) words[i] = receive(address(i, sender));
      }
      return Warp{kMaxCluster}.root(op, sender < blocks_ ? from_words<T>(words) : op.identity());
    }
#endif
    return node;
  }

  LF_DEVICE void send(unsigned cell, unsigned block, uint32_t word) const {
    asm volatile(
        "{ .reg .b32 to; mapa.shared::cluster.u32 to, %0, %1; st.relaxed.cluster.shared::cluster.b64 [to], "
        "%2; }" ::"r"(cell),
        "r"(block), "l"(uint64_t{turn_} << 32 | word)
        : "memory");
  }

  [[nodiscard]] LF_DEVICE uint32_t receive(unsigned cell) const {
    uint64_t seen = 0;
    while (seen >> 32 != turn_)
      asm volatile("ld.relaxed.cluster.shared::cta.b64 %0, [%1];" : "=l"(seen) : "r"(cell) : "memory");
    return static_cast<uint32_t>(seen);
  }

  Inner inner_;
  unsigned blocks_;
  unsigned turn_ = 0;
};

}  // namespace lanefuse::detail::cuda
