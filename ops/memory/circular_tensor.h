#pragma once

#include <lanefuse/core/data/buffer.h>
#include <lanefuse/core/execution_model/row/execute_rows.h>
#include <lanefuse/ops/memory/tensor.h>

namespace lanefuse {

enum class FrameOrder : uint8_t { kNewestFirst, kOldestFirst };

namespace detail {

/// The rows of all planes, as a Table takes them.
template <class Op>
struct AllRows {
  static constexpr bool kKeepsColumns = true;
  Op planes;

  [[nodiscard]] LF_FN Extent extent() const { return {extent_of(planes).width, extent_of(planes).rows()}; }
  [[nodiscard]] LF_FN ForwardedAccess<Op> forwarded_access(Position at) const {
    return {&planes, place_of(extent_of(planes), at.y, at.x).start};
  }
};

/// It lists no parts, or it would be refused for overlapping the Write. ShiftFrames makes that safe.
template <class Op>
struct AllRowsRead : AllRows<Op> {
  [[nodiscard]] LF_FN ValueOf<Op> exec(Position at) const {
    return this->planes.exec(this->forwarded_access(at).position);
  }
};

template <class Op>
struct AllRowsWrite : AllRows<Op> {
  LF_FN void exec(Position at, ValueOf<Op> value) const {
    this->planes.exec(this->forwarded_access(at).position, value);
  }
  void for_each_part(const auto& visit) const { visit(this->planes); }
};

/// One thread moves an element through all the frames, oldest first, so no other can see it half done.
struct ShiftFrames {
  static constexpr RowKind kKind = RowKind::kColumnwise;
  int64_t frames;
  int64_t rows_per_frame;
  FrameOrder order;

  LF_FN void exec(auto& row, auto newest, auto from, auto to) const {
    const auto at_age = [&](int64_t age) {
      return (order == FrameOrder::kNewestFirst ? age : frames - 1 - age) * rows_per_frame + row.index();
    };
    for (int64_t age = frames - 1; age > 0; --age)
      row.store(to[at_age(age)], row.load(from[at_age(age - 1)]));
    row.store(to[at_age(0)], row.load(newest));
  }
};

}  // namespace detail

/// The last B frames, in order, as one dense tensor of shape [B, ...] that a model can take as it is. They
/// start as zeros. An update keeps no count on the host, so it can be replayed in a CUDA graph.
template <class T>
class CircularTensor {
 public:
  template <AnyStream Stream>
  CircularTensor(Stream stream, const Dims& shape, FrameOrder order = FrameOrder::kNewestFirst)
      : frames_(stream, checked(shape),
                std::vector<T>(static_cast<size_t>(detail::Layout(shape).extent().elements()))),
        order_(order) {}

  /// Its memory stays where it is for the tensor's lifetime.
  [[nodiscard]] const Buffer<T>& frames() const { return frames_; }

  /// Drops the oldest frame and adds what the steps read, in one launch. They give T, or pixels of T if
  /// the shape is [B, channels, height, width]. Call it from a kernel file.
  template <TF kFusion = kDefaultFusion, AnyStream Stream, class... Steps>
  void update(Stream stream, const Steps&... steps) {
    const auto newest = chain(steps...);
    using Newest = std::remove_const_t<decltype(newest)>;
    if constexpr (!ReadOperation<Newest>) {
      static_assert(detail::kNever<Newest>, "lanefuse: update() takes a Read and Operations, with no Write");
    } else if constexpr (std::same_as<ValueOf<Newest>, T>) {
      shift<kFusion>(stream, newest, TensorRead<T>(frames_), TensorWrite<T>(frames_), frame().extent());
    } else if constexpr (std::same_as<detail::ChannelOf<ValueOf<Newest>>, T>) {
      const TensorPack<ValueOf<Newest>> one(frame());
      shift<kFusion>(stream, newest, decltype(one)(frames_), TensorSplit<ValueOf<Newest>>(frames_),
                     one.extent());
    } else {
      static_assert(detail::kNever<Newest>,
                    "lanefuse: the chain's value is not of the CircularTensor's type; end it with a Cast<T>");
    }
  }

 private:
  static Dims checked(const Dims& shape) {
    if (shape.rank() < 2 || shape[0] < 1)
      detail::refuse("CircularTensor", "shape must be [frames, ...] with at least one frame, but is ", shape);
    return shape;
  }

  [[nodiscard]] View<T> frame() const {
    const Dims& shape = frames_.shape();
    return {frames_.data(), Dims(std::span(shape.begin() + 1, shape.end())), frames_.device()};
  }

  template <TF kFusion, class Read, class Write>
  void shift(AnyStream auto stream, const auto& newest, const Read& from, const Write& to,
             const Extent& frame) const {
    if (newest.extent() != frame) {
      detail::refuse("CircularTensor", "the frames of shape ", frames_.shape(), " have extent ", frame,
                     ", but the new one has ", newest.extent());
    }
    execute_rows<kFusion>(stream, detail::ShiftFrames{frames_.shape()[0], frame.rows(), order_}, newest,
                          Table{detail::AllRowsRead<Read>{{from}}}, Table{detail::AllRowsWrite<Write>{{to}}});
  }

  Buffer<T> frames_;
  FrameOrder order_;
};

}  // namespace lanefuse
