#include <memory>

#include <lanefuse/backends/cpu/runtime/arena.h>
#include <lanefuse/core/data/stream.h>
#include <lanefuse/core/error.h>

namespace lanefuse::detail::cpu {

Arena& own_arena() noexcept {
  thread_local constinit Arena arena;
  return arena;
}

void Arena::grow(size_t index, size_t bytes) {
  if (index == kBlocks) refuse("lanefuse", "a program may keep at most ", kBlocks, " rows at once");
  // Not a destructor of the Arena, or each use would test whether that is registered.
  const auto free_blocks = [](Arena* own) {
    for (Block& block : own->blocks_) release(CpuStream{}, std::exchange(block, {}).memory);
  };
  thread_local const std::unique_ptr<Arena, decltype(free_blocks)> at_thread_exit(this, free_blocks);
  release(CpuStream{}, std::exchange(blocks_[index], {}).memory);
  blocks_[index] = {allocate(CpuStream{}, bytes), bytes};
}

}  // namespace lanefuse::detail::cpu
