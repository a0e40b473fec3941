#pragma once

#include <span>

#include <lanefuse/backends/cuda/row/lowering.h>
#include <lanefuse/backends/cuda/simd/global_access.h>
#include <lanefuse/backends/cuda/tuning.h>

namespace lanefuse::detail::cuda {

/// Has each block fetch the inputs of a later one into L2, which keeps memory busy while teams reduce. It is
/// for blocks that take the rows in order, and inputs whose rows follow each other: a block's share is then
/// just a run of bytes.
template <int kMostInputs>
class LookAhead {
 public:
  LookAhead() = default;

  /// `distance` is in bytes of all the inputs together.
  template <class... Operands>
  LookAhead(const Extent& extent, int64_t blocks, int64_t distance, const Operands&... operands) {
    const std::array<Bytes, sizeof...(Operands)> inputs{bytes_of(extent, operands)...};
    int count = 0;
    int64_t total = 0;
    for (const Bytes input : inputs) {
      count += input.empty() ? 0 : 1;
      total += std::ssize(input);
    }
    if (count == 0 || count > kMostInputs) return;
    const int64_t ahead = ceil_div(distance, ceil_div(total, blocks));
    if (ahead >= blocks) return;
    blocks_ = static_cast<unsigned>(blocks - ahead - 1);  // Shares are rounded up, so the last is left out.
    Run* run = runs_.data();
    for (const Bytes input : inputs) {
      if (input.empty()) continue;
      const uint64_t step = (input.size() << kFractionBits) / blocks;
      *run++ = {reinterpret_cast<uintptr_t>(input.data()) + (ahead * step >> kFractionBits), step,
                static_cast<unsigned>(ceil_div(input.size(), blocks * kChunkBytes) * kChunkBytes)};
    }
  }

  LF_DEVICE void fetch() const {
    if (blockIdx.x >= blocks_ || (threadIdx.x | threadIdx.y) != 0) return;
#pragma unroll 1
    for (const Run& run : runs_) {
      if (run.bytes == 0) break;
      const uintptr_t first = run.first + (blockIdx.x * run.step >> kFractionBits);
      prefetch_run_to_l2(reinterpret_cast<const void*>(first / kChunkBytes * kChunkBytes), run.bytes);
    }
  }

 private:
  using Bytes = std::span<const std::byte>;
  static constexpr int kFractionBits = 16;

  struct Run {
    uintptr_t first;
    uint64_t step;  // From block to block, in fixed point.
    unsigned bytes;
  };

  /// Empty for all but an input with rows of its own, and little between them.
  template <class Operand>
  static Bytes bytes_of(const Extent& extent, const Operand& operand) {
    using Op = Unmarked<Operand>;
    if constexpr (!kIsReadAlongRows<Operand>) {
      return {};
    } else if constexpr (kIsPitched<Op>) {
      const Op& op = unmarked(operand);
      const int64_t used = extent.width * static_cast<int64_t>(sizeof(*op.data));
      const int64_t pitch = extent.height > 1 ? op.row_bytes : extent.depth > 1 ? op.plane_bytes : used;
      const bool planes_follow = extent.depth == 1 || op.plane_bytes == extent.height * pitch;
      if (!is_present(operand) || !planes_follow || pitch < used || pitch > used + used / 8) return {};
      return {reinterpret_cast<const std::byte*>(op.data),
              static_cast<size_t>((extent.rows() - 1) * pitch + used)};
    } else if constexpr (Direct<Op>) {
      if (!is_present(operand) || !has_small_pitches(unmarked(operand))) return {};
      return bytes_of(extent, pitched(unmarked(operand)));
    } else if constexpr (Expands<Op>) {
      const auto& source = unmarked(operand).source();
      const bool has_own_rows = is_present(operand) && extent_of(source).rows() == extent.rows();
      return has_own_rows ? bytes_of(extent_of(source), source) : Bytes{};
    } else {
      return {};
    }
  }

  unsigned blocks_ = 0;  // Those that have a later one.
  std::array<Run, kMostInputs> runs_{};
};

template <>
class LookAhead<0> {
 public:
  explicit LookAhead(const auto&... /*unused*/) {}
  LF_DEVICE void fetch() const {}
};

/// A link that looks ahead once its own window has arrived. Any sooner, much is evicted before it is used.
template <class Ahead, class Inner>
class LookingAhead {
 public:
  LF_DEVICE LookingAhead(const Ahead& ahead, Inner inner) : ahead_(&ahead), inner_(inner) {}

  [[nodiscard]] LF_DEVICE bool computes() const { return inner_.computes(); }
  [[nodiscard]] LF_DEVICE bool stores() const { return inner_.stores(); }

  template <class Op, class Tile, class FindNode>
  LF_DEVICE CombinedBy<Op> reduce(const Op& op, const Tile& tile, const FindNode& node) {
    return inner_.reduce(op, tile, [&] {
      const CombinedBy<Op> own = node();
      if (!std::exchange(has_fetched_, true)) ahead_->fetch();
      return own;
    });
  }

  template <class Op, class Tile, class T>
  LF_DEVICE T prefix(const Op& op, const Tile& tile, const T& node) {
    if (!std::exchange(has_fetched_, true)) ahead_->fetch();
    return inner_.prefix(op, tile, node);
  }

  template <class Op, class T>
  LF_DEVICE T carry(const Op& op, const T& node) {
    ahead_->fetch();
    return inner_.carry(op, node);
  }

 private:
  const Ahead* ahead_;
  Inner inner_;
  bool has_fetched_ = false;
};

}  // namespace lanefuse::detail::cuda
