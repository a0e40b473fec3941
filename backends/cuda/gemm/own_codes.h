#pragma once

#include <lanefuse/backends/cuda/gemm/decoder.h>
#include <lanefuse/backends/cuda/gemm/line_factors.h>

// How a thread decodes its own part of the tensor cores' first operand, from codes that lie in shared memory
// as they were stored. Four neighbouring threads share each line.

namespace lanefuse::detail::cuda {

/// Whether the codes are whole chunks, and OwnScales can step through their tables.
template <class T, class AnyFormat>
bool has_regular_codes(const CodedFactors<T, AnyFormat>& factors) {
  const Codes& codes = factors.coded;
  const int64_t columns = int64_t{1} << codes.column_bits;
  return are_whole_chunks(codes.bytes,
                          codes.bytes.pitches.y | int64_t{factors.depth} * codes.code_bits / 8) &&
         (columns <= kFp8Block || (columns >= factors.depth && columns > 2 * kFp8Block)) &&
         std::in_range<int16_t>(codes.scales.pitches.x / 256) &&
         std::in_range<int16_t>(codes.zeros.pitches.x / 256);
}

/// The scales of a thread's kLines lines, which it loads one stage of kDepth ahead. The four threads that
/// have the same lines take a stage's runs in turns.
template <class Decoding, int kLines, int kDepth>
class OwnScales {
  static constexpr int kRuns = kDepth / Decoding::kRun;
  static constexpr int kOwn = ceil_div(kRuns, 4);

 public:
  using Scale = typename Decoding::Scale;

  /// `line_of(i)` is −1 for a line past the result.
  LF_DEVICE OwnScales(const Decoding& decoder, const auto& factors, int group, const auto& line_of)
      : decoder_(decoder), codes_(factors.coded), left_(factors.depth - first_column()) {
#pragma unroll
    for (int i = 0; i < kLines; ++i) {
      const int32_t line = line_of(i);
      const Position at{first_column(), line < 0 ? factors.lines - 1 : line, group};
      next_[i] = codes_.scale_at(at);
      next_zeros_[i] = codes_.zero_at(at);
    }
    load();
  }

  LF_DEVICE void advance(const auto& line_factors) {
    const auto prepare = [&](const auto& zero_of) {
      with_scale_type([&](DType type) {
        for_each([&](int i, int own) {
          const int32_t zero = zero_of(i, own);
          const float scale = decoder_.format().scale(Codes::widened(bits_[i][own], type), zero);
          // A user's Operation may make anything of a stored 0.
          const bool counts = Decoding::kKeepsOrder || is_within_depth(own);
          scales_[i][own] = Decoding::prepared(counts ? line_factors.scaled(i, scale) : 0, zero);
        });
      });
    };
    if (has_zeros()) [[unlikely]] {
      prepare([&](int i, int own) { return zeros_[i][own]; });
    } else {
      prepare([&](int /*i*/, int /*own*/) { return decoder_.format().usual_zero(); });
    }
    // No scale has all bits set. But without this, ptxas starts the next loads first, and then waits for
    // them.
    uint32_t common = ~0U;
    for_each([&](int i, int own) { common &= scales_[i][own].factor; });
    left_ -= kDepth;
    load(Decoding::kHasOneWord ? common != ~0U : true);
  }

  /// Those of a later stage than the next, to L2.
  LF_DEVICE void prefetch(int stages) const {
    const int32_t step = step_of(codes_.scales.pitches.x);
#pragma unroll
    for (const std::byte* next : next_)
      prefetch_to_l2(next + int64_t{stages - 1} * step, left_ > stages * kDepth);
  }

  /// Calls `visit(i, first of four runs, this thread's scale among those)`.
  LF_DEVICE void for_each_own(const auto& visit) const {
    for_each([&](int i, int own) { visit(i, 4 * own, scales_[i][own]); });
  }

  /// For a column of the stage.
  [[nodiscard]] LF_DEVICE Scale of(int i, int x) const {
    const int run = x / Decoding::kRun;
    Scale scale = scales_[i][run / 4];
    if constexpr (kRuns > 1) {
      scale.factor = Warp{4}.from_lane(scale.factor, run % 4);
      if (!Decoding::kHasOneWord && has_zeros()) scale.zero = Warp{4}.from_lane(scale.zero, run % 4);
    }
    return scale;
  }

 private:
  static LF_DEVICE void for_each(const auto& visit) {
#pragma unroll
    for (int i = 0; i < kLines * kOwn; ++i) visit(i / kOwn, i % kOwn);
  }
  static LF_DEVICE int first_column() { return static_cast<int>(own_lane() % 4) % kRuns * Decoding::kRun; }
  [[nodiscard]] LF_DEVICE bool is_within_depth(int own) const { return left_ > own * 4 * Decoding::kRun; }
  [[nodiscard]] LF_DEVICE bool has_zeros() const {
    return Decoding::kHasZeros && codes_.zeros.data != nullptr;
  }

  /// From one stage's entries of a table to the next one's.
  [[nodiscard]] LF_DEVICE int32_t step_of(int64_t pitch) const {
    return (kDepth >> codes_.column_bits) * static_cast<int32_t>(pitch);
  }

  /// The usual dtypes have ways of their own, without a branch for each line.
  LF_DEVICE void with_scale_type(const auto& visit) const {
    const DType type = Decoding::scale_type(codes_);
    type == DType::f32 ? visit(DType::f32) : type == DType::bf16 ? visit(DType::bf16) : visit(type);
  }

  /// What lies past the depth is 0, so that the weights that fill up a stage are finite.
  template <class Byte>
  LF_DEVICE void load_from(const Byte* (&next)[kLines], auto& to, int64_t pitch, bool is_ready,
                           const auto& entry_at) {
    const int32_t step = step_of(pitch);
    for_each([&](int i, int own) {
      const Byte* const entry = next[i] + own * (step / kOwn);
      __builtin_assume(__isGlobal(entry));
      to[i][own] = is_ready && is_within_depth(own) ? entry_at(entry) : 0;
    });
#pragma unroll
    for (const Byte*& first : next) first += step;
  }

  LF_DEVICE void load(bool is_ready = true) {
    with_scale_type([&](DType type) {
      load_from(next_, bits_, codes_.scales.pitches.x, is_ready,
                [&](const std::byte* scale) { return Codes::bits_at(scale, type); });
    });
    if (has_zeros()) [[unlikely]]
      load_from(next_zeros_, zeros_, codes_.zeros.pitches.x, is_ready,
                [](const uint8_t* zero) -> int32_t { return *zero; });
  }

  const Decoding& decoder_;
  const Codes& codes_;
  int left_;  // The columns from the first of those that this thread loads next.
  const std::byte* next_[kLines];
  const uint8_t* next_zeros_[kLines];
  uint32_t bits_[kLines][kOwn];
  int32_t zeros_[kLines][kOwn] = {};
  Scale scales_[kLines][kOwn];
};

template <class AnyFormat>
constexpr uint32_t staged_scale_bytes(int lines, int depth) {
  constexpr int kWords = requires { requires !AnyFormat::kHasZeros; } ? 1 : 2;
  return lines * ceil_div(depth / AnyFormat::kRun, 4) * kWords * kChunkBytes;
}

/// A stage's scales in shared memory, where one warp leaves them for another. A chunk has a word for each of
/// four runs of a line. A thread's lines are 8 apart.
template <class Decoding, int kLines>
struct StagedScales {
  using Scale = typename Decoding::Scale;
  static constexpr int kWords = Decoding::kHasZeros && !Decoding::kHasOneWord ? 2 : 1;
  Shared first;
  int own_line;

  LF_DEVICE void take_from(const auto& own_scales) const {
    own_scales.for_each_own([&](int i, int run, Scale scale) {
      reinterpret_cast<uint32_t*>(&chunk(i, run, 0))[own_lane() % 4] = scale.factor;
      if (kWords == 2) reinterpret_cast<uint32_t*>(&chunk(i, run, 1))[own_lane() % 4] = scale.zero;
    });
  }

  /// For a column of the stage.
  [[nodiscard]] LF_DEVICE Scale of(int i, int x) const {
    const int run = x / Decoding::kRun;
    const auto word = [&](int which) {
      return std::bit_cast<std::array<uint32_t, 4>>(uint4{chunk(i, run, which)})[run % 4];
    };
    return {word(0), kWords == 2 ? word(1) : 0};
  }

 private:
  [[nodiscard]] LF_DEVICE uint4& chunk(int i, int run, int word) const {
    return chunk_at(first + ((run / 4 * kWords + word) * kLines + own_line + 8 * i) * kChunkBytes);
  }
};

/// A thread's pairs of its i-th line, for kSteps of 16 columns, into every other word of `to`. The line's
/// first chunk is at `first`, swizzled, and `offset` bytes on.
template <int kSteps, class Decoding>
LF_DEVICE void decode_line(uint32_t* to, const Decoding& decoder, const auto& scales, int i, Shared first,
                           uint32_t offset, int first_column) {
  constexpr int kBits = Decoding::kCodeBits;
  const uint32_t own = own_lane() % 4;  // Which two of each eight codes it takes.
  typename Decoding::Scale scale{};
  [[maybe_unused]] std::array<uint32_t, 4> words{};
#pragma unroll
  for (int eight = 0; eight < 2 * kSteps; ++eight) {
    const int x = first_column + 8 * eight;
    if (eight == 0 || x % Decoding::kRun == 0) scale = scales.of(i, x);
    const int byte = x * kBits / 8;
    const uint4& chunk = chunk_at((first ^ byte % kLineBytes / kChunkBytes * kChunkBytes) +
                                  byte / kLineBytes * kLineBytes + offset);
    uint32_t codes = 0;
    if constexpr (kBits == 4) {
      if (eight == 0 || byte % kChunkBytes == 0) words = std::bit_cast<std::array<uint32_t, 4>>(uint4{chunk});
      codes = __byte_perm(words[byte % kChunkBytes / 4], 0, 0x4440 + own) * 0x1001;
    } else {
      codes = reinterpret_cast<const uint16_t*>(&chunk)[byte % kChunkBytes / 2 + own];
    }
    to[2 * eight] = decoder.halves(codes, scale);
  }
}

}  // namespace lanefuse::detail::cuda
