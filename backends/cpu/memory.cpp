#include <cstring>
#include <new>

#include <lanefuse/core/data/stream.h>

namespace lanefuse::detail {
namespace {

constexpr std::align_val_t kCacheLine{64};

}  // namespace

void* allocate(CpuStream /*stream*/, size_t bytes) { return ::operator new(bytes, kCacheLine); }

void release(CpuStream /*stream*/, void* memory) noexcept { ::operator delete(memory, kCacheLine); }

void copy_bytes(CpuStream /*stream*/, void* to, const void* from, size_t bytes) {
  std::memcpy(to, from, bytes);
}

bool can_reach(CpuStream /*stream*/, const void* /*address*/) { return true; }

}  // namespace lanefuse::detail
