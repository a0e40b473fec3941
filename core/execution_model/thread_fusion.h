#pragma once

#include <optional>

#include <lanefuse/core/execution_model/hooks.h>
#include <lanefuse/core/execution_model/row_value.h>

namespace lanefuse::detail {

/// One pack of Simd::kWidth neighbouring elements, in a window of a row.
/// kWhole promises that `count` is the full width or 0, and that is_wide() held.
template <class Primitives, bool kWholePacks>
struct Slot {
  using Simd = Primitives;
  static constexpr bool kWhole = kWholePacks;

  Simd simd;
  int index;  // Among this thread's packs.
  int x;      // The first element, from the window's start.
  int count;  // How many of the elements exist.
};

/// Turns a scalar Read or Write into accesses of whole packs, along one row from a starting position.
/// This is the only code that deals with remainders, strides and misalignment. Each Route has:
///   is_wide<Simd>(x, count)         whether whole packs may be used for these elements
///   load(slot), store(slot, pack)   one pack
///   get(x), put(x, value)           one element
///   sample(x, columns)              widened elements at one x or at a vector of them, all below `columns`
/// A backend supplies Simd: kWidth, is_aligned, load, store, generate and for_each_lane; and, if it has
/// vectors, lanewise_can_gather and lanewise_gather.
template <class Op, TF kFusion,
          Route kRoute =
              kFusion == TF::ENABLED && ThreadFusionCapable<Op> ? named_route<Op>() : Route::kScalar>
class ThreadFusionAdapter;

template <class Op>
struct AdapterTypes {
  using Value = ValueOf<Op>;
  static constexpr bool kReads = MemoryTraits<Op>::kReads;
};

/// Lanes past the end repeat the last element, so that a pack holds only values that are in the data.
template <class Adapter, class Slot>
LF_FN auto load_each(const Adapter& adapter, const Slot& slot) {
  using Value = typename Adapter::Value;
  return Slot::Simd::template generate<Value>([&](int lane) {
    return slot.count > 0 ? adapter.get(slot.x + (lane < slot.count ? lane : slot.count - 1)) : Value{};
  });
}

template <class Adapter, class Slot, class Pack>
LF_FN void store_each(const Adapter& adapter, const Slot& slot, const Pack& pack) {
  Slot::Simd::for_each_lane(pack, [&](int lane, const typename Adapter::Value& value) {
    if (lane < slot.count) adapter.put(slot.x + lane, value);
  });
}

template <class Adapter>
struct ElementAt {
  static constexpr bool kLaneByLane = true;
  const Adapter* adapter;

  [[nodiscard]] LF_FN auto exec(int32_t x) const { return adapter->get(x); }
};

/// Calls a function without inlining it. A fallback for a whole pack would otherwise be most of what is
/// compiled. It captures by value, so that the adapter on the fast path can stay in registers.
template <class Function>
LANEFUSE_DETAIL_RARE_FN auto out_of_line(Function function) {
  return function();
}

template <class Adapter, class X>
LF_FN auto sample_each(const Adapter& adapter, X x) {
  if constexpr (Vector<X>) {
    return out_of_line([adapter, x] { return widened(lanefuse::apply(ElementAt<Adapter>{&adapter}, x)); });
  } else {
    return widened(adapter.get(x));
  }
}

/// It has nothing against whole packs: it goes element by element, and leaves the rest of its pipeline wide.
template <class Op, TF kFusion>
class ThreadFusionAdapter<Op, kFusion, Route::kScalar> : public AdapterTypes<Op> {
 public:
  LF_FN ThreadFusionAdapter(const Op& op, Position start) : op_(&op), start_(start) {}

  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int /*x*/, int /*count*/) const {
    return true;
  }
  [[nodiscard]] LF_FN auto load(const auto& slot) const { return load_each(*this, slot); }
  LF_FN void store(const auto& slot, const auto& pack) const { store_each(*this, slot, pack); }
  [[nodiscard]] LF_FN ValueOf<Op> get(int64_t x) const { return op_->exec(position(x)); }
  LF_FN void put(int64_t x, const ValueOf<Op>& value) const { op_->exec(position(x), value); }
  [[nodiscard]] LF_FN auto sample(auto x, int /*columns*/) const { return sample_each(*this, x); }

 protected:
  [[nodiscard]] LF_FN const Op& op() const { return *op_; }
  // For a wrapper's packs that its hook can't make wide.
  [[nodiscard]] LF_FN auto load_rarely(const auto& slot) const {
    return out_of_line([self = *this, slot] { return load_each(self, slot); });
  }
  LF_FN void store_rarely(const auto& slot, const auto& pack) const {
    out_of_line([self = *this, slot, pack] { store_each(self, slot, pack); });
  }
  [[nodiscard]] LF_FN Position position(int64_t x) const { return {start_.x + x, start_.y, start_.z}; }

 private:
  const Op* op_;
  Position start_;
};

template <class Op>
using ScalarAdapter = ThreadFusionAdapter<Op, TF::DISABLED>;

template <class Op, TF kFusion>
class ThreadFusionAdapter<Op, kFusion, Route::kDirect> : public AdapterTypes<Op> {
  static constexpr int kNeighbours = kChannelsOf<ValueOf<Op>>;  // The stride of elements without gaps.

 public:
  LF_FN ThreadFusionAdapter(const Op& op, Position start) {
    if constexpr (kIsPitched<Op>) {
      first_ = op.address(start);
    } else {
      const auto& view = op.contiguous_data();
      first_ = &view[start];
      stride_ = view.layout().pitches().x;
    }
  }

  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int x, int /*count*/) const {
    return kIsPitched<Op> || (stride_ == kNeighbours && Simd::is_aligned(first_ + x));
  }

  template <class Slot>
  [[nodiscard]] LF_FN auto load(const Slot& slot) const {
    if (takes_whole(slot)) return Slot::Simd::load(first_ + slot.x, slot.count > 0);
    return load_each(*this, slot);
  }

  LF_FN void store(const auto& slot, const auto& pack) const {
    if (slot.count <= 0) return;
    takes_whole(slot) ? slot.simd.store(first_ + slot.x, pack) : store_each(*this, slot, pack);
  }

  [[nodiscard]] LF_FN ValueOf<Op> get(int64_t x) const { return *advanced(first_, x * stride_); }
  LF_FN void put(int64_t x, const ValueOf<Op>& value) const { *advanced(first_, x * stride_) = value; }

  template <class X>
  [[nodiscard]] LF_FN auto sample(X x, [[maybe_unused]] int columns) const {
    if constexpr (requires { lanewise_gather(first_, x, columns); }) {
      if (stride_ == kNeighbours && lanewise_can_gather(x, columns * int64_t{sizeof(*first_)}))
        return lanewise_gather(first_, x, columns);
    }
    return sample_each(*this, x);
  }

 private:
  template <class Slot>
  [[nodiscard]] LF_FN bool takes_whole(const Slot& slot) const {
    using Simd = typename Slot::Simd;
    return Slot::kWhole || (slot.count == Simd::kWidth && is_wide<Simd>(slot.x, Simd::kWidth));
  }

  Pointee<Op>* first_;
  int64_t stride_ = kNeighbours;
};

/// Follows a wrapper from one position, for as long as neighbouring columns stay neighbours.
template <class Op>
class ForwardedRun : public ScalarAdapter<Op> {
 public:
  using Inner = ThreadFusionAdapter<Wrapped<Op>, TF::ENABLED>;

  LF_FN ForwardedRun(const Op& op, Position start, int channel = 0)
      : ScalarAdapter<Op>(op, start),
        channel_(channel),
        first_(forwarded(op, start, channel)),
        inner_(first_.op != nullptr ? std::optional(Inner(*first_.op, first_.position)) : std::nullopt) {}

  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int x, int count) const {
    return inner_ && (count == 0 || covers(x, count)) && inner_->template is_wide<Simd>(x, count);
  }
  [[nodiscard]] LF_FN bool promises(int64_t columns) const { return columns <= first_.columns; }
  /// Null where nothing is wrapped.
  [[nodiscard]] LF_FN const std::optional<Inner>& inner() const { return inner_; }

  [[nodiscard]] LF_FN bool covers(int x, int count) const {
    if (first_.columns > 0) return promises(x + count);
    // A wrapper may mirror or skip columns. For one that leaves x alone, this loop folds away.
    for (int i = x; i < x + count; ++i) {
      const auto [other, at, columns] = forwarded(this->op(), this->position(i), channel_);
      const Position& first = first_.position;
      if (other != first_.op || at.x != first.x + i || at.y != first.y || at.z != first.z) return false;
    }
    return true;
  }

  /// The run that begins at a later column.
  [[nodiscard]] LF_FN ForwardedRun from(int x) const { return {this->op(), this->position(x), channel_}; }

 private:
  int channel_;
  ForwardedAccess<Wrapped<Op>> first_;
  std::optional<Inner> inner_;
};

/// Where the window is not one run, each pack is tried as a run of its own.
template <class Op, TF kFusion>
class ThreadFusionAdapter<Op, kFusion, Route::kForwarded> : public ForwardedRun<Op> {
 public:
  LF_FN ThreadFusionAdapter(const Op& op, Position start) : ForwardedRun<Op>(op, start) {}

  template <class Slot>
  [[nodiscard]] LF_FN auto load(const Slot& slot) const {
    if constexpr (Slot::kWhole) {
      return this->inner()->load(slot);
    } else {
      if (slot.count <= 0) return Slot::Simd::broadcast(ValueOf<Op>{});
      const ForwardedRun<Op> run = this->from(slot.x);
      if (run.inner() && run.covers(0, slot.count))
        return run.inner()->load(Slot{slot.simd, slot.index, 0, slot.count});
      if (run.promises(slot.count)) return Slot::Simd::broadcast(run.get(0));
      return this->load_rarely(slot);
    }
  }

  template <class Slot>
  LF_FN void store(const Slot& slot, const auto& pack) const {
    if constexpr (Slot::kWhole) {
      this->inner()->store(slot, pack);
    } else if (slot.count > 0) {
      const ForwardedRun<Op> run = this->from(slot.x);
      if (run.inner() && run.covers(0, slot.count))
        return run.inner()->store(Slot{slot.simd, slot.index, 0, slot.count}, pack);
      if (!run.promises(slot.count)) this->store_rarely(slot, pack);
    }
  }

  [[nodiscard]] LF_FN auto sample(auto x, int columns) const {
    if (this->inner() && this->promises(columns)) return this->inner()->sample(x, columns);
    return ScalarAdapter<Op>::sample(x, columns);
  }
};

/// Channels into a pixel, and one channel out of it.
struct JoinChannels {
  template <NoPixel... V>
  [[nodiscard]] LF_FN auto exec(V... channels) const {
    return Pixel{channels...};
  }
};
struct PickChannel {
  int channel;

  template <class V, int N>
  [[nodiscard]] LF_FN V exec(Pixel<V, N> pixel) const {
    return pixel[channel];
  }
};

template <class Op, TF kFusion>
class ThreadFusionAdapter<Op, kFusion, Route::kPlanar> : public ScalarAdapter<Op> {
  static constexpr int kChannels = kChannelsOf<ValueOf<Op>>;

 public:
  LF_FN ThreadFusionAdapter(const Op& op, Position start)
      : ScalarAdapter<Op>(op, start), runs_(with_channels([&](auto... channel) {
          return std::array{ForwardedRun<Op>(op, start, channel)...};
        })) {}

  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int x, int count) const {
    return with_channels(
        [&](auto... channel) { return (runs_[channel].template is_wide<Simd>(x, count) && ...); });
  }

  template <class Slot>
  [[nodiscard]] LF_FN auto load(const Slot& slot) const {
    if (!is_covered(slot)) return this->load_rarely(slot);
    return with_channels([&](auto... channel) {
      return Slot::Simd::map(JoinChannels{}, runs_[channel].inner()->load(slot)...);
    });
  }

  template <class Slot>
  LF_FN void store(const Slot& slot, const auto& pack) const {
    if (!is_covered(slot)) return this->store_rarely(slot, pack);
    with_channels([&](auto... channel) {
      (runs_[channel].inner()->store(slot, Slot::Simd::map(PickChannel{channel}, pack)), ...);
    });
  }

  [[nodiscard]] LF_FN auto sample(auto x, int columns) const {
    return with_channels([&](auto... channel) {
      if (((runs_[channel].inner() && runs_[channel].promises(columns)) && ...))
        return Pixel{runs_[channel].inner()->sample(x, columns)...};
      return ScalarAdapter<Op>::sample(x, columns);
    });
  }

 private:
  static LF_FN auto with_channels(const auto& body) { return with_indices<kChannels>(body); }

  template <class Slot>
  [[nodiscard]] LF_FN bool is_covered(const Slot& slot) const {
    return Slot::kWhole || with_channels([&](auto... channel) {
             return ((runs_[channel].inner() && runs_[channel].covers(slot.x, slot.count)) && ...);
           });
  }

  std::array<ForwardedRun<Op>, kChannels> runs_;
};

/// A Read or Write as its adapter. Any other step passes through.
template <TF kFusion, class Step>
LF_FN decltype(auto) adapted(const Step& step, Position start) {
  if constexpr (Accesses<Step>) {
    return ThreadFusionAdapter<Step, kFusion>(step, start);
  } else {
    return step;
  }
}

template <class Op, TF kFusion>
class ThreadFusionAdapter<Op, kFusion, Route::kChained> : public ScalarAdapter<Op> {
  static constexpr size_t kSteps = std::tuple_size_v<decltype(Op::steps)>;

  static LF_FN auto adapt(const decltype(Op::steps)& steps, Position start) {
    return with_indices<kSteps>([&](auto... index) {
      return std::make_tuple(adapted<kFusion>(std::get<index.value>(steps), start)...);
    });
  }

 public:
  LF_FN ThreadFusionAdapter(const Op& op, Position start)
      : ScalarAdapter<Op>(op, start), steps_(adapt(op.steps, start)) {}

  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int x, int count) const {
    if constexpr (MemoryTraits<Op>::kReads) {
      return node().template is_wide<Simd>(x, count);
    } else {
      return std::get<kSteps - 1>(steps_).template is_wide<Simd>(x, count);
    }
  }

  [[nodiscard]] LF_FN auto load(const auto& slot) const { return node().at(slot); }

  template <class Pack>
  LF_FN void store(const auto& slot, const Pack& pack) const {
    const auto& write = std::get<kSteps - 1>(steps_);
    const auto result =
        fold_steps<kSteps - 1>(steps_, NoReads{}, ComputeLater{}, Given<ValueOf<Op>, Pack>{{}, pack});
    write.store(slot, applied(Cast<typename std::remove_cvref_t<decltype(write)>::Value>{}, result).at(slot));
  }

  [[nodiscard]] LF_FN auto sample(auto x, int columns) const {
    return widened(
        fold_steps<kSteps>(steps_, [&](const auto& read) { return read.sample(x, columns); }, ComputeNow{}));
  }

 private:
  [[nodiscard]] LF_FN auto node() const {
    return fold_steps<kSteps>(
        steps_, []<class Read>(const Read& read) { return Loaded<Read>{read}; }, ComputeLater{});
  }

  decltype(adapt(std::declval<const Op&>().steps, Position{})) steps_;
};

/// Gives the row's function a whole pack of columns at a time.
template <class Op, TF kFusion>
class ThreadFusionAdapter<Op, kFusion, Route::kSampled> : public AdapterTypes<Op> {
  using Row = decltype(std::declval<const Op&>().template row<kFusion>(Position{}));

  struct Columns {
    const Row* row;
    int32_t first;
    int32_t last;

    [[nodiscard]] LF_FN auto exec(auto lane) const {
      return (*row)(lanefuse::select(first + lane < last, first + lane, last));
    }
  };

 public:
  LF_FN ThreadFusionAdapter(const Op& op, Position start)
      : row_(op.template row<kFusion>(start)),
        start_(static_cast<int32_t>(start.x)),
        last_(static_cast<int32_t>(op.extent().width - 1)) {}

  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int /*x*/, int /*count*/) const {
    return true;
  }

  /// Columns past the end repeat the last, which costs less than a branch.
  template <class Slot>
  [[nodiscard]] LF_FN auto load(const Slot& slot) const {
    using Simd = typename Slot::Simd;
    return Simd::map(Columns{&row_, start_ + slot.x, last_},
                     Simd::template generate<int32_t>([](int lane) { return lane; }));
  }

  [[nodiscard]] LF_FN ValueOf<Op> get(int64_t x) const { return row_(start_ + static_cast<int32_t>(x)); }
  [[nodiscard]] LF_FN auto sample(auto x, int /*columns*/) const { return widened(row_(start_ + x)); }

 private:
  Row row_;
  int32_t start_;
  int32_t last_;
};

}  // namespace lanefuse::detail
