#include <lanefuse/backends/cpu/simd/highway.h>
#include <lanefuse/core/data/stream.h>

// Compiled with the kernels' flags, so it names the ISA that they were built for.
std::string lanefuse::hardware_name(CpuStream /*stream*/) { return detail::cpu::kIsaName; }
