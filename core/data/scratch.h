#pragma once

#include <cstddef>

#include <lanefuse/core/data/buffer.h>

namespace lanefuse {

/// Working memory that the caller lends to one call at a time: dense, 16-byte aligned, with any contents.
/// Both backends ask for the same size, so that a call that works on the CPU works on the GPU.
using Scratch = View<std::byte>;

/// Owning scratch of the size that `scratch_bytes(args)` asks for.
template <AnyStream Stream, class Args>
Buffer<std::byte> make_scratch(Stream stream, const Args& args) {
  return {stream, {static_cast<int64_t>(scratch_bytes(args))}};
}

}  // namespace lanefuse
