#pragma once

#include <lanefuse/backends/cpu/reduce/lane_tree.h>
#include <lanefuse/backends/cpu/runtime/arena.h>
#include <lanefuse/core/execution_model/gemm/grouped_gemm.h>
#include <lanefuse/core/math/associative.h>

// A tile's sums with Highway. Vectors run along the rows, as the weights lie, so weights are never repacked:
// they are widened in registers, once for several tokens.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// GCC would otherwise load a vector again for each of its uses.
LF_FN Lanes<float> in_register(Lanes<float> lanes) {
#if HWY_ARCH_X86
  asm("" : "+v"(lanes.raw.raw));
#endif
  return lanes;
}

/// Calls `visit(i, j, held(i), passing(j))` for all i and j, and computes each vector once.
template <int kHeld, int kPassing>
LF_FN void outer_product(const auto& held, const auto& passing, const auto& visit) {
  with_indices<kHeld>([&](auto... i) {
    const std::array vectors{held(i)...};
    const auto pass = [&](int j, Lanes<float> vector) {
      (visit(i, j, vectors[i], vector), ...);
      asm volatile("");  // Or GCC moves later vectors up, for which there are no registers.
    };
    with_indices<kPassing>([&](auto... j) { (pass(j, passing(j)), ...); });
  });
}

template <class T>
class DotProducts {
 public:
  static constexpr int kMostSums = 128;
  static RowBlocking blocking(int /*depth*/) { return {kMostRows, 1}; }

  /// Sets sums(half, y)[x] for a tile of this many columns.
  void multiply(const Factors<T>& factors, const GemmTile& tile, int columns, int halves) {
    const int quads = ceil_div(columns, kQuad);
    const auto quad_at = [&](int index, int k) {
      Quad quad;
      for (int i = 0; i < kQuad; ++i) {
        const int column = tile.column + std::min(index % quads * kQuad + i, columns - 1);
        quad[i] = factors.weights.row(column + index / quads * factors.width, tile.group) +
                  k * factors.weights.pitches.x;
      }
      return quad;
    };
    half_pitch_ = kMostSums / halves;
    std::fill_n(sums_.data(), tile.rows.size * kMostSums, 0.0F);
    // Few tokens leave room for longer runs of each row, which memory serves faster.
    const int block =
        tile.rows.size * kLongestBlock <= kPackedFloats ? kLongestBlock : kPackedFloats / kMostRows;
    for (int k = 0; k < factors.depth; k += block) {
      const int length = std::min(block, factors.depth - k);
      pack_tokens(factors, tile.rows, k, length);
      Quad next = quad_at(0, k);
      for (int index = 0; index < halves * quads; ++index) {
        Quad quad = next;
        if (index + 1 < halves * quads) {
          next = quad_at(index + 1, k);
        } else if (k + length < factors.depth) {
          next = quad_at(0, k + length);
        }
        for (int i = 0; i < kQuad; ++i) quad[i] = in_whole_steps(quad[i], factors.weights, length, spare_[i]);
        add_quad(quad, next, tile.rows.size, length,
                 &sums_[index / quads * half_pitch_ + index % quads * kQuad]);
      }
    }
  }

  [[nodiscard]] const float* sums(int half, int y) const {
    return &sums_[y * kMostSums + half * half_pitch_];
  }

 private:
  static constexpr int kQuad = 4;  // Rows of weights in the register tile.
  /// Tokens in the register tile, for 32 registers or 16.
  static constexpr int kMostTokens = kLanes == 16 || HWY_ARCH_ARM ? 6 : 2;
  static constexpr int kStep = 2 * kLanes;
  static constexpr int kMostRows = 48;
  // A block of a quad stays in L1 while the packed tokens pass by from L2.
  static constexpr int kLongestBlock = 2048;
  static constexpr int kPackedFloats = kMostRows * 1024;

  using Quad = std::array<const T*, kQuad>;
  using Spare = std::array<T, kLongestBlock>;

  /// One half of a step. For bf16 those are the even and the odd elements, which takes no shuffle.
  template <int kHalf>
  static LF_FN Lanes<float> widened_half(const T* step) {
    if constexpr (std::same_as<T, bf16>) {
      const hn::Repartition<uint16_t, FloatTag> halves;
      const Lanes<uint32_t> pairs(
          hn::BitCast(Tag<uint32_t>{}, hn::LoadU(halves, reinterpret_cast<const uint16_t*>(step))));
      return lanefuse::bit_cast<float>(kHalf == 0 ? pairs << 16 : pairs & 0xffff0000U);
    } else {
      return lanefuse::cast<float>(Lanes<T>::load(step + kHalf * kLanes));
    }
  }

  /// The row itself, or a copy without gaps that zeros fill up. A null row is all zeros.
  static const T* in_whole_steps(const T* row, const Strided<T>& operand, int length, Spare& spare) {
    const int64_t stride = operand.pitches.x;
    if (row != nullptr && stride == 1 && length % kStep == 0) return row;
    const int copied = row != nullptr ? length : 0;
    for (int x = 0; x < copied; ++x) spare[x] = row[x * stride];
    std::fill(spare.begin() + copied, spare.begin() + ceil_div(length, kStep) * kStep, T{});
    return spare.data();
  }

  /// Calls `visit(pass, first token, tokens, offset in tokens_)` for each register tile. The last two share
  /// their tokens evenly.
  static LF_FN void for_each_pass(int rows, int length, const auto& visit) {
    for (int left = ceil_div(rows, kMostTokens), pass = 0, y = 0; left > 0; --left, ++pass) {
      const int tokens = left > 2 ? kMostTokens : ceil_div(rows - y, left);
      visit(pass, y, tokens, y * ceil_div(length, kStep) * kStep);
      y += tokens;
    }
  }

  /// Widens the tokens, and lays a pass's steps side by side.
  void pack_tokens(const Factors<T>& factors, Group rows, int k, int length) {
    for_each_pass(rows.size, length, [&](int /*pass*/, int first, int tokens, int offset) {
      for (int i = 0; i < tokens; ++i) {
        const T* row = factors.row(rows.start + first + i);
        row = in_whole_steps(row != nullptr ? row + k * factors.rows.pitches.x : nullptr, factors.rows,
                             length, spare_[0]);
        for (int x = 0; x < length; x += kStep) {
          float* const step = &tokens_[offset + x * tokens + i * kStep];
          widened_half<0>(row + x).store(step);
          widened_half<1>(row + x).store(step + kLanes);
        }
      }
    });
  }

  /// The passes share the fetching of the next quad, so that memory is busy throughout.
  void add_quad(const Quad& quad, const Quad& next, int rows, int length, float* sums) const {
    static constexpr auto kKernels = []<int... kFewer>(std::integer_sequence<int, kFewer...> /*counts*/) {
      return std::array{&DotProducts::add_products<kFewer + 1>...};
    }(std::make_integer_sequence<int, kMostTokens>{});
    const int passes = ceil_div(rows, kMostTokens);
    for_each_pass(rows, length, [&](int pass, int first, int tokens, int offset) {
      Quad fetched;
      for (int i = 0; i < kQuad; ++i) fetched[i] = i * passes / kQuad == pass ? next[i] : quad[i];
      kKernels[tokens - 1](quad, fetched, &tokens_[offset], length, &sums[ptrdiff_t{first} * kMostSums]);
    });
  }

  template <int kTokens>
  __attribute__((flatten)) static void add_products(const Quad quad, const Quad fetched, const float* tokens,
                                                    int length, float* sums) {
    constexpr int kBatches = ceil_div(kTokens * kQuad, kLanes);
    Lanes<float> totals[kBatches][kLanes];
    with_indices<kBatches * kLanes>([&](auto... i) { ((totals[i / kLanes][i % kLanes] = 0.0F), ...); });
    const auto add_half = [&]<int kHalf>(std::integral_constant<int, kHalf> /*half*/, ptrdiff_t x) {
      const auto weight = [&](int i) { return widened_half<kHalf>(quad[i] + x); };
      const auto token = [&](int i) {
        return in_register(Lanes<float>::load(tokens + x * kTokens + (i * kStep + kHalf * kLanes)));
      };
      const auto add = [&](int i, Lanes<float> a, Lanes<float> b) {
        totals[i / kLanes][i % kLanes].raw = hn::MulAdd(a.raw, b.raw, totals[i / kLanes][i % kLanes].raw);
      };
      // The operand that there are fewer of is held, and the other passes by.
      if constexpr (kTokens < kQuad) {
        outer_product<kTokens, kQuad>(token, weight,
                                      [&](int t, int w, auto... pair) { add(t * kQuad + w, pair...); });
      } else {
        outer_product<kQuad, kTokens>(weight, token,
                                      [&](int w, int t, auto... pair) { add(t * kQuad + w, pair...); });
      }
    };
    for (ptrdiff_t x = 0; x < length; x += kStep) {
      for (size_t byte = 0; byte < kStep * sizeof(T); byte += 64) {
        with_indices<kQuad>(
            [&](auto... i) { (__builtin_prefetch(fetched[i] + x + byte / sizeof(T), 0, 2), ...); });
      }
      add_half(std::integral_constant<int, 0>{}, x);
      asm("" : "+r"(x));  // Or GCC keeps the weights for the other half, and spills the totals.
      add_half(std::integral_constant<int, 1>{}, x);
    }
    std::array<float, size_t{kBatches} * kLanes> reduced;
    with_indices<kBatches>(
        [&](auto... i) { (LaneTree::nodes(Sum<float>{}, totals[i]).store(&reduced[i * kLanes]), ...); });
    for (int token = 0; token < kTokens; ++token) {
      for (int i = 0; i < kQuad; ++i) sums[token * kMostSums + i] += reduced[token * kQuad + i];
    }
  }

  ArenaArray<float, kPackedFloats> tokens_;
  ArenaArray<float, size_t{kMostRows} * kMostSums> sums_;
  ArenaArray<Spare, kQuad> spare_;
  int half_pitch_;
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
