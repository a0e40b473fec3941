#pragma once

#include <lanefuse/backends/cpu/gemm/few_tokens.h>

// Products by multiply-adds. Chains of up to kFloatChain of them are added to the sum, one after another.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// A Unit, as tile_sums.h describes it. In the native order kLanes chains take k in turns, which FewTokens
/// can follow without turning the weights around. In a GPU's order a chain takes neighbours.
template <bool kHasGpuOrder, class Terms = SingleTerms<kHasGpuOrder>>
class FmaUnit {
  using Few = FewTokens<Terms>;
  using Word = typename Terms::Word;
  static constexpr int kPerWord = Terms::kPerWord;

 public:
  static constexpr int kOutputs = 2 * kLanes;
  static constexpr int kPanelDepth = kBlockWords * kPerWord;
  static constexpr int kMostRows = kLanes == 16 ? 288 : 192;
  /// In the register tile, for 32 registers or 16.
  static constexpr int kPassTokens = kLanes == 16 || HWY_ARCH_ARM ? 12 : 6;

  /// As Words. For panels they lie by pass, by chain and by token.
  template <class T>
  void take_tokens(const Factors<T>& factors, Group rows, int k, int depth) {
    const Pitches weights = factors.weights.pitches;
    are_few_ = !kHasGpuOrder && rows.size <= (weights.x == 1   ? Few::kMost
                                              : weights.y == 1 ? Few::kMostAcross
                                                               : 0);
    rows_ = rows.size;
    pitch_ = ceil_div(depth, kPanelDepth) * kBlockWords;
    for_each_pass([&](int first, int count) {
      for (int i = 0; i < count; ++i) {
        if constexpr (kHasGpuOrder) {  // A step is a chain.
          for_each_step(factors, rows.start + first + i, k, depth, [&](int step, const T* values) {
            store_step<Terms>(&tokens_[first * pitch_ + (step * count + i) * kStep], values);
          });
          continue;
        }
        for (int done = 0; done < depth; done += kPanelDepth) {
          alignas(64) std::array<float, kBlockWords> block;
          const int word = done / kPerWord;
          float* const plain = are_few_ ? &tokens_[(first + i) * pitch_ + word] : block.data();
          if (depth - done < kPanelDepth) std::fill_n(plain, kBlockWords, 0.0F);
          for_each_step(
              factors, rows.start + first + i, k + done, std::min(kPanelDepth, depth - done),
              [&](int step, const T* values) { store_step<Terms>(plain + step * kStep / kPerWord, values); });
          if (!are_few_)
            split_into_chains(&tokens_[first * pitch_ + word * count + i * kFloatChain], count, plain);
        }
      }
    });
  }

  [[nodiscard]] bool has_few_tokens() const { return are_few_; }

  template <class AnySlab>
  void add_directly(const AnySlab& weights, const AnySlab& next, bool is_first, float* sums) {
    if (is_first) zero(sums, ceil_div(weights.lines, kOutputs) * kOutputs);
    Few{tokens_.data(), pitch_, rows_, sums}.add(weights, next);
  }

  template <class T, class Prefetcher>
  void add(const Slab<T>& weights, int k, bool is_first, float* sums, Prefetcher& next) {
    static constexpr auto kKernels = []<int... kFewer>(std::integer_sequence<int, kFewer...> /*counts*/) {
      return std::array{&add_pass<kFewer + 1, Prefetcher>...};
    }(std::make_integer_sequence<int, kPassTokens>{});
    fill_panel<kOutputs, kHasGpuOrder ? 1 : kLanes>(panel_.data(), weights, next);
    if (is_first) zero(sums, kOutputs);
    for_each_pass([&](int first, int count) {
      kKernels[count - 1](panel_.data(), &tokens_[first * pitch_ + k / kPerWord * count],
                          ceil_div(weights.depth, kStep), sums + first * kSumsPitch, next);
    });
  }

 private:
  void zero(float* sums, int lines) const {
    for (int y = 0; y < rows_; ++y) std::fill_n(sums + y * kSumsPitch, lines, 0.0F);
  }

  /// Calls `visit(first token, count)` for each register tile. The last two share their tokens evenly.
  LF_FN void for_each_pass(const auto& visit) const {
    for (int left = ceil_div(rows_, kPassTokens), y = 0; left > 0; --left) {
      const int count = left > 2 ? kPassTokens : ceil_div(rows_ - y, left);
      visit(y, count);
      y += count;
    }
  }

  /// One of `tokens` blocks, which take turns in `to`.
  LANEFUSE_DETAIL_FLATTEN static void split_into_chains(float* to, int tokens, const float* block) {
    for (int term = 0; term < kFloatChain; term += kLanes) {
      with_indices<kLanes>([&](auto... i) {
        const Square chains = transposed({Lanes<float>::load(block + (term + i) * kLanes).raw...});
        (Lanes<float>(chains[i]).store(to + i * tokens * kFloatChain + term), ...);
      });
    }
  }

  /// A block of fewer steps has shorter chains, or in a GPU's order fewer.
  template <int kTokens, class Prefetcher>
  LANEFUSE_DETAIL_FLATTEN static void add_pass(const Word* panel, const float* tokens, int steps, float* sums,
                                               Prefetcher& next) {
    const int chains = kHasGpuOrder ? steps : kLanes;
    const int terms = kHasGpuOrder ? kFloatChain : steps * kStep / kPerWord / kLanes;
    for (int chain = 0; chain < chains;
         ++chain, panel += kFloatChain * kOutputs, tokens += kTokens * kFloatChain) {
      for (int i = 0; i < kPerWord; ++i) next.advance();
      with_indices<kTokens>([&](auto... i) {
        std::array<Lanes<float>, kTokens> low{(void(i), 0.0F)...};
        auto high = low;
        const auto extend = [&](ptrdiff_t term) {
          const auto first = in_a_register(panel + term * kOutputs);
          const auto second = in_a_register(panel + term * kOutputs + kLanes);
          const auto with_token = [&](int at) {
            const Lanes<float> token = tokens[at * kFloatChain + term];
            low[at] = Terms::extended(first, token, low[at]);
            high[at] = Terms::extended(second, token, high[at]);
            asm volatile("");  // Or GCC moves later loads up, for which there are no registers.
          };
          (with_token(i), ...);
        };
        for (ptrdiff_t term = 0; term < terms; term += 2 / kPerWord) {
          extend(term);
          if constexpr (kPerWord == 1) extend(term + 1);  // A step has an even number of those.
        }
        const auto add_to = [](float* total, Lanes<float> part) {
          (Lanes<float>::load(total) + part).store(total);
        };
        ((add_to(sums + i * kSumsPitch, low[i]), add_to(sums + i * kSumsPitch + kLanes, high[i])), ...);
      });
    }
  }

  static LF_FN Lanes<float> in_a_register(const Word* from) {
    Lanes<float> loaded = lanefuse::bit_cast<float>(Lanes<Word>::load(from));
#if HWY_ARCH_X86
    asm("" : "+v"(loaded.raw.raw));  // Or GCC, when it tunes for Zen, loads it again for each token.
#endif
    return loaded;
  }

  ArenaArray<float, size_t{kMostRows} * kBlockWords> tokens_;
  ArenaArray<Word, size_t{kBlockWords} * kOutputs> panel_;
  bool are_few_ = false;
  int rows_ = 0;
  int pitch_ = 0;
};

/// For short products, whose native chains would have only a few terms each.
using NeighbourUnit = FmaUnit<true, SingleTerms<!kIsSse4>>;

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
