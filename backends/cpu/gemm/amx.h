#pragma once

#include <array>
#include <cstdint>

#include <lanefuse/core/annotation.h>

// AMX's instructions, which Highway lacks. As assembly they need no compiler flag.

namespace lanefuse::detail::cpu {

/// Whether the CPU has AMX for bf16, and the system lets this process use it.
bool has_amx();

/// While it lives, the calling thread has eight tiles of 16 rows by 64 bytes. Pitches are in bytes.
class AmxTiles {
 public:
  AmxTiles() {
    struct Configuration {
      std::array<uint8_t, 16> palette{1};
      std::array<uint16_t, 16> row_bytes{64, 64, 64, 64, 64, 64, 64, 64};
      std::array<uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Configuration kConfiguration;
    asm volatile("ldtilecfg %0" : : "m"(kConfiguration));
  }
  AmxTiles(const AmxTiles&) = delete;
  AmxTiles& operator=(const AmxTiles&) = delete;
  ~AmxTiles() { asm volatile("tilerelease"); }

  template <int kTile>
  LF_FN void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
  }

  template <int kTile>
  LF_FN void load(const void* from, int64_t pitch) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(pitch), "i"(kTile) : "memory");
  }

  /// For what is used once, and should push nothing out of L1.
  template <int kTile>
  LF_FN void stream(const void* from, int64_t pitch) {
    asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(pitch), "i"(kTile) : "memory");
  }

  template <int kTile>
  LF_FN void store(void* to, int64_t pitch) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(pitch), "i"(kTile) : "memory");
  }

  /// sums[y][x] += tokens[y][2i + j] * weights[i][2x + j], for all i and j.
  template <int kSums, int kTokens, int kWeights>
  LF_FN void multiply() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kTokens), "i"(kWeights));
  }
};

}  // namespace lanefuse::detail::cpu
