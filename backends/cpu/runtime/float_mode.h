#pragma once

#include <cstdint>

namespace lanefuse::detail::cpu {

/// While it lives, this thread rounds to nearest and keeps subnormals, as the GPU does. A library that was
/// built with -ffast-math, or torch.set_flush_denormal, may have chosen otherwise. Unlike fesetenv, this
/// writes nothing in the usual case.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    if ((before_ & kControls) != 0) write(before_ & ~kControls);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if ((before_ & kControls) != 0) write(before_);
  }

 private:
#if defined(__aarch64__)
  using Register = uint64_t;
  static constexpr Register kControls = 0x1c80000;  // FZ, RMode and FZ16.
  static Register read() {
    Register mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(Register mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  using Register = uint32_t;
  static constexpr Register kControls = 0xe040;  // FTZ, RC and DAZ.
  static Register read() { return __builtin_ia32_stmxcsr(); }
  static void write(Register mode) { asm volatile("ldmxcsr %0" : : "m"(mode) : "memory"); }
#endif

  Register before_ = read();
};

}  // namespace lanefuse::detail::cpu
