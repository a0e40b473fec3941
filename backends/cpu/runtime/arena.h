#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include <lanefuse/core/annotation.h>

// Kept values, trees and GEMM tiles are too large for a thread's stack, which may have only 64 KB.

namespace lanefuse::detail::cpu {

/// A thread's blocks of memory. Each grows to the largest use that it has had, and is freed when the thread
/// ends.
class Arena {
 public:
  /// A set of blocks, with a bit for each.
  using Blocks = uint64_t;

  struct Loan {
    void* memory;
    Blocks block;
  };

  LF_FN Loan borrow(size_t bytes) {
    const auto index = static_cast<size_t>(std::countr_one(lent_));
    if (blocks_[index].bytes < bytes) [[unlikely]]
      grow(index, bytes);
    const Blocks block = Blocks{1} << index;
    lent_ |= block;
    return {blocks_[index].memory, block};
  }

  LF_FN void give_back(Blocks blocks) { lent_ &= ~blocks; }
  [[nodiscard]] Blocks lent() const { return lent_; }

 private:
  struct Block {
    void* memory = nullptr;
    size_t bytes = 0;
  };

  static constexpr size_t kBlocks = 64;

  [[gnu::cold]] void grow(size_t index, size_t bytes);

  Blocks lent_ = 0;
  std::array<Block, kBlocks + 1> blocks_{};  // The last stays empty, so that grow() can refuse it.
};

/// The calling thread's. In a shared library each look at a thread_local is a call, and in this form the
/// compiler takes that out of loops.
[[gnu::const]] Arena& own_arena() noexcept;

/// An uninitialised array in the calling thread's arena.
template <class T, size_t kCount>
class ArenaArray {
 public:
  LF_FN ArenaArray() : loan_(own_arena().borrow(kCount * sizeof(T))) {}
  LF_FN ArenaArray(ArenaArray&& other) noexcept : loan_(std::exchange(other.loan_, {})) {}
  LF_FN ~ArenaArray() { own_arena().give_back(loan_.block); }

  [[nodiscard]] LF_FN T* data() { return static_cast<T*>(loan_.memory); }
  [[nodiscard]] LF_FN const T* data() const { return static_cast<const T*>(loan_.memory); }
  LF_FN T& operator[](ptrdiff_t index) { return data()[index]; }
  LF_FN const T& operator[](ptrdiff_t index) const { return data()[index]; }

 private:
  Arena::Loan loan_;
};

/// An uninitialised array, which is on the stack only if it is small.
template <class T, size_t kCount>
using LocalArray =
    std::conditional_t<kCount * sizeof(T) <= 1024, std::array<T, kCount>, ArenaArray<T, kCount>>;

}  // namespace lanefuse::detail::cpu
