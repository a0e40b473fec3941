#include <cstring>
#include <memory>
#include <new>

#include <lanefuse/core/data/stream.h>
#include <lanefuse/core/error.h>

namespace lanefuse::detail {
namespace {

constexpr std::align_val_t kCacheLine{64};

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(size_t bytes)
      : message_(std::make_shared<std::string>(join("lanefuse: can't allocate ", bytes, " bytes on cpu"))) {}
  [[nodiscard]] const char* what() const noexcept override { return message_->c_str(); }

 private:
  std::shared_ptr<std::string> message_;  // Shared, so that a copy can't throw.
};

}  // namespace

void* allocate(CpuStream /*stream*/, size_t bytes) {
  void* const memory = ::operator new(bytes, kCacheLine, std::nothrow);
  if (memory == nullptr) throw OutOfMemory(bytes);
  return memory;
}

void release(CpuStream /*stream*/, void* memory) noexcept { ::operator delete(memory, kCacheLine); }

void copy_bytes(CpuStream /*stream*/, void* to, const void* from, size_t bytes) {
  std::memcpy(to, from, bytes);
}

bool can_reach(CpuStream /*stream*/, const void* /*address*/) { return true; }

}  // namespace lanefuse::detail
