#pragma once

#include <optional>

#include <lanefuse/core/execution_model/operations/hooks.h>
#include <lanefuse/core/execution_model/operations/slot.h>
#include <lanefuse/core/execution_model/row/row_value.h>
#include <lanefuse/core/math/channels.h>
#include <lanefuse/core/math/functions.h>

namespace lanefuse::detail {

/// Turns a scalar Read or Write into accesses of whole packs, along one row from a starting position.
/// This is the only code that deals with remainders, strides and misalignment. Each Route has:
///   is_wide<Simd>(x, count)         whether whole packs may be used for these elements
///   load(slot), store(slot, pack)   one pack
///   get(x), put(x, value)           one element
///   can_sample(columns)             whether sample() may be used on the first `columns`
///   sample(x, columns)              widened elements at a column or a vector of them; or zeros, given a Hint
///   prefetch(x)                     starts fetching what a sampled column is made from
/// One that is quicker over a whole window has expand<Simd>(to, length), which may write a pack too far.
/// Beside a WideSimd, a backend supplies prefetch_sample for its kind of Hint, and lanewise_gather if it has
/// vectors. Its Simd may have zeros(), for absent operands to load.
template <class Op, TF kFusion,
          Route kRoute =
              kFusion == TF::ENABLED && ThreadFusionCapable<Op> ? named_route<Op>() : Route::kScalar>
class ThreadFusionAdapter;

/// It has masked accesses, for a row's last pack. A load repeats the last element, as load_each does.
template <class Simd, class T>
concept MovesPartialPacks =
    requires(T* address) { Simd::store_first(address, 1, Simd::load_first(address, 1)); };

template <class Op>
struct AdapterTypes {
  using Value = ValueOf<Op>;
  static constexpr bool kIsBound = true;
  static constexpr bool kReads = MemoryTraits<Op>::kReads;

  LF_FN void prefetch(int /*x*/) const {}
};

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
  [[nodiscard]] LF_FN ValueOf<Op> get(int64_t x) const { return blamed_exec(*op_, position(x)); }
  LF_FN void put(int64_t x, const ValueOf<Op>& value) const { blamed_exec(*op_, position(x), value); }
  [[nodiscard]] static LF_FN bool can_sample(int /*columns*/) { return true; }
  [[nodiscard]] LF_FN auto sample(auto x, int /*columns*/) const { return sample_each(*this, x); }

 protected:
  [[nodiscard]] LF_FN ThreadFusionAdapter<Op, TF::DISABLED> scalar() const { return {*op_, start_}; }
  [[nodiscard]] LF_FN const Op& op() const { return *op_; }
  [[nodiscard]] LF_FN Position position(int64_t x) const { return {start_.x + x, start_.y, start_.z}; }

 private:
  const Op* op_;
  Position start_;
};

template <class Op>
using ScalarAdapter = ThreadFusionAdapter<Op, TF::DISABLED>;

template <class Op, TF kFusion>
class ThreadFusionAdapter<Op, kFusion, Route::kDirect> : public AdapterTypes<Op>, RowBounds {
  static constexpr int kNeighbours = kChannelsOf<ValueOf<Op>>;  // The stride of elements without gaps.
  static constexpr int64_t kMaxSampledStride = INT32_MAX / kMaxSampledSize / sizeof(ChannelOf<ValueOf<Op>>);

 public:
  LF_FN ThreadFusionAdapter(const Op& op, Position start) {
    if constexpr (kIsPitched<Op>) {
      first_ = op.address(start);
    } else {
      const auto& view = op.contiguous_data();
      first_ = advanced(view.data(), layout_of(view).offset(start));
      stride_ = layout_of(view).pitches().x;
      watch_row(op, start);
    }
  }

  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int x, int /*count*/) const {
    return kIsPitched<Op> || (stride_ == kNeighbours && Simd::is_aligned(first_ + x));
  }

  template <class Slot>
  [[nodiscard]] LF_FN auto load(const Slot& slot) const {
    check_columns(slot.x, slot.count);
    constexpr bool kWouldOverread = !Slot::kWhole && requires { Slot::Simd::kOverreads; };
    if (!kWouldOverread && takes_whole(slot)) return Slot::Simd::load(first_ + slot.x, slot.count > 0);
    if constexpr (MovesPartialPacks<typename Slot::Simd, ValueOf<Op>>) {
      if (stride_ == kNeighbours && slot.count > 0)
        return Slot::Simd::load_first(first_ + slot.x, slot.count);
    }
    if (stride_ == 0) return Slot::Simd::broadcast(*first_);
    return load_each(*this, slot);
  }

  template <class Slot>
  LF_FN void store(const Slot& slot, const auto& pack) const {
    if (slot.count <= 0) return;
    check_columns(slot.x, slot.count);
    if constexpr (MovesPartialPacks<typename Slot::Simd, ValueOf<Op>>) {
      if (!takes_whole(slot) && stride_ == kNeighbours)
        return Slot::Simd::store_first(first_ + slot.x, slot.count, pack);
    }
    takes_whole(slot) ? slot.simd.store(first_ + slot.x, pack) : store_each(*this, slot, pack);
  }

  [[nodiscard]] LF_FN const ValueOf<Op>* first() const { return first_; }
  [[nodiscard]] LF_FN ValueOf<Op> get(int64_t x) const { return element(x); }
  LF_FN void put(int64_t x, const ValueOf<Op>& value) const { element(x) = value; }

  /// Gathers take 32-bit offsets, and load four bytes at a time.
  [[nodiscard]] LF_FN bool can_sample(int columns) const {
    return stride_ >= kNeighbours && stride_ <= kMaxSampledStride && columns * sizeof(ValueOf<Op>) >= 4;
  }

  template <class X>
  [[nodiscard]] LF_FN auto sample(X x, [[maybe_unused]] int columns) const {
    const auto stride = static_cast<int32_t>(stride_);
    if constexpr (AnyHint<X>) {
      prefetch_sample(first_, stride, x);
      return sample_each(*this, x);
    } else if constexpr (!kChecked && !Vector<X>) {
      return widened(*advanced(first_, static_cast<uint32_t>(x * stride)));
    } else if constexpr (!kChecked && requires { lanewise_gather(first_, stride, columns, x); }) {
      return lanewise_gather(first_, stride, columns, x);
    } else {
      return sample_each(*this, x);
    }
  }

 private:
  [[nodiscard]] LF_FN Pointee<Op>& element(int64_t x) const {
    check_columns(x);
    return *advanced(first_, x * stride_);
  }

  template <class Slot>
  [[nodiscard]] LF_FN bool takes_whole(const Slot& slot) const {
    using Simd = typename Slot::Simd;
    return Slot::kWhole || (slot.count == Simd::kWidth && is_wide<Simd>(slot.x, Simd::kWidth));
  }

  Pointee<Op>* first_;
  int64_t stride_ = kNeighbours;
};

/// A wrapper that keeps columns together is out of the way once the row has been found.
template <class Op, TF kFusion>
class ThreadFusionAdapter<Op, kFusion, Route::kMoved> : public ThreadFusionAdapter<Wrapped<Op>, kFusion> {
 public:
  LF_FN ThreadFusionAdapter(const Op& op, Position start, const Blame<Op>& /*blame*/ = {})
      : ThreadFusionAdapter(op.forwarded_access(start)) {}

 private:
  LF_FN explicit ThreadFusionAdapter(const ForwardedAccess<Wrapped<Op>>& access)
      : ThreadFusionAdapter<Wrapped<Op>, kFusion>(*access.op, access.position) {}
};

// NOLINTBEGIN(bugprone-unchecked-optional-access): is_wide() and can_sample() vouch for inner_.
/// Follows any other wrapper for as long as neighbouring columns stay neighbours. Where the window is not one
/// such run, each pack is tried as a run of its own.
template <class Op, TF kFusion>
class ThreadFusionAdapter<Op, kFusion, Route::kForwarded> : public ScalarAdapter<Op> {
  using Inner = ThreadFusionAdapter<Wrapped<Op>, kFusion>;

 public:
  LF_FN ThreadFusionAdapter(const Op& op, Position start, const Blame<Op>& /*blame*/ = {})
      : ScalarAdapter<Op>(op, start),
        first_(op.forwarded_access(start)),
        inner_(first_.op != nullptr ? std::optional(Inner(*first_.op, first_.position)) : std::nullopt) {}

  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int x, int count) const {
    return inner_ && (count == 0 || follows(x, count)) && inner_->template is_wide<Simd>(x, count);
  }

  template <class Slot>
  [[nodiscard]] LF_FN auto load(const Slot& slot) const {
    if constexpr (Slot::kWhole) {
      return inner_->load(slot);
    } else {
      if (slot.count <= 0) return Slot::Simd::broadcast(ValueOf<Op>{});
      const ThreadFusionAdapter run(this->op(), this->position(slot.x));
      if (run.inner_ && run.follows(0, slot.count))
        return run.inner_->load(Slot{slot.simd, slot.index, 0, slot.count});
      return out_of_line([scalar = this->scalar(), slot, alike = run.promises(slot.count)] {
        return alike ? Slot::Simd::broadcast(scalar.get(slot.x)) : load_each(scalar, slot);
      });
    }
  }

  template <class Slot>
  LF_FN void store(const Slot& slot, const auto& pack) const {
    if constexpr (Slot::kWhole) {
      inner_->store(slot, pack);
    } else if (slot.count > 0) {
      const ThreadFusionAdapter run(this->op(), this->position(slot.x));
      if (run.inner_ && run.follows(0, slot.count))
        return run.inner_->store(Slot{slot.simd, slot.index, 0, slot.count}, pack);
      if (!run.promises(slot.count))
        out_of_line([scalar = this->scalar(), slot, pack] { store_each(scalar, slot, pack); });
    }
  }

  [[nodiscard]] LF_FN bool can_sample(int columns) const {
    return inner_ && promises(columns) && inner_->can_sample(columns);
  }
  [[nodiscard]] LF_FN auto sample(auto x, int columns) const { return inner_->sample(x, columns); }
  LF_FN void prefetch(int x) const {
    if (inner_) inner_->prefetch(x);
  }

 private:
  [[nodiscard]] LF_FN bool promises(int64_t columns) const { return columns <= first_.columns; }

  [[nodiscard]] LF_FN bool follows(int x, int count) const {
    if (first_.columns != 0) return promises(x + count);
    // A wrapper may mirror or skip columns. For one that leaves x alone, this loop folds away.
    for (int i = x; i < x + count; ++i) {
      const auto [other, at, columns] = this->op().forwarded_access(this->position(i));
      const Position& first = first_.position;
      if (other != first_.op || at.x != first.x + i || at.y != first.y || at.z != first.z) return false;
    }
    return true;
  }

  ForwardedAccess<Wrapped<Op>> first_;
  std::optional<Inner> inner_;
};
// NOLINTEND(bugprone-unchecked-optional-access)

template <class Op, TF kFusion>
class ThreadFusionAdapter<Op, kFusion, Route::kPlanar> : public ScalarAdapter<Op> {
  using Plane = ThreadFusionAdapter<Wrapped<Op>, kFusion>;
  static constexpr int kChannels = kChannelsOf<ValueOf<Op>>;

 public:
  LF_FN ThreadFusionAdapter(const Op& op, Position start, const Blame<Op>& /*blame*/ = {})
      : ScalarAdapter<Op>(op, start), planes_(with_indices<kChannels>([&](auto... c) {
          const auto accesses = op.forwarded_access(start);
          return std::array<Plane, kChannels>{Plane(*accesses[c].op, accesses[c].position)...};
        })) {}

  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int x, int count) const {
    return with_indices<kChannels>(
        [&](auto... c) { return (planes_[c].template is_wide<Simd>(x, count) && ...); });
  }

  template <class Slot>
  [[nodiscard]] LF_FN auto load(const Slot& slot) const {
    return with_indices<kChannels>(
        [&](auto... c) { return Slot::Simd::map(JoinChannels{}, planes_[c].load(slot)...); });
  }

  template <class Slot>
  LF_FN void store(const Slot& slot, const auto& pack) const {
    with_indices<kChannels>(
        [&](auto... c) { (planes_[c].store(slot, Slot::Simd::map(PickChannel{c}, pack)), ...); });
  }

  [[nodiscard]] LF_FN bool can_sample(int columns) const {
    return with_indices<kChannels>([&](auto... c) { return (planes_[c].can_sample(columns) && ...); });
  }
  [[nodiscard]] LF_FN auto sample(auto x, int columns) const {
    return generate_pixel<kChannels>([&](int c) { return planes_[c].sample(x, columns); });
  }

 private:
  std::array<Plane, kChannels> planes_;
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
    return with_indices<kSteps>(
        [&](auto... index) { return std::tuple(adapted<kFusion>(std::get<index.value>(steps), start)...); });
  }

 public:
  LF_FN ThreadFusionAdapter(const Op& op, Position start)
      : ScalarAdapter<Op>(op, start), steps_(adapt(op.steps, start)) {}

  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int x, int count) const {
    if constexpr (MemoryTraits<Op>::kReads) {
      return expr().template is_wide<Simd>(x, count);
    } else {
      return std::get<kSteps - 1>(steps_).template is_wide<Simd>(x, count);
    }
  }

  [[nodiscard]] LF_FN auto load(const auto& slot) const { return expr().at(slot); }

  template <class Pack>
  LF_FN void store(const auto& slot, const Pack& pack) const {
    if constexpr (Op::check()) {
      const auto result =
          fold_steps<kSteps - 1>(steps_, NoReads{}, ComputeLater{}, Given<ValueOf<Op>, Pack>{{}, pack});
      std::get<kSteps - 1>(steps_).store(slot, applied(Cast<typename Op::Stored>{}, result).at(slot));
    }
  }

  [[nodiscard]] LF_FN bool can_sample(int columns) const {
    bool all_can = true;
    for_each_read([&](const auto& read) { all_can = all_can && read.can_sample(columns); });
    return all_can;
  }

  template <class X>
  [[nodiscard]] LF_FN auto sample(X x, int columns) const {
    const auto read = [&](const auto& step) { return step.sample(x, columns); };
    if constexpr (AnyHint<X>) {  // The Operations must not see the zeros.
      for_each_read(read);
      return sample_each(*this, x);
    } else {
      return widened(fold_steps<kSteps>(steps_, read, ComputeNow{}));
    }
  }

  LF_FN void prefetch(int x) const {
    for_each_read([&](const auto& read) { read.prefetch(x); });
  }

 private:
  LF_FN void for_each_read(const auto& visit) const {
    const auto visit_if_read = [&]<class Step>(const Step& step) {
      if constexpr (AddsValue<Step>) (void)visit(step);
    };
    with_indices<kSteps>([&](auto... index) { (visit_if_read(std::get<index.value>(steps_)), ...); });
  }

  [[nodiscard]] LF_FN auto expr() const {
    return fold_steps<kSteps>(
        steps_, []<class Read>(const Read& read) { return Loaded<const Read&>{{}, read}; }, ComputeLater{});
  }

  decltype(adapt(std::declval<const Op&>().steps, Position{})) steps_;
};

/// Gives the row's function a whole pack of columns at a time.
template <class Op, TF kFusion>
class ThreadFusionAdapter<Op, kFusion, Route::kSampled> : public ScalarAdapter<Op> {
  template <bool kHints>
  using Row = decltype(std::declval<const Op&>().template row<kFusion, kHints>(Position{}));

  struct Columns {
    const ThreadFusionAdapter* adapter;
    int x;

    template <class X>
    [[nodiscard]] LF_FN auto exec(X lane) const {
      const X column = adapter->column(x + lane);
      if constexpr (Vector<X>) {  // A CPU's own prefetcher finds short rows too late.
        if (adapter->next_hints_.can_sample) (void)adapter->next_hints_.at(column);
      }
      return adapter->row_.at(column);
    }
  };

 public:
  LF_FN ThreadFusionAdapter(const Op& op, Position start)
      : ScalarAdapter<Op>(op, start),
        row_(op.template row<kFusion, false>(start)),
        hints_(op.template row<kFusion, true>(start)),
        next_hints_(
            op.template row<kFusion, true>({0, lanefuse::min(start.y + 1, op.extent().height - 1), start.z})),
        start_(static_cast<int32_t>(start.x)),
        last_(static_cast<int32_t>(op.extent().width - 1)) {}

  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int /*x*/, int /*count*/) const {
    return row_.can_sample;
  }

  template <class Slot>
  [[nodiscard]] LF_FN auto load(const Slot& slot) const {
    using Simd = typename Slot::Simd;
    if (!Slot::kWhole && !row_.can_sample)
      return out_of_line([scalar = this->scalar(), slot] { return load_each(scalar, slot); });
    return Simd::map(Columns{this, slot.x}, Simd::template generate<int32_t>([](int lane) { return lane; }));
  }

  [[nodiscard]] LF_FN bool can_sample(int /*columns*/) const { return row_.can_sample; }

  template <class X>
  [[nodiscard]] LF_FN auto sample(X x, int /*columns*/) const {
    if constexpr (AnyHint<X>) {
      return sample_each(*this, x);
    } else {
      return widened(row_.at(start_ + x));
    }
  }

  LF_FN void prefetch(auto x) const {
    if (row_.can_sample) (void)hints_.at(column(x));
  }

 private:
  /// Columns past the end repeat the last, which costs less than a branch.
  [[nodiscard]] LF_FN auto column(auto x) const { return lanefuse::min(start_ + x, last_); }

  Row<false> row_;
  Row<true> hints_;
  Row<true> next_hints_;
  int32_t start_;
  int32_t last_;
};

}  // namespace lanefuse::detail
