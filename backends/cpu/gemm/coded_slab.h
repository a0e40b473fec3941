#pragma once

#include <lanefuse/backends/cpu/gemm/terms.h>
#include <lanefuse/core/execution_model/gemm/line_factor.h>

// Quantised weights, a vector at a time.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// As Slab. It starts on a multiple of kStep.
template <class AnyFormat>
struct CodedSlab {
  const Coded<AnyFormat>* weights;
  Position first;
  int lines;
  int depth;
  const float* line_factors = nullptr;  // Of these lines, if they have any.

  static bool is_transposed() { return false; }
  [[nodiscard]] CodedSlab part(int line, int k, int most_lines, int most_depth) const {
    return {weights,
            {first.x + k, first.y + line, first.z},
            std::min(most_lines, lines - line),
            std::min(most_depth, depth - k),
            line_factors != nullptr ? line_factors + line : nullptr};
  }
  [[nodiscard]] Slab<uint8_t> bytes() const {
    if (weights == nullptr) return {};
    return {weights->first_byte(first), {1, weights->bytes.pitches.y}, lines, depth * weights->code_bits / 8};
  }
};

template <class T>
Slab<T> memory_of(const Slab<T>& slab) {
  return slab;
}
template <class AnyFormat>
Slab<uint8_t> memory_of(const CodedSlab<AnyFormat>& slab) {
  return slab.bytes();
}

/// Decodes kRows of a slab's lines side by side, into vectors of Words.
template <class Format, int kRows, class Terms = SingleTerms<>>
class LineDecoder {
  static constexpr int kBits = Format::kCodeBits;
  static constexpr int kMostBlocks = kLongestStreamedRun / Format::kRun + kLanes;
  /// A run's 16 weights are worked out once, and then looked up. In halves of 8, integers are quicker
  /// without.
  static constexpr bool kHasTable =
      kBits == 4 && kLanes >= (std::same_as<typename Format::Levels, Uint4> ? 16 : 8);

 public:
  static constexpr int kStepBytes = kStep * kBits / 8;

  template <class AnyFormat>
  LF_FN LineDecoder(const Format& format, const CodedSlab<AnyFormat>& slab)
      : format_(format),
        codes_(*slab.weights),
        first_(slab.first),
        depth_(slab.depth),
        column_bits_(codes_.column_bits),
        in_block_(static_cast<int>(first_.x) & ((1 << column_bits_) - 1)) {
    for (int i = 0; kHasTable && i < std::ssize(levels_); ++i)
      levels_[i] = format.level((lane_numbers() + i * kLanes) & 15);
  }

  /// Makes each row stand for a line of the slab.
  [[gnu::noinline]] void start(const std::array<int, kRows> lines, float line_factor = 1) {
    const Codes codes = codes_;  // Copies, which no store can change.
    const Position first = first_;
    const int blocks = depth_ > 0 ? ((in_block_ + depth_ - 1) >> column_bits_) + 1 : 0;
    const bool has_zeros = Format::kHasZeros && codes.zeros.data != nullptr;
    float* own = blocks_.data();
    DTypeSet<float, bf16, fp16, e4m3, uint8_t>::dispatch(codes.scale_type, [&]<class S>(S) {
#pragma GCC unroll 1
      for (int row = 0; row < kRows; ++row, own += 2 * kMostBlocks) {
        const Position at{first.x, first.y + lines[row], first.z};
        bytes_[row] = codes.first_byte(at);
        const Entries zeros{has_zeros ? codes.zero_at(at) : nullptr, codes.zeros.pitches, blocks};
        const Entries scales{codes.scale_at(at), codes.scales.pitches, blocks};
        for (int x = 0; x < blocks; x += kLanes) {
          const Lanes<float> zero =
              has_zeros ? zeros.template at<uint8_t>(x) : static_cast<float>(Format::usual_zero());
          (format_.scale(scales.template at<S>(x), zero) * line_factor).store(own + x);
          if constexpr (Format::kHasZeros) zero.store(own + kMostBlocks + x);
        }
      }
    });
  }

  [[nodiscard]] LF_FN const uint8_t* bytes(int row) const { return bytes_[row]; }

  /// Calls `visit(row, k, weights)` for each vector of a whole step.
  LF_FN void for_whole_step(auto row, ptrdiff_t k, const auto& visit) const {
    const uint8_t* const bytes = bytes_[row] + k * kBits / 8;
    if constexpr (Terms::kPerWord == 2 && kHasTable && Format::kRun >= kStep) {
      visit(row, k, Terms::looked_up(bytes, weights(row, k, levels_.front())));
    } else {
      pass_on(row, k, visit, [&](int x) LANEFUSE_DETAIL_INLINE { return decode(row, k, x, bytes); });
    }
  }

  /// The same for the last step, which zeros fill up.
  LF_FN void for_last_step(auto row, ptrdiff_t k, const auto& visit) const {
    std::array<uint8_t, kStepBytes> spare{};
    std::copy_n(bytes_[row] + k * kBits / 8, std::min<ptrdiff_t>((depth_ - k) * kBits / 8, kStepBytes),
                spare.data());
    pass_on(row, k, visit, [&](int x) LANEFUSE_DETAIL_INLINE {
      return lanefuse::select(lane_numbers() < static_cast<int>(depth_ - k - x),
                              decode(row, k, x, spare.data()), 0.0F);
    });
  }

 private:
  /// A line's scales or zero points. The pitches are in bytes.
  struct Entries {
    const void* first;
    Pitches pitches;
    int count;

    template <class S>
    [[nodiscard]] LF_FN Lanes<float> at(int x) const {
      const S* const entries = static_cast<const S*>(first);
      __builtin_prefetch(static_cast<const char*>(first) + x * pitches.x + pitches.y);  // The next line's.
      if (pitches.x == sizeof(S)) return widened_lanes(entries + x, count - x);
      return Lanes<float>::generate([&](int lane) {
        return lanefuse::cast<float>(
            entries[std::min(x + lane, count - 1) * (pitches.x / ptrdiff_t{sizeof(S)})]);
      });
    }
  };

  static LF_FN void pass_on(auto row, ptrdiff_t k, const auto& visit, const auto& floats_at) {
    if constexpr (Terms::kPerWord == 2) {
      visit(row, k, Terms::rounded(floats_at(0), floats_at(kLanes)));
    } else {
      with_indices<kStep / kLanes>([&](auto... i) LANEFUSE_DETAIL_INLINE {
        (visit(row, k + i * kLanes, floats_at(i * kLanes)), ...);
      });
    }
  }

  /// What some levels stand for in the run that starts at k.
  [[nodiscard]] LF_FN Lanes<float> weights(int row, ptrdiff_t k, Lanes<float> levels) const {
    const float* const block = &blocks_[2 * row * kMostBlocks] + ((in_block_ + k) >> column_bits_);
    return Format::weight(levels, Format::kHasZeros ? block[kMostBlocks] : 0.0F, *block);
  }

  /// The vector at x in the step that starts at k and at `bytes`.
  [[nodiscard]] LF_FN Lanes<float> decode(int row, ptrdiff_t k, int x, const uint8_t* bytes) const {
    k += x / Format::kRun * Format::kRun;
    if constexpr (kHasTable) {
      return looked_up(nibbles(bytes + x / 2), weights(row, k, levels_.front()),
                       weights(row, k, levels_.back()));
    } else {
      return weights(row, k, levels_at(bytes + x * kBits / 8));
    }
  }

  /// Each lane's code is in its lowest bits, below others.
  static LF_FN Lanes<int32_t> nibbles(const uint8_t* bytes) {
    const Tag<uint32_t> words;
    std::conditional_t<kLanes == 16, uint64_t, uint32_t> all = 0;
    std::memcpy(&all, bytes, kLanes / 2);
    auto codes = hn::BitCast(words, hn::Set(hn::Repartition<decltype(all), FloatTag>{}, all));
    const auto lanes = hn::Iota(words, 0);
    if constexpr (kLanes == 16)
      codes = hn::TableLookupLanes(codes, hn::IndicesFromVec(words, hn::ShiftRight<3>(lanes)));
    return Lanes<int32_t>(
        hn::BitCast(Tag<int32_t>{}, hn::Shr(codes, hn::ShiftLeft<2>(hn::And(lanes, hn::Set(words, 7))))));
  }

  /// Only x86 has vectors this long, and its look-ups ignore an index's higher bits.
  static LF_FN Lanes<float> looked_up(Lanes<int32_t> codes, Lanes<float> low, Lanes<float> high) {
    const auto indices = hn::IndicesFromVec(FloatTag{}, codes.raw);
    if constexpr (kLanes == 8 && std::same_as<typename Format::Levels, E2m1>) {
      // A code's top bit is the sign. Its other bits come along, so the table cancels them.
      const auto sizes = lanefuse::bit_cast<float>(lanefuse::bit_cast<int32_t>(low) ^ lane_numbers() << 28);
      return Lanes<float>(
          hn::Xor(hn::TableLookupLanes(sizes.raw, indices), lanefuse::bit_cast<float>(codes << 28).raw));
    }
    const auto from_low = hn::TableLookupLanes(low.raw, indices);
    if constexpr (kLanes == 16) return Lanes<float>(from_low);
    return Lanes<float>(hn::IfNegativeThenElse(lanefuse::bit_cast<float>(codes << 28).raw,
                                               hn::TableLookupLanes(high.raw, indices), from_low));
  }

  [[nodiscard]] LF_FN Lanes<float> levels_at(const uint8_t* bytes) const {
    if constexpr (kBits == 4) {
      return format_.level(nibbles(bytes) & 15);
    } else if constexpr (std::same_as<typename Format::Levels, E4m3> && !kIsSse4) {
      // Shifted, a code is the fp16 of its level over 256. Only NaN's carries into the exponent's first bit.
      const hn::Rebind<int16_t, FloatTag> shorts;
      const auto shifted = hn::ShiftLeft<7>(
          hn::PromoteTo(shorts, Lanes<int8_t>::load(reinterpret_cast<const int8_t*>(bytes)).raw));
      const auto halves =
          hn::Xor(shifted, hn::And(hn::Add(shifted, hn::Set(shorts, 0x80)), hn::Set(shorts, 0x4000)));
      return lanefuse::cast<float>(Lanes<fp16>(hn::BitCast(Tag<fp16>{}, halves))) * 256.0F;
    } else {
      return format_.level(lanefuse::cast<int32_t>(Lanes<uint8_t>::load(bytes)));
    }
  }

  const Format& format_;
  const Codes& codes_;
  Position first_;
  int depth_;
  int column_bits_;
  int in_block_;  // How far into its block the slab starts.
  std::array<Lanes<float>, kLanes == 8 ? 2 : 1> levels_;
  std::array<const uint8_t*, kRows> bytes_;
  // For each row its scales, and then its zero points.
  ArenaArray<float, size_t{2} * kRows * kMostBlocks> blocks_;
};

/// For a slab of whole lines.
template <class AnyFormat>
void find_line_factors(const CodedSlab<AnyFormat>& slab, float* to) {
  const Codes& codes = *slab.weights;
  slab.weights->format.dispatch([&](const auto& format) {
    const int bits = level_bits(format);
    for (int line = 0; line < slab.lines; ++line) {
      float largest = 0;
      for (int64_t block = 0; block < codes.blocks_in(slab.depth); ++block) {
        const Position at{block << codes.column_bits, slab.first.y + line, slab.first.z};
        largest = std::max(largest, std::abs(codes.scale_of(format, at)));
      }
      to[line] = line_factor(bits, largest);
    }
  });
}

/// One panel's weights, as a slab of T that has `pitch` for each line.
template <class T, class AnyFormat>
[[gnu::noinline]] LANEFUSE_DETAIL_FLATTEN Slab<T> decoded(const CodedSlab<AnyFormat>& slab, T* to,
                                                          ptrdiff_t pitch) {
  slab.weights->format.dispatch([&]<class Format>(const Format& format) {
    LineDecoder<Format, 1> decoder(format, slab);
    for (int line = 0; line < slab.lines; ++line) {
      const auto store = [row = to + line * pitch](int /*row*/, ptrdiff_t k, Lanes<float> weights) {
        lanefuse::cast<T>(weights).store(row + k);
      };
      decoder.start({line}, slab.line_factors != nullptr ? slab.line_factors[line] : 1);
      int k = 0;
      for (; k + kStep <= slab.depth; k += kStep) decoder.for_whole_step(0, k, store);
      if (k < slab.depth) decoder.for_last_step(0, k, store);
    }
  });
  return {to, {1, pitch}, slab.lines, slab.depth};
}

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
