#pragma once

#include <lanefuse/backends/cuda/gemm/decoder.h>
#include <lanefuse/backends/cuda/gemm/line_factors.h>
#include <lanefuse/backends/cuda/tuning.h>

// The general kernel's quantised weights on their way to shared memory, where they lie as any others do.

namespace lanefuse::detail::cuda {

/// In each stage of kLines, a thread decodes one run of a line. The codes come to L2 some stages ahead, and
/// to its registers one stage ahead.
template <class T, class AnyFormat, int kLines, int kParts>
class CodeLoader {
  static constexpr int kRun = 32;
  static constexpr int kDepth = kParts * kLineElements<T>;  // Of a stage.
  static constexpr int kScales = ceil_div(kRun, AnyFormat::kRun);

 public:
  static constexpr int kThreads = kLines * kDepth / kRun;

  LF_DEVICE CodeLoader(const CodedFactors<T, AnyFormat>& factors, const GemmTile& tile)
      : coded_(factors.coded) {
    const int32_t line = factors.line(tile.column, kLines, own_line());
    const Position start{0, line, tile.group};
    line_factor_ = find_line_factors<1, kDepth / kRun>(factors, tile.group, [&](int /*i*/) { return line; });
    end_ = line < 0 ? 0 : factors.depth;
    bytes_ = coded_.first_byte(start);
    scales_ = coded_.scale_at(start);
    zeros_ = coded_.zero_at(start);
    fetch(own_column());
#pragma unroll
    for (int stage = 1; stage < kStagesOfCodesAhead; ++stage) prefetch(own_column() + stage * kDepth);
  }

  /// For each stage in turn. Whole warps call this.
  LF_DEVICE void load(Shared to, int k) {
    const Run run = next_;
    fetch(k + own_column() + kDepth);
    prefetch(k + own_column() + kStagesOfCodesAhead * kDepth);
    with_decoder<T>(coded_, [&](const auto& decoder) { decode(decoder, run, to, k); });
  }

 private:
  /// Zeros, where it lies past the line's end.
  struct Run {
    std::array<uint4, 2> chunks;
    std::array<uint32_t, kScales> scales;
    std::array<int32_t, kScales> zeros;
  };

  static LF_DEVICE int own_line() { return static_cast<int>(threadIdx.x) / (kDepth / kRun); }
  static LF_DEVICE int own_column() { return static_cast<int>(threadIdx.x) % (kDepth / kRun) * kRun; }

  [[nodiscard]] LF_DEVICE const uint8_t* bytes_at(int x) const {
    return bytes_ + static_cast<uint32_t>(x / 8 * coded_.code_bits);
  }
  template <class Byte>
  [[nodiscard]] LF_DEVICE const Byte* entry(const Byte* first, const Strided<Byte>& table, int x) const {
    return first + static_cast<uint32_t>(x >> coded_.column_bits) * table.pitches.x;
  }

  LF_DEVICE void prefetch(int x) const {
    prefetch_to_l2(bytes_at(x), x < end_);
    prefetch_to_l2(entry(scales_, coded_.scales, x), x < end_);
  }

  LF_DEVICE void fetch(int x) {
    const uint8_t* const bytes = bytes_at(x);
    next_ = {};
    if (x + kRun <= end_ && reinterpret_cast<uintptr_t>(bytes) % kChunkBytes == 0) [[likely]] {
      next_.chunks[0] = *reinterpret_cast<const uint4*>(bytes);
      if (coded_.code_bits == 8) next_.chunks[1] = reinterpret_cast<const uint4*>(bytes)[1];
    } else if (x < end_) {
      const int count = ::min(end_ - x, kRun) * coded_.code_bits / 8;
      next_.chunks = {gathered(bytes, 1, count), gathered(bytes + kChunkBytes, 1, count - int{kChunkBytes})};
    }
#pragma unroll
    for (int i = 0; i < kScales; ++i, x += kRun / kScales) {
      if (x >= end_) break;
      next_.scales[i] = Codes::bits_at(entry(scales_, coded_.scales, x), coded_.scale_type);
      if (coded_.zeros.data != nullptr) next_.zeros[i] = *entry(zeros_, coded_.zeros, x);
    }
  }

  template <class Decoding>
  LF_DEVICE void decode(const Decoding& decoder, const Run& run, Shared to, int k) const {
    constexpr int kBits = Decoding::kCodeBits;
    const auto words = std::bit_cast<std::array<uint32_t, 8>>(run.chunks);
    typename Decoding::Scale scale{};
    std::array<uint32_t, 4> chunk{};
#pragma unroll
    for (int x = 0; x < kRun; x += 2) {
      if (const int i = x * kScales / kRun; x * kScales % kRun == 0) {
        const int32_t zero = coded_.zeros.data != nullptr ? run.zeros[i] : decoder.format().usual_zero();
        const float own =
            decoder.format().scale(Codes::widened(run.scales[i], decoder.scale_type(coded_)), zero);
        const bool counts = Decoding::kKeepsOrder || k + own_column() + x < end_;  // As in OwnScales.
        scale = decoder.prepared(counts ? line_factor_.scaled(0, own) : 0, zero);
      }
      const uint32_t word = words[x * kBits / 32];
      const uint32_t codes =
          kBits == 4 ? __byte_perm(word, word >> 4, x / 2 % 4 * 0x101 + 0x400) : word >> (x % 4 * 8);
      if constexpr (HalfFloat<T>) {
        chunk[x / 2 % 4] = decoder.halves(codes, scale);
      } else {
        const float2 weights = decoder.floats(codes, scale);
        chunk[x % 4] = __float_as_uint(weights.x);
        chunk[x % 4 + 1] = __float_as_uint(weights.y);
      }
      if ((x + 2) % kChunkElements<T> != 0) continue;
      const uint32_t number = (own_column() + x) / kChunkElements<T>;
      chunk_at(to + swizzled<kParts>(own_line(), number % kLineChunks) + number / kLineChunks * kLineBytes) =
          std::bit_cast<uint4>(chunk);
    }
  }

  const Coded<AnyFormat>& coded_;
  int end_;
  const uint8_t* bytes_;
  const std::byte* scales_;
  const uint8_t* zeros_;
  LineFactorsOf<1, CodedFactors<T, AnyFormat>> line_factor_;
  Run next_;
};

}  // namespace lanefuse::detail::cuda
