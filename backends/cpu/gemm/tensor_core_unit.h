#pragma once

#include <lanefuse/backends/cpu/gemm/terms.h>
#include <lanefuse/backends/cpu/runtime/arena.h>

// Products of halves or of e4m3, added up bit for bit as a GPU's tensor cores do.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// A Unit, as tile_sums.h describes it.
template <TensorCore kCore>
class TensorCoreUnit {
 public:
  static constexpr int kOutputs = 2 * kLanes;  // Their exponents fill one vector.
  static constexpr int kPanelDepth = 128;
  static constexpr int kMostRows = 96;
  static constexpr int kPassTokens = 4;

  template <NarrowFloat T>
  void take_tokens(const Factors<T>& factors, Group rows, int k, int depth) {
    rows_ = rows.size;
    pitch_ = ceil_div(depth, kStep) * kStep;
    for (int y = 0; y < rows_; ++y) {
      for_each_step(factors, rows.start + y, k, depth, [&](int step, const T* values) {
        store_step<SingleTerms<>>(&tokens_[y * pitch_ + step * kStep], values);
      });
    }
    const Tag<uint32_t> words;
    for (int i = 0; i < rows_ * pitch_; i += kLanes) {
      const auto exponents = hn::BitCast(words, exponents_of<T>(&tokens_[i]));
      hn::StoreU(hn::Or(hn::And(exponents, hn::Set(words, 0xffff)), hn::ShiftLeft<16>(exponents)), words,
                 &token_exponents_[i]);
    }
  }

  template <NarrowFloat T>
  __attribute__((noinline)) LANEFUSE_DETAIL_FLATTEN void add(const Slab<T>& weights, int k, bool is_first,
                                                             float* sums, auto& next) {
    fill_panel<kOutputs>(panel_.data(), weights, next);
    const int depth = ceil_div(weights.depth, kStep) * kStep;
    for (int i = 0; i < depth * kOutputs; i += kOutputs) {
      // Each word holds the exponent of an output in its low half, and that of the one kLanes on in its high.
      const auto low = hn::And(exponents_of<T>(&panel_[i]), hn::Set(WordTag{}, 0xffff));
      hn::StoreU(hn::Or(low, hn::ShiftLeft<16>(exponents_of<T>(&panel_[i + kLanes]))), WordTag{},
                 &panel_exponents_[i / 2]);
    }
    for (int y = 0; is_first && y < rows_; ++y) std::fill_n(sums + y * kSumsPitch, kOutputs, 0.0F);
    // A step waits for the one before, so a pass's tokens take turns.
    for (int first = 0; first < rows_; first += kPassTokens) {
      for (int x = 0; x < depth; x += kProducts) {
        if (x % kStep == 0) next.advance();
        for (int y = first; y < std::min(rows_, first + kPassTokens); ++y) {
          const int at = y * pitch_ + k + x;
          add_step(
              {&tokens_[at], &token_exponents_[at], &panel_[x * kOutputs], &panel_exponents_[x * kLanes]},
              sums + y * kSumsPitch);
        }
      }
    }
  }

 private:
  static constexpr int kProducts = kCore.products;

  // Stand-ins for the exponents of zero and of what is not finite. Any sum with one of them is out of range.
  static constexpr int16_t kOfZero = -1000;
  static constexpr int16_t kOfNonFinite = 2000;

  using WordTag = Tag<int32_t>;
  using ShortTag = hn::Repartition<int16_t, FloatTag>;

  struct Step {
    const float* token;
    const uint32_t* token_exponents;  // In both halves of each word.
    const float* weights;
    const int32_t* weight_exponents;
  };

  template <class T>
  static LF_FN hn::Vec<WordTag> exponents_of(const float* values) {
    const auto size = lanefuse::bit_cast<int32_t>(Lanes<float>::load(values)) & 0x7fffffff;
    const auto exponent = lanefuse::max((size >> 23) - 127, std::same_as<T, e4m3>   ? -6
                                                            : std::same_as<T, fp16> ? -14
                                                                                    : -126);
    return lanefuse::select(size == 0, int{kOfZero},
                            lanefuse::select(exponent == 128, int{kOfNonFinite}, exponent))
        .raw;
  }

  static LF_FN void add_step(const Step& step, float* sums) {
    const ShortTag shorts;
    auto top = hn::Set(shorts, int16_t{2 * kOfZero});
    for (int i = 0; i < kProducts; ++i) {
      top =
          hn::Max(top, hn::Add(hn::BitCast(shorts, hn::LoadU(WordTag{}, step.weight_exponents + i * kLanes)),
                               hn::BitCast(shorts, hn::Set(Tag<uint32_t>{}, step.token_exponents[i]))));
    }
    const auto both = hn::BitCast(WordTag{}, top);
    const auto low = with_sums(hn::ShiftRight<16>(hn::ShiftLeft<16>(both)), sums);
    const auto high = with_sums(hn::ShiftRight<16>(both), sums + kLanes);
    // Within this range no product overflows, and one that underflows is cut to zero anyway.
    if (!hn::AllTrue(WordTag{}, hn::Lt(hn::Max(hn::Abs(low), hn::Abs(high)), hn::Set(WordTag{}, 90))))
        [[unlikely]]
      return add_terms_one_by_one(step, sums);

    std::array terms{Terms(low, sums), Terms(high, sums + kLanes)};
#pragma GCC unroll 16
    for (int i = 0; i < kProducts; ++i) {
      const Lanes<float> token = step.token[i];
      terms[0].add(i, Lanes<float>::load(step.weights + i * kOutputs) * token);
      terms[1].add(i, Lanes<float>::load(step.weights + i * kOutputs + kLanes) * token);
    }
    terms[0].total().store(sums);
    terms[1].total().store(sums + kLanes);
  }

  /// The step's greatest exponent, given that of its products; or 0 if all terms are zero.
  static LF_FN hn::Vec<WordTag> with_sums(hn::Vec<WordTag> top, const float* sums) {
    const auto size = lanefuse::bit_cast<int32_t>(Lanes<float>::load(sums)) & 0x7fffffff;
    top = hn::Max(top, lanefuse::select(size == 0, int{kOfZero}, (size >> 23) - 127).raw);
    return hn::IfThenZeroElse(hn::Lt(top, hn::Set(WordTag{}, kOfZero / 2)), top);
  }

  /// Adds a step's terms as integers, in two parts that each fit 32 bits.
  class Terms {
   public:
    LF_FN Terms(hn::Vec<WordTag> top, const float* sums)
        : last_bit_(Lanes<int32_t>(top) - kCore.term_bits),
          scale_(lanefuse::bit_cast<float>((127 - last_bit_) << 23)) {
      add(0, Lanes<float>::load(sums));
    }

    LF_FN void add(int index, Lanes<float> term) {
      auto& part = index % 2 == 0 ? even_ : odd_;
      part = hn::Add(part, hn::ConvertInRangeTo(WordTag{}, (term * scale_).raw));
#if HWY_ARCH_X86
      asm("" : "+v"(part.raw));  // Or GCC finds all terms first, and spills them.
#endif
    }

    [[nodiscard]] LF_FN Lanes<float> total() const {
      const auto cut = lanefuse::bit_cast<int32_t>(Lanes<float>(sum_toward_zero(even_, odd_))) &
                       -(1 << (23 - kCore.sum_bits));
      return lanefuse::bit_cast<float>(cut) * lanefuse::bit_cast<float>((127 + last_bit_) << 23);
    }

   private:
    Lanes<int32_t> last_bit_;
    Lanes<float> scale_;
    hn::Vec<WordTag> even_ = hn::Zero(WordTag{});
    hn::Vec<WordTag> odd_ = even_;
  };

  /// a + b, which may just pass 32 bits, cut to a float's 24. The upper bits and the lower convert exactly.
  static LF_FN hn::Vec<FloatTag> sum_toward_zero(hn::Vec<WordTag> a, hn::Vec<WordTag> b) {
    const FloatTag floats;
    const auto as_float = [&](auto bits) { return hn::ConvertTo(floats, bits); };
    const auto low_bits = hn::Set(WordTag{}, 0xff);
    const auto upper =
        hn::Mul(as_float(hn::Add(hn::ShiftRight<8>(a), hn::ShiftRight<8>(b))), hn::Set(floats, 256));
    const auto lower = as_float(hn::Add(hn::And(a, low_bits), hn::And(b, low_bits)));
    const auto nearest = hn::Add(upper, lower);
    const auto error = hn::Sub(lower, hn::Sub(nearest, upper));
    const auto went_outward = hn::RebindMask(WordTag{}, hn::Lt(hn::Mul(error, nearest), hn::Zero(floats)));
    return hn::BitCast(floats,
                       hn::Add(hn::BitCast(WordTag{}, nearest), hn::VecFromMask(WordTag{}, went_outward)));
  }

  [[gnu::noinline]] static void add_terms_one_by_one(Step step, float* sums) {
    for (int output = 0; output < kOutputs; ++output) {
      std::array<ExactProduct, kProducts> terms;
      for (int i = 0; i < kProducts; ++i) {
        const int32_t both = step.weight_exponents[i * kLanes + output % kLanes];
        terms[i] = {double{step.weights[i * kOutputs + output]} * step.token[i],
                    static_cast<int16_t>(both >> output / kLanes * 16) +
                        static_cast<int16_t>(step.token_exponents[i])};
      }
      sums[output] = tensor_core_step(kCore, sums[output], terms);
    }
  }

  ArenaArray<float, size_t{kMostRows} * kPanelDepth> tokens_;
  ArenaArray<uint32_t, size_t{kMostRows} * kPanelDepth> token_exponents_;
  ArenaArray<float, size_t{kPanelDepth} * kOutputs> panel_;
  ArenaArray<int32_t, size_t{kPanelDepth} * kLanes> panel_exponents_;
  int rows_ = 0;
  int pitch_ = 0;
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
