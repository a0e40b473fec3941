#pragma once

#include <lanefuse/backends/cuda/gemm/code_loader.h>
#include <lanefuse/backends/cuda/gemm/lines.h>

// How the streaming and the general kernel take their operands through shared memory.

namespace lanefuse::detail::cuda {

inline constexpr int kStages = 3;

/// A ring of stages, each of which holds kLines of weights and then up to kTokens tokens. All kThreads load.
template <int kLines, int kTokens, int kParts, int kThreads>
struct Pipeline {
  static constexpr uint32_t kWeightBytes = kLines * kParts * kLineBytes;

  Shared first;
  uint32_t stage_bytes;
  bool loads_last = false;  ///< Then this warp multiplies while others load.

  /// Calls `multiply(stage, whether the weights' matrices are transposed)` for each step along k.
  template <class T>
  LF_DEVICE void run(const Factors<T>& factors, const GemmTile& tile, const auto& multiply,
                     const auto&... once) const {
    const Grain grain = grain_of(factors.rows, factors.depth) == Grain::kElements ? Grain::kElements
                                                                                  : grain_of_weights(factors);
    const auto load_elements = [&](Shared to, int k) { loading<Grain::kElements>(factors, tile)(to, k); };
    const auto as_stored = [&](Shared stage) { multiply(stage, std::false_type{}); };
    if constexpr (!HalfFloat<T>) {
      const auto along = loading<Grain::kAlongK>(factors, tile, once...);
      const auto across = loading<Grain::kAcross>(factors, tile);
      const auto load = [&](Shared to, int k) {
        grain == Grain::kAlongK   ? along(to, k)
        : grain == Grain::kAcross ? across(to, k)
                                  : load_elements(to, k);
      };
      loop<T>(factors.depth, load, as_stored);
    } else if (grain == Grain::kAlongK) {  // A step of halves is so short that a branch in it would count.
      loop<T>(factors.depth, loading<Grain::kAlongK>(factors, tile, once...), as_stored);
    } else if (grain == Grain::kAcross) {
      loop<T>(factors.depth, loading<Grain::kAcross>(factors, tile),
              [&](Shared stage) { multiply(stage, std::true_type{}); });
    } else {
      loop<T>(factors.depth, load_elements, as_stored);
    }
    __syncthreads();
  }

  template <class T, class AnyFormat>
  LF_DEVICE void run(const CodedFactors<T, AnyFormat>& factors, const GemmTile& tile,
                     const auto& multiply) const {
    CodeLoader<T, AnyFormat, kLines, kParts> weights(factors, tile);
    static_assert(weights.kThreads == kThreads);
    const bool has_chunks = grain_of(factors.rows, factors.depth) == Grain::kAlongK;
    const auto chunks = token_loader<Grain::kAlongK>(factors, tile);
    const auto load = [&](Shared to, int k) {
      has_chunks ? chunks.load(to + kWeightBytes, k)
                 : token_loader<Grain::kElements>(factors, tile).load(to + kWeightBytes, k);
      weights.load(to, k);
    };
    loop<T>(factors.depth, load, [&](Shared stage) { multiply(stage, std::false_type{}); });
    __syncthreads();
  }

 private:
  template <Grain kGrain, class T>
  static LF_DEVICE Loader<T, kGrain, kTokens, kParts, kThreads> token_loader(const Factors<T>& factors,
                                                                             const GemmTile& tile) {
    return {factors.rows, factors.depth, tile.rows.size,
            [&](int i) { return factors.row(tile.rows.start + i); }};
  }

  /// A function that starts this thread's share of a stage.
  template <Grain kGrain, class T>
  static LF_DEVICE auto loading(const Factors<T>& factors, const GemmTile& tile, auto... once) {
    const Loader<T, kGrain, kLines, kParts, kThreads> weights(
        factors.weights, factors.depth, kLines + kThreads, [&](int i) {
          const int32_t line = factors.line(tile.column, kLines, i);
          return line >= 0 ? factors.weights.row(line, tile.group) : nullptr;
        });
    const auto tokens = token_loader < kGrain == Grain::kAcross ? Grain::kAlongK : kGrain > (factors, tile);
    return [=](Shared to, int k) {
      weights.load(to, k, once...);
      tokens.load(to + kWeightBytes, k);
    };
  }

  template <class T>
  LF_DEVICE void loop(int depth, const auto& load, const auto& multiply) const {
    constexpr int kStep = kParts * kLineElements<T>;
    constexpr int kLead = (kStages - 1) * kStep;
    const Shared last = first + (kStages - 1) * stage_bytes;
    Shared stage = first;
#pragma unroll 1
    for (int k = 0; k < depth + kLead; k += kStep) {
      if (k > kLead) {
        cute::cp_async_wait<kStages - 2>();
        __syncthreads();
      }
      const auto start_loads = [&, to = stage] {
        if (k < depth) load(to, k);
        cute::cp_async_fence();
      };
      const bool is_late = loads_last && k > kLead;
      if (!is_late) start_loads();
      if (k == kLead) {  // All stages start out empty, so that many were loaded.
        cute::cp_async_wait<kStages - 1>();
        __syncthreads();
      }
      stage = stage == last ? first : stage + stage_bytes;
      if (k >= kLead) multiply(stage);
      if (is_late) start_loads();
    }
  }
};

}  // namespace lanefuse::detail::cuda
