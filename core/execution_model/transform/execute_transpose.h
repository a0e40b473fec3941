#pragma once

#include <lanefuse/core/execution_model/operations/chain.h>

namespace lanefuse {

/// Gives the Write's (x, y) the Read's (y, x), in each plane. Both are taken along their own rows, a tile at
/// a time. Either may be a chain.
template <TF kFusion = kDefaultFusion, AnyStream Stream, ReadOperation Read, WriteOperation Write>
void execute_transpose(Stream stream, const Read& read, const Write& write) {
  if constexpr (detail::check_transform<Read, Write>()) {
    detail::check_operand_bytes<Read, Write>();
    detail::TouchedViews views("execute_transpose");
    views.add_apart(read, write);
    views.check(stream);
    const Extent from = extent_of(read);
    const Extent to = extent_of(write);
    if (to != Extent{from.height, from.width, from.depth})
      detail::refuse("execute_transpose", "a Read of extent ", from, " does not turn into a Write of extent ",
                     to);
    const auto bytes = [&](size_t size) { return from.elements() * static_cast<int64_t>(size); };
    if (from.elements() > 0) {
      detail::Backend<Stream>::template transpose<kFusion>(
          stream, {from, bytes(sizeof(ValueOf<Read>)), bytes(sizeof(ValueOf<Write>))}, read, write);
    }
  }
}

}  // namespace lanefuse
