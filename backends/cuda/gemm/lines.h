#pragma once

#include <lanefuse/backends/cuda/gemm/cutlass.h>
#include <lanefuse/backends/cuda/simd/simd.h>
#include <lanefuse/core/execution_model/gemm/factors.h>
#include <lanefuse/core/execution_model/gemm/tensor_core.h>

// How lines of weights and of tokens lie in shared memory, and how cp.async brings them there.

namespace lanefuse::detail::cuda {

template <class T>
inline constexpr int kChunkElements = kChunkBytes / sizeof(T);

/// Shared memory holds 128 bytes of each line, or a multiple, in the swizzle that wgmma reads and that spares
/// ldmatrix conflicts.
inline constexpr int kLineChunks = 8;

template <class T>
inline constexpr int kLineElements = kLineChunks * kChunkElements<T>;
static_assert(kLineElements<float> == kFloatChain);

inline constexpr uint32_t kLineBytes = kLineChunks * kChunkBytes;

/// In bytes, for one of the first kLineChunks chunks of a line that has kParts times as many.
template <int kParts = 1>
LF_DEVICE uint32_t swizzled(uint32_t line, uint32_t chunk) {
  return line * kParts * kLineBytes + (chunk ^ line % 8) * static_cast<uint32_t>(kChunkBytes);
}

/// The way in which an operand's memory is best read.
enum class Grain : uint8_t {
  kAlongK,    ///< In whole chunks.
  kAcross,    ///< Neighbouring lines are neighbours in memory: the weights are transposed.
  kElements,  ///< One at a time.
};

template <class T>
LF_FN bool are_whole_chunks(const Strided<T>& operand, int64_t lengths) {
  return reinterpret_cast<uintptr_t>(operand.data) % kChunkBytes == 0 &&
         (lengths | operand.pitches.z) % kChunkElements<T> == 0;
}

template <class T>
LF_FN Grain grain_of(const Strided<T>& operand, int depth) {
  const bool is_whole = operand.pitches.x == 1 && are_whole_chunks(operand, depth | operand.pitches.y);
  return is_whole ? Grain::kAlongK : Grain::kElements;
}

template <class T>
LF_FN Grain grain_of_weights(const Factors<T>& factors) {
  const Strided<T>& weights = factors.weights;
  const int run = factors.has_pairs_apart ? factors.width : factors.lines;
  const bool is_across =
      weights.pitches.y == 1 && (!HalfFloat<T> || are_whole_chunks(weights, run | weights.pitches.x));
  return is_across ? Grain::kAcross : grain_of(weights, factors.depth);
}

/// A chunk of `count` elements that lie apart, and then zeros.
template <class T>
__device__ __noinline__ uint4 gathered(const T* first, int64_t step, int count) {
  return std::bit_cast<uint4>(
      Registers<T, kChunkElements<T>>::generate([&](int i) { return i < count ? first[i * step] : T{}; }));
}

/// One thread's share in moving an operand's lines to shared memory, kParts times 128 bytes of each at a
/// time.
template <class T, Grain kGrain, int kLines, int kParts, int kThreads>
class Loader {
  static constexpr int kLinesAtOnce = kThreads / kLineChunks;
  static constexpr int kRows = kLines / kLinesAtOnce;

 public:
  /// `row(line)` may be null, for zeros. The lines from `lines` on are left out.
  LF_DEVICE Loader(const Strided<T>& operand, int depth, int lines, const auto& row)
      : step_(kGrain == Grain::kAlongK ? 1 : operand.pitches.x),
        lines_left_(lines - static_cast<int>(threadIdx.x / kLineChunks)),
        place_(swizzled<kParts>(threadIdx.x / kLineChunks, threadIdx.x % kLineChunks)) {
    const int x = static_cast<int>(threadIdx.x % kLineChunks) * kChunkElements<T>;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const T* const first = i * kLinesAtOnce < lines_left_
                                 ? row(i * kLinesAtOnce + static_cast<int>(threadIdx.x / kLineChunks))
                                 : nullptr;
      rows_[i] = first + x * step_;
      ends_[i] = first != nullptr ? depth - x : 0;
    }
  }

  LF_DEVICE void load(Shared to, int k, [[maybe_unused]] const auto&... once) const {
    const Shared own = sizeof...(once) > 0 ? ReadOnce::in_one_register(to + place_) : to + place_;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (i * kLinesAtOnce >= lines_left_) break;
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        const Shared place = own + (i * kLinesAtOnce * kParts + part) * kLineBytes;
        const T* const from = rows_[i] + k * step_ + part * kLineElements<T> * step_;
        if constexpr (kGrain == Grain::kAlongK) {
          copy_async(place, from, ends_[i] - k > part * kLineElements<T>, once...);
        } else {
          chunk_at(place) = gathered(from, step_, ends_[i] - k - part * kLineElements<T>);
        }
      }
    }
  }

 private:
  int64_t step_;
  int lines_left_;
  uint32_t place_;
  const T* rows_[kRows];
  int ends_[kRows];
};

/// Floats move one at a time, to their usual places. Halves move in chunks of eight lines, so that each 8 by
/// 8 matrix lies transposed in its usual place; two neighbouring threads share a sector.
template <class T, int kLines, int kParts, int kThreads>
class Loader<T, Grain::kAcross, kLines, kParts, kThreads> {
  static constexpr int kAtOnce = kThreads / kLines * (HalfFloat<T> ? 8 : 1);  // Of k.

 public:
  LF_DEVICE Loader(const Strided<T>& operand, int depth, int /*lines*/, const auto& row)
      : step_(operand.pitches.x) {
    const T* const first = row(line());
    first_ = first + first_k() * step_;
    end_ = first != nullptr ? depth - first_k() : 0;
  }

  LF_DEVICE void load(Shared to, int k, const auto&... /*once*/) const {
    const T* from = first_ + k * step_;
#pragma unroll
    for (int later = 0; later < kParts * kLineElements<T>; later += kAtOnce, from += kAtOnce * step_) {
      const uint32_t x = first_k() + later % kLineElements<T>;
      const Shared part = to + later / kLineElements<T> * kLineBytes;
      if constexpr (HalfFloat<T>) {
        copy_async(part + swizzled<kParts>(line() + x % 8, x / 8), from, end_ - k > later);
      } else {
        copy_async<sizeof(T)>(part + swizzled<kParts>(line(), x / 4) + x % 4 * 4, from, end_ - k > later);
      }
    }
  }

 private:
  static LF_DEVICE int line() {
    return HalfFloat<T> ? 8 * (threadIdx.x % 2 + threadIdx.x / 16 % (kLines / 16) * 2) : threadIdx.x % kLines;
  }
  static LF_DEVICE int first_k() {
    return (HalfFloat<T> ? threadIdx.x / 2 % 8 + threadIdx.x / kLines * 8 : threadIdx.x / kLines) % kAtOnce;
  }

  int64_t step_;
  const T* first_;
  int end_;
};

/// One more chunk of each chain: chains[w][t] is that of weights[w] and tokens[t].
template <int kWeights, int kTokens>
LF_DEVICE void extend_chains(float (&chains)[kWeights][kTokens], const uint4 (&weights)[kWeights],
                             const uint4 (&tokens)[kTokens]) {
  using Floats = std::array<float, kChunkElements<float>>;
#pragma unroll
  for (int x = 0; x < kChunkElements<float>; ++x) {
#pragma unroll
    for (int i = 0; i < kWeights * kTokens; ++i) {
      float& chain = chains[i / kTokens][i % kTokens];
      chain = __fmaf_rn(std::bit_cast<Floats>(weights[i / kTokens])[x],
                        std::bit_cast<Floats>(tokens[i % kTokens])[x], chain);
    }
  }
}

}  // namespace lanefuse::detail::cuda
