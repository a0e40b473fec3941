#pragma once

#include <lanefuse/backends/cuda/reduce/team.h>
#include <lanefuse/core/data/scratch.h>

// How the blocks of a scan hand values to later ones, through scratch.

namespace lanefuse::detail::cuda {

/// Four bytes of a value and a flag, written at once so that no fence is needed. Zero until then.
using Cell = unsigned long long;

template <class T>
inline constexpr int kCellsOf = static_cast<int>(Words<T>{}.size());

template <class T>
LF_DEVICE void publish(Cell* cell, const T& value) {
  for (const uint32_t word : to_words(value))
    asm volatile("st.relaxed.gpu.global.b64 [%0], %1;" ::"l"(cell++), "l"(Cell{1} << 32 | word) : "memory");
}

/// A value that another block publishes. The first look is taken at once, so that several can be under way.
template <class T>
class Awaited {
 public:
  LF_DEVICE explicit Awaited(const Cell* cell) : cell_(cell) { look(); }

  LF_DEVICE T get() {
    while (!is_complete()) look();
    Words<T> words;
#pragma unroll
    for (int i = 0; i < kCellsOf<T>; ++i) words[i] = static_cast<uint32_t>(seen_[i]);
    return from_words<T>(words);
  }

 private:
  LF_DEVICE void look() {
#pragma unroll
    for (int i = 0; i < kCellsOf<T>; ++i)
      asm volatile("ld.relaxed.gpu.global.b64 %0, [%1];" : "=l"(seen_[i]) : "l"(cell_ + i) : "memory");
  }

  [[nodiscard]] LF_DEVICE bool is_complete() const {
    bool complete = true;
#pragma unroll
    for (const Cell seen : seen_) complete &= seen != 0;
    return complete;
  }

  const Cell* cell_;
  Cell seen_[kCellsOf<T>];
};

/// A kernel, not a memset, so that it overlaps with its neighbours as the others do.
template <class T>
__global__ void clear_kernel(T* cells, int64_t count) {
  wait_for_earlier_kernels();
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) cells[index] = 0;
}

/// Clears `count` cells, and one before them that counts tickets. A template, so that only scans compile its
/// kernel.
template <class T = Cell>
T* cleared_cells(CudaStream stream, const Scratch& scratch, int64_t count) {
  auto* const counter = reinterpret_cast<Cell*>(scratch.data());
  launch<clear_kernel<T>>(stream, ceil_div(count + 1, 256), {256}, counter, count + 1);
  return counter + 1;
}

/// A block's number in the order of arrival. Blocks may start in any order; with tickets, a tile waits only
/// for tiles that are already running. A ticket is seldom far from the block's index, so that can guide a
/// prefetch.
LF_DEVICE unsigned take_ticket(Cell* cells) {
  __shared__ unsigned ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(reinterpret_cast<unsigned*>(cells - 1), 1);
  __syncthreads();
  return ticket;
}

}  // namespace lanefuse::detail::cuda
