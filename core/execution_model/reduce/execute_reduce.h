#pragma once

#include <lanefuse/core/execution_model/reduce/reduction.h>
#include <lanefuse/core/execution_model/row/execute_rows.h>
#include <lanefuse/core/execution_model/row/reshaped.h>
#include <lanefuse/core/execution_model/transform/execute_operations.h>

namespace lanefuse {
namespace detail {

/// The nodes that one round leaves for the next.
template <class T>
struct NodesRead {
  View<const T> view;

  [[nodiscard]] LF_FN T exec(Position at) const { return view[at]; }
  [[nodiscard]] LF_FN const View<const T>& contiguous_data() const { return view; }
};

template <class T>
struct NodesWrite {
  View<T> view;

  LF_FN void exec(Position at, T value) const { view[at] = value; }
  [[nodiscard]] LF_FN const View<T>& contiguous_data() const { return view; }
};

/// Takes room for the nodes from the front of a scratch that has it.
template <class T>
View<T> take_nodes(Scratch& scratch, const Extent& extent) {
  const View<T> nodes(reinterpret_cast<T*>(scratch.data()), {extent.depth, extent.height, extent.width},
                      scratch.device());
  const auto bytes = static_cast<int64_t>(aligned_bytes(extent.elements(), sizeof(T)));
  scratch = {scratch.data() + bytes, {scratch.extent().elements() - bytes}, scratch.device()};
  return nodes;
}

/// What an empty axis gives.
template <class T>
struct EmptyResults {
  T value;
  Extent size;

  [[nodiscard]] LF_FN Extent extent() const { return size; }
  [[nodiscard]] LF_FN T exec(Position /*at*/) const { return value; }
};

/// Takes the results of the rounds after the first, whose rows may be the input's columns.
template <class Write>
struct ResultsWrite {
  Write write;
  bool is_turned;

  [[nodiscard]] LF_FN Extent extent() const {
    const Extent own = extent_of(write);
    return is_turned ? Extent{1, own.width, own.depth} : own;
  }
  LF_FN void exec(Position at, ValueOf<Write> value) const {
    write.exec(is_turned ? Position{at.y, 0, at.z} : at, value);
  }
};

/// Nodes are read again at once, so they are not streamed past the caches.
template <class Read>
Work work_of_round(const Extent& rows, const Read& read) {
  return {rows, extent_of(read).elements() * static_cast<int64_t>(sizeof(ValueOf<Read>)), 0, true};
}

/// The first round leaves so few nodes that the others need no wide kernel.
template <TF kFusion, bool kEnters, AnyStream Stream, class Read, class Op, class Write>
void reduce_rows(Stream stream, Scratch scratch, const Extent& extent, const Read& read, const Op& op,
                 const Write& write) {
  using T = CombinedBy<Op>;
  const Extent left{ceil_div(extent.width, kPieceLength), extent.height, extent.depth};
  const View<T> nodes = left.width > 1 ? take_nodes<T>(scratch, left) : View<T>();
  Backend<Stream>::template rows<kFusion>(stream, work_of_round(extent, read),
                                          RoundAlongRows<Op, kEnters>{op}, read, PerRow{NodesWrite<T>{nodes}},
                                          PerRow{write});
  if (left.width == 1) return;
  if constexpr (requires { write.is_turned; }) {
    reduce_rows<TF::DISABLED, false>(stream, scratch, left, NodesRead<T>{nodes}, op, write);
  } else {
    reduce_rows<TF::DISABLED, false>(stream, scratch, left, NodesRead<T>{nodes}, op,
                                     ResultsWrite<Write>{write, false});
  }
}

template <TF kFusion, bool kEnters, int kRows, AnyStream Stream, class Read, class Op, class Write>
void reduce_columns(Stream stream, Scratch scratch, const Read& read, const Op& op, const Write& write) {
  using T = CombinedBy<Op>;
  using Round = RoundDownColumns<Op, kEnters, kRows>;
  const Extent extent = extent_of(read);
  const Extent left{extent.width, std::max<int64_t>(1, ceil_div(extent.height, kRows)), extent.depth};
  const bool is_last = left.height == 1;
  const View<T> nodes = is_last ? View<T>() : take_nodes<T>(scratch, left);
  Backend<Stream>::template rows<kFusion>(stream, work_of_round(left, read), Round{op}, Tables{read},
                                          Optional{NodesWrite<T>{nodes}, !is_last}, Optional{write, is_last});
  if (is_last) return;
  if constexpr (Backend<Stream>::kFinishesColumnsAsRows) {
    const NodesRead<T> turned{nodes.transpose(1, 2)};
    reduce_rows<TF::DISABLED, false>(stream, scratch, extent_of(turned), turned, op,
                                     ResultsWrite<Write>{write, true});
  } else {
    reduce_columns<kFusion, false, kRows>(stream, scratch, NodesRead<T>{nodes}, op, write);
  }
}

/// Returns whether there is any result to write.
template <class Op, class Read, class Write>
bool check_reduce(const char* pattern, AnyStream auto stream, const Scratch& scratch, size_t scratch_bytes,
                  const Read& read, const Write& write, int64_t length, const Extent& results) {
  check_operand_bytes<Read, Op, Write>();
  TouchedViews views(pattern, scratch);
  views.add_apart(read, write);
  views.check(stream);
  check_planes_alike(summarize(read));
  if (extent_of(write) != results) {
    refuse(pattern, "a Read of extent ", extent_of(read), " needs a Write of extent ", results,
           ", but it has ", extent_of(write));
  }
  if (EntersWithIndex<Op, ValueOf<Read>> && length > INT32_MAX)
    refuse(pattern, "enter() takes an int32 index, but there are ", length, " elements to reduce");
  check_scratch(pattern, scratch, scratch_bytes);
  return results.elements() > 0;
}

template <class Op, class Write>
void write_empty_results(AnyStream auto stream, const Op& op, const Write& write) {
  const auto value = lanefuse::cast<ValueOf<Write>>(Finishing<Op>{op}.exec(op.identity()));
  execute_operations<TF::DISABLED>(stream, EmptyResults<ValueOf<Write>>{value, extent_of(write)}, write);
}

}  // namespace detail

/// Combines each row of a Read into one value, for a Write of shape [..., 1]. `scratch` has
/// reduce_scratch_bytes<T>(extent) bytes. Beside identity() and exec(), the Operation may have:
///   enter(element)         the value to combine
///   enter(element, index)  the same, from the element's int32 place on the axis too
///   finish(value)          what is written, from the combined value
template <TF kFusion = kDefaultFusion, ReadOperation Read, AssociativeOperation Op, WriteOperation Write>
void execute_reduce(AnyStream auto stream, const Scratch& scratch, const Read& read, const Op& op,
                    const Write& write) {
  const Extent extent = extent_of(read);
  if (!detail::check_reduce<Op>("execute_reduce", stream, scratch,
                                reduce_scratch_bytes<detail::CombinedBy<Op>>(extent), read, write,
                                extent.width, {1, extent.height, extent.depth}))
    return;
  if (extent.width == 0) return detail::write_empty_results(stream, op, write);
  detail::reduce_rows<kFusion, detail::Enters<Op, ValueOf<Read>>>(stream, scratch, extent, read, op, write);
}

/// The same down each column of each plane, for a Write of shape [..., 1, N], with
/// column_reduce_scratch_bytes<T>(extent). It gives the bits that execute_reduce gives on a transposed view.
template <TF kFusion = kDefaultFusion, ReadOperation Read, AssociativeOperation Op, WriteOperation Write>
void execute_column_reduce(AnyStream auto stream, const Scratch& scratch, const Read& read, const Op& op,
                           const Write& write) {
  const Extent extent = extent_of(read);
  if (detail::check_reduce<Op>("execute_column_reduce", stream, scratch,
                               column_reduce_scratch_bytes<detail::CombinedBy<Op>>(extent), read, write,
                               extent.height, {extent.width, 1, extent.depth}))
    detail::reduce_columns<kFusion, detail::Enters<Op, ValueOf<Read>>, detail::kRowsInARound<Op>>(
        stream, scratch, read, op, write);
}

/// The same over all elements, as if they were one row, with whole_reduce_scratch_bytes<T>(extent).
template <TF kFusion = kDefaultFusion, ReadOperation Read, AssociativeOperation Op, WriteOperation Write>
void execute_whole_reduce(AnyStream auto stream, const Scratch& scratch, const Read& read, const Op& op,
                          const Write& write) {
  constexpr bool kEnters = detail::Enters<Op, ValueOf<Read>>;
  const Extent all{extent_of(read).elements()};
  (void)detail::check_reduce<Op>("execute_whole_reduce", stream, scratch,
                                 reduce_scratch_bytes<detail::CombinedBy<Op>>(all), read, write, all.width,
                                 {});
  if (all.width == 0) return detail::write_empty_results(stream, op, write);
  if (!detail::kChecked && detail::is_dense_over(extent_of(read), read))
    return detail::reduce_rows<kFusion, kEnters>(stream, scratch, all, read, op, write);
  detail::reduce_rows<TF::DISABLED, kEnters>(stream, scratch, all, detail::Reshaped{read, all}, op, write);
}

}  // namespace lanefuse
