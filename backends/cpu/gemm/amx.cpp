#include <atomic>

#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <lanefuse/backends/cpu/gemm/amx.h>

namespace lanefuse::detail::cpu {
namespace {

bool asks_for_amx() {
  constexpr unsigned kTilesAndBf16 = 1U << 24 | 1U << 22;
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int kTileData = 18;
  unsigned unused = 0;
  unsigned features = 0;
  __get_cpuid_count(7, 0, &unused, &unused, &unused, &features);
  return (features & kTilesAndBf16) == kTilesAndBf16 &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

}  // namespace

bool has_amx() {
  // Not a static's initialiser, whose guard a forked child could find held.
  static constinit std::atomic<int> answer = -1;
  if (answer < 0) answer = asks_for_amx() ? 1 : 0;
  return answer == 1;
}

}  // namespace lanefuse::detail::cpu
