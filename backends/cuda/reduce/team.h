#pragma once

#include <cstring>
#include <utility>

#include <lanefuse/backends/cuda/simd/lane_math.h>
#include <lanefuse/core/execution_model/reduce/tree_order.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

// Warp and block collectives, in the order of core/execution_model/reduce/tree_order.h.

namespace lanefuse::detail::cuda {

/// Whether an Operation gives the same bits with its operands swapped. Sums and products need no entry,
/// since nvcc knows that they commute.
template <class Op>
inline constexpr bool kCommutes = kTakesAnyOrder<Op>;
template <class Op>
inline constexpr bool kCommutes<Seldom<Op>> = kCommutes<Op>;

/// Combines a lane's own node with its sibling's, in their order.
template <class Op, class T>
LF_DEVICE T in_order(const Op& op, const T& own, const T& sibling, bool is_right) {
  return is_right && !kCommutes<Op> ? op.exec(sibling, own) : op.exec(own, sibling);
}

inline constexpr int kWarpSize = 32;
inline constexpr int kMaxTeam = 1024;
inline constexpr int kSmallTeamsBlock = 128;   // Teams of at most a warp share blocks of this size.
inline constexpr int kLargestPieceTeam = 256;  // For kShort and kPieces programs.
inline constexpr unsigned kAllLanes = 0xffffffffU;

/// A value of any type, as the 32-bit words that shuffles and atomics move.
template <class T>
using Words = std::array<uint32_t, ceil_div(sizeof(T), 4)>;

template <class T>
LF_DEVICE Words<T> to_words(const T& value) {
  Words<T> words{};
  memcpy(words.data(), &value, sizeof(T));
  return words;
}

template <class T>
LF_DEVICE T from_words(const Words<T>& words) {
  T value;
  memcpy(&value, words.data(), sizeof(T));
  return value;
}

template <class T, class Shuffle>
LF_DEVICE T shuffled(const T& value, const Shuffle& shuffle) {
  Words<T> words = to_words(value);
#pragma unroll
  for (uint32_t& word : words) word = shuffle(word);
  return from_words<T>(words);
}

LF_DEVICE uint32_t own_lane() { return threadIdx.x % kWarpSize; }

/// A warp, or an aligned power-of-two part of one. Each lane brings one node.
struct Warp {
  int size = kWarpSize;
  unsigned mask = kAllLanes;

  [[nodiscard]] static LF_DEVICE int lane() { return static_cast<int>(own_lane()); }

  template <class T>
  [[nodiscard]] LF_DEVICE T from_lane(const T& value, int source) const {
    return shuffled(value, [&](uint32_t word) { return __shfl_sync(mask, word, source, size); });
  }

  template <class T>
  [[nodiscard]] LF_DEVICE T from_sibling(const T& value, int half) const {
    return shuffled(value, [&](uint32_t word) { return __shfl_xor_sync(mask, word, half); });
  }

  /// The node over this lane's and its sibling's, in both.
  template <class Op, class T>
  [[nodiscard]] LF_DEVICE T joined(const Op& op, const T& node, int half) const {
    return in_order(op, node, from_sibling(node, half), (lane() & half) != 0);
  }

  /// The node over all lanes, in each of them.
  template <class Op, class T>
  [[nodiscard]] LF_DEVICE T root(const Op& op, T node) const {
#pragma unroll
    for (int half = 1; half < kWarpSize; half *= 2) {
      if (half >= size) break;
      node = joined(op, node, half);
    }
    return node;
  }

  /// Gives each lane the largest node that ends at it. The last lane's covers them all.
  template <class Op, class T>
  [[nodiscard]] LF_DEVICE T sweep_up(const Op& op, T node) const {
#pragma unroll
    for (int half = 1; half < kWarpSize; half *= 2) {
      if (half >= size) break;
      const T left = from_sibling(node, half);
      if ((~lane() & (2 * half - 1)) == 0) node = op.exec(left, node);
    }
    return node;
  }

  /// The exclusive prefix at a lane, from the nodes of sweep_up() and the prefix before them all.
  template <class Op, class T>
  [[nodiscard]] LF_DEVICE T prefix(const Op& op, const T& before, const T& swept, int position) const {
    T sum = before;
#pragma unroll
    for (int bit = 4; bit >= 0; --bit) {
      if (1 << bit >= size) continue;
      const T node = from_lane(swept, (position >> bit << bit) - 1);
      if ((position >> bit & 1) != 0) sum = op.exec(sum, node);
    }
    return sum;
  }
};

/// The link of a team that adds up one batch of counts after another.
template <class T>
struct RunningTotal {
  T total = 0;

  LF_DEVICE T carry(const auto& /*sum*/, T batch) { return std::exchange(total, total + batch); }
};

enum class TeamSize : uint8_t { kAny, kWholeWarps, kOneWarp };

/// The blockDim.x threads that share a window: part of a warp, or whole warps. A team of several warps has
/// its block to itself. Each thread brings kPacks nodes, and a warp's lie together: all its lanes' first
/// nodes, then all their second ones.
template <int kPacks, TeamSize kSize>
class Team {
 public:
  LF_DEVICE Team() {
    if (kSize == TeamSize::kAny && blockDim.x < kWarpSize) {
      warp_ = {static_cast<int>(blockDim.x), ((1U << blockDim.x) - 1)
                                                 << (threadIdx.y * blockDim.x % kWarpSize)};
    }
    first_place_ = warp_index() * kPacks * warp_.size + warp_.lane();
    // Hides which bits are zero. Or nvcc makes each later place by an OR, and each address on its own.
    asm("" : "+r"(first_place_));
  }

  /// Where this thread's node lies among the team's.
  [[nodiscard]] LF_DEVICE int place(int pack) const { return first_place_ + pack * warp_.size; }

  /// Whether it holds for all of the team's threads in this warp. That also brings them back together, or
  /// those that took different branches to find out would each run all that follows.
  [[nodiscard]] LF_DEVICE bool all_in_warp(bool condition) const {
    return __all_sync(warp_.mask, condition) != 0;
  }

  /// Whether it holds for any thread of this team, or of those that share its warp.
  [[nodiscard]] LF_DEVICE bool any_beside(bool condition) const {
    return (warps() > 1 ? __syncthreads_or(condition) : __any_sync(kAllLanes, condition)) != 0;
  }

  template <class Op, class T>
  [[nodiscard]] LF_DEVICE T root(const Op& op, const std::array<T, kPacks>& nodes) {
    const auto node_at = [&](int pack) { return nodes[pack]; };
    const T own = kTakesAnyOrder<Op> ? warp_.root(op, node_of<kPacks>(op, node_at)) : warp_root(op, nodes);
    if (warps() == 1) return own;
    const Words<T>* const all = share(op, own);
    // A few nodes are read sooner than they are shuffled.
    if (warps() <= 8) return node_of<8>(op, [&](int warp) { return from_words<T>(all[warp]); });
    return Warp{}.root(op, from_words<T>(all[warp_.lane()]));
  }

  /// Replaces each node by the one over its run of kCount. A warp, or a smaller team's packs, hold a run.
  template <int kCount, class Op, class T>
  LF_DEVICE void join_runs(const Op& op, std::array<T, kPacks>& nodes) const {
#pragma unroll
    for (int half = 1; half < kCount; half *= 2) {
      if (half >= warp_.size) break;
#pragma unroll
      for (T& node : nodes) node = warp_.joined(op, node, half);
    }
#pragma unroll
    for (int half = 1; half < kPacks; half *= 2) {
      if (half * warp_.size >= kCount) break;
#pragma unroll
      for (int pack = 0; pack < kPacks; ++pack) {
        if ((pack & half) == 0) nodes[pack] = nodes[pack + half] = op.exec(nodes[pack], nodes[pack + half]);
      }
    }
  }

  LF_DEVICE void meet() const { warps() > 1 ? __syncthreads() : __syncwarp(warp_.mask); }

  /// Replaces each node by its exclusive prefix.
  template <class Op, class T, class Link>
  LF_DEVICE void prefixes(const Op& op, std::array<T, kPacks>& nodes, Link& link) {
    // A chain doesn't branch, so all the teams of a warp come here. Naming them all makes a shuffle cheaper.
    constexpr bool kMayBranch = requires { Link::kMayBranch; };
    const Warp together{warp_.size, kMayBranch ? warp_.mask : kAllLanes};
    T runs[kPacks];
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack) {
      nodes[pack] = together.sweep_up(op, nodes[pack]);
      runs[pack] = together.from_lane(nodes[pack], warp_.size - 1);
    }
    const auto run = [&](int pack) { return runs[pack]; };
    T before = op.identity();
    if (warps() > 1) {
      const T swept = Warp{}.sweep_up(op, from_words<T>(share(op, node_of<kPacks>(op, run))[warp_.lane()]));
      before = Warp{}.prefix(op, link.carry(op, Warp{}.from_lane(swept, warps() - 1)), swept, warp_index());
    }
    prefixes_of<kPacks>(op, before, run, [&](int pack, const T& before_run) {
      nodes[pack] = together.prefix(op, before_run, nodes[pack], warp_.lane());
    });
  }

 private:
  template <class Op, class T>
  [[nodiscard]] LF_DEVICE T warp_root(const Op& op, std::array<T, kPacks> nodes) const {
    // Two lanes need not both find each joint node. They split the packs, until each has one left. A lane's
    // bit then tells packs apart instead of columns, so the bits are gone through in a circle.
    int half = 1;
    const auto next_level = [&] { half = 2 * half == warp_.size ? 1 : 2 * half; };
#pragma unroll
    for (int left = kPacks / 2; left > 0; left /= 2, next_level()) {
      const bool is_right = (warp_.lane() & half) != 0;
#pragma unroll
      for (int i = 0; i < left; ++i) {
        const T even = nodes[2 * i];
        const T odd = nodes[2 * i + 1];
        const T other = warp_.from_sibling(is_right ? T(even) : T(odd), half);
        nodes[i] = in_order(op, is_right ? T(odd) : T(even), other, is_right);
      }
    }
#pragma unroll
    for (int lanes = 1; lanes < kWarpSize; lanes *= 2, next_level()) {
      if (lanes >= warp_.size) break;
      nodes[0] = warp_.joined(op, nodes[0], half);
    }
    return nodes[0];
  }

  [[nodiscard]] static LF_DEVICE int warps() {
    return kSize == TeamSize::kOneWarp ? 1 : static_cast<int>(ceil_div(blockDim.x, kWarpSize));
  }
  [[nodiscard]] static LF_DEVICE int warp_index() {
    return kSize == TeamSize::kOneWarp ? 0 : static_cast<int>(threadIdx.x / kWarpSize);
  }

  /// Gives each warp's node, and then identities up to 32. Two buffers take turns, which saves a second
  /// barrier.
  template <class Op, class T>
  LF_DEVICE const Words<T>* share(const Op& op, const T& node) {
    alignas(16) __shared__ Words<T> shared[2][kWarpSize];
    turn_ ^= 1;
    if (warp_.lane() == 0) shared[turn_][warp_index()] = to_words(node);
    if (threadIdx.x >= warps() && threadIdx.x < kWarpSize)
      shared[turn_][threadIdx.x] = to_words(op.identity());
    __syncthreads();
    return shared[turn_];
  }

  Warp warp_;
  int first_place_;
  int turn_ = 0;
};

}  // namespace lanefuse::detail::cuda
