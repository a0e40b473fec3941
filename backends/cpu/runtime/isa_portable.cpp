#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <string_view>

#include <dlfcn.h>

#include <lanefuse/backends/cpu/runtime/isa_portable.h>
#include <lanefuse/core/data/stream.h>
#include <lanefuse/core/error.h>

namespace lanefuse {
namespace detail::cpu {
namespace {

#ifdef __aarch64__
std::string_view choose_isa() { return "neon"; }
#else
std::string_view choose_isa() {
  constexpr std::array<std::string_view, 3> kIsas{"sse4", "avx2", "avx512"};
  const bool sse4 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
  const bool avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (!sse4) throw std::runtime_error("lanefuse: this CPU lacks SSE4.2");
  const auto* best = kIsas.begin() + (avx512 ? 2 : avx2 ? 1 : 0);
  const char* cap = std::getenv("LANEFUSE_CPU_ISA");
  if (cap == nullptr || *cap == '\0') return *best;
  const auto* named = std::ranges::find(kIsas, cap);
  if (named == kIsas.end())
    refuse("lanefuse", "LANEFUSE_CPU_ISA must be sse4, avx2 or avx512, but is \"", cap, '"');
  return *std::min(best, named);
}
#endif

std::string_view chosen_isa() {
  // Not a static's initialiser, whose guard a forked child could find held.
  static constinit std::atomic<const char*> isa = nullptr;
  if (isa == nullptr) isa = choose_isa().data();
  return isa.load();
}

// Resolved on load, since the path may be relative to a working directory that later changes.
const std::filesystem::path library_directory = [] {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&chosen_isa), &library);
  return std::filesystem::absolute(library.dli_fname).parent_path();
}();

void* loaded(void* result) {
  if (result == nullptr)
    throw std::runtime_error(join("lanefuse: can't load the ", chosen_isa(), " ops: ", dlerror()));
  return result;
}

}  // namespace

void* module_function(const char* name) {
  void* const module = loaded(
      dlopen((library_directory / join("liblanefuse_", chosen_isa(), ".so")).c_str(), RTLD_NOW | RTLD_LOCAL));
  return loaded(dlsym(module, name));
}

}  // namespace detail::cpu

std::string hardware_name(CpuStream /*stream*/) { return std::string(detail::cpu::chosen_isa()); }

}  // namespace lanefuse
