#pragma once

#include <csetjmp>
#include <vector>

#include <lanefuse/backends/cpu/runtime/arena.h>
#include <lanefuse/core/execution_model/row/links.h>

namespace lanefuse::detail::cpu {

/// What a Replay needs of the CPU.
class ReplayLog {
 public:
  NodeStack<AnyValue> nodes;
  std::vector<std::byte> results;

  std::byte* result(size_t offset, size_t bytes) {
    if (results.size() < offset + bytes) results.resize(offset + bytes);
    return &results[offset];
  }

  // NOLINTBEGIN(modernize-avoid-setjmp-longjmp): an exception would take about as long as a window does.
  template <class Run>
  [[gnu::noinline]] void until_left(const Run& run) {
    // The destructors that the jump skips would have put these two back.
    [[maybe_unused]] const Blame<ReplayLog> blame{};
    const Arena::Blocks lent = own_arena().lent();
    if (_setjmp(exit_) == 0) return run();
    own_arena().give_back(~lent);
  }

  void leave() { _longjmp(exit_, 1); }
  // NOLINTEND(modernize-avoid-setjmp-longjmp)

 private:
  std::jmp_buf exit_;
};

}  // namespace lanefuse::detail::cpu
