#pragma once

#include <lanefuse/core/execution_model/operation.h>

namespace lanefuse {

/// Thread fusion gives a thread several neighbouring elements and moves them in one wide access. Without it
/// each element goes through the Operation's scalar exec(). The results are the same bits.
enum class TF : bool { DISABLED, ENABLED };

namespace detail {

template <class Op>
using Wrapped = std::remove_cvref_t<decltype(*std::declval<const Op&>().forwarded_access(Position{}).op)>;

template <class Op>
using ElementOf =
    typename std::remove_cvref_t<decltype(std::declval<const Op&>().contiguous_data())>::Element;

/// A plain access into a view. One whose exec() changes the type is not plain, whatever hook it has.
template <class Op>
concept Direct =
    Accesses<Op> && HasContiguousData<Op> && std::same_as<std::remove_const_t<ElementOf<Op>>, ValueOf<Op>>;

template <class Op>
consteval bool reaches_a_view() {
  if constexpr (Accesses<Op> && HasForwardedAccess<Op>) {
    return std::same_as<ValueOf<Op>, ValueOf<Wrapped<Op>>> && reaches_a_view<Wrapped<Op>>();
  } else {
    return Direct<Op>;
  }
}

}  // namespace detail

/// Has `contiguous_data`, or `forwarded_access` to an Operation that is capable in turn.
template <class Op>
concept ThreadFusionCapable = detail::reaches_a_view<Op>();

namespace detail {

/// A Direct Operation boiled down to what a kernel needs, once the host has proved that its packs are all
/// whole and aligned. The kernel then holds no code for any other case.
template <class T>
struct Pitched {
  T* data;
  int32_t row_pitch;
  int32_t plane_pitch;
  Extent size;

  [[nodiscard]] LF_FN Extent extent() const { return size; }
  [[nodiscard]] LF_FN T* address(Position at) const {
    return data + at.x + at.y * row_pitch + at.z * plane_pitch;
  }
};

template <class T>
struct MemoryTraits<Pitched<T>> {
  static constexpr bool kReads = std::is_const_v<T>;
  static constexpr bool kWrites = !kReads;
  using Value = std::remove_const_t<T>;
};

template <class Op>
inline constexpr bool kIsPitched = false;
template <class T>
inline constexpr bool kIsPitched<Pitched<T>> = true;

template <class Op>
using Pointee = std::conditional_t<MemoryTraits<Op>::kReads, const ValueOf<Op>, ValueOf<Op>>;

template <Direct Op>
bool has_small_pitches(const Op& op) {
  const auto& view = op.contiguous_data();
  const Pitches pitches = view.layout().pitches();
  return view.layout().has_plane_pitch() && pitches.x == 1 && std::in_range<int32_t>(pitches.y) &&
         std::in_range<int32_t>(pitches.z);
}

template <class Simd, Direct Op>
bool is_wide_throughout(const Op& op) {
  const auto& view = op.contiguous_data();
  const Pitches pitches = view.layout().pitches();
  return Simd::is_aligned(view.data()) && Simd::is_aligned(view.data() + pitches.y) &&
         Simd::is_aligned(view.data() + pitches.z);
}

template <Direct Op>
Pitched<Pointee<Op>> pitched(const Op& op) {
  const auto& view = op.contiguous_data();
  const Pitches pitches = view.layout().pitches();
  return {view.data(), static_cast<int32_t>(pitches.y), static_cast<int32_t>(pitches.z), view.extent()};
}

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
/// This is the only code that deals with remainders, strides and misalignment. A backend supplies Simd:
/// kWidth, is_aligned, load, store, generate and for_each_lane.
/// With kOptional the row may be absent: it then reads as zeros and drops what is written.
template <class Op, TF kFusion, bool kOptional = false>
class ThreadFusionAdapter {
  static constexpr bool kFused = kFusion == TF::ENABLED && (kIsPitched<Op> || ThreadFusionCapable<Op>);
  static constexpr bool kForwarded = kFused && HasForwardedAccess<Op>;

 public:
  using Value = ValueOf<Op>;
  static constexpr bool kReads = MemoryTraits<Op>::kReads;

  LF_FN ThreadFusionAdapter(const Op& op, Position start, bool present = true)
      : op_(&op), start_(start), present_(present) {
    if constexpr (kFused) {
      if (kIsPitched<Op> || is_present()) run_ = locate(op, start);  // Arithmetic is cheaper than a branch.
    }
  }

  /// Whether whole packs may be used for `count` elements from `x`. An Operation without hooks has nothing
  /// against it: it goes element by element, and leaves the rest of its pipeline wide.
  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int x, int count) const {
    if constexpr (!kFused || kIsPitched<Op>) {
      return true;
    } else {
      if (!is_present()) return true;
      if constexpr (kForwarded) {
        // A wrapper may mirror or skip columns. For one that leaves x alone, this loop folds away.
        if (run_.first == nullptr) return false;
        for (int i = x; i < x + count; ++i) {
          if (locate(*op_, position(i)).first != run_.first + i * run_.stride) return false;
        }
      }
      return run_.stride == 1 && Simd::is_aligned(run_.first + x);
    }
  }

  template <class Slot>
  [[nodiscard]] LF_FN auto load(const Slot& slot) const {
    using Simd = typename Slot::Simd;
    const bool exists = slot.count > 0 && is_present();
    if constexpr (kFused) {
      if (takes_whole(slot)) return Simd::load(run_.first + slot.x, exists);
    }
    // Lanes past the end repeat the last element, so that a pack holds only values that are in the data.
    return Simd::template generate<Value>([&](int lane) {
      return exists ? get(slot.x + (lane < slot.count ? lane : slot.count - 1)) : Value{};
    });
  }

  template <class Slot, class Pack>
  LF_FN void store(const Slot& slot, const Pack& pack) const {
    using Simd = typename Slot::Simd;
    if (slot.count <= 0 || !is_present()) return;
    if constexpr (kFused) {
      if (takes_whole(slot)) return slot.simd.store(run_.first + slot.x, pack);
    }
    Simd::for_each_lane(pack, [&](int lane, const Value& value) {
      if (lane < slot.count) put(slot.x + lane, value);
    });
  }

  [[nodiscard]] LF_FN Value get(int64_t x) const {
    if constexpr (kFused && !kForwarded) {
      return run_.first[x * run_.stride];
    } else {
      return op_->exec(position(x));
    }
  }

  LF_FN void put(int64_t x, const Value& value) const {
    if constexpr (kFused && !kForwarded) {
      run_.first[x * run_.stride] = value;
    } else {
      op_->exec(position(x), value);
    }
  }

 private:
  struct Run {
    Pointee<Op>* first = nullptr;
    int64_t stride = 0;
  };

  template <class Inner>
  static LF_FN Run locate(const Inner& op, Position at) {
    if constexpr (kIsPitched<Inner>) {
      return {op.address(at), 1};
    } else if constexpr (HasForwardedAccess<Inner>) {
      const auto forwarded = op.forwarded_access(at);
      return forwarded.op == nullptr ? Run{} : locate(*forwarded.op, forwarded.position);
    } else {
      const auto& view = op.contiguous_data();
      return {&view[at], view.layout().pitches().x};
    }
  }

  template <class Slot>
  [[nodiscard]] LF_FN bool takes_whole(const Slot& slot) const {
    using Simd = typename Slot::Simd;
    return Slot::kWhole || (slot.count == Simd::kWidth && is_wide<Simd>(slot.x, Simd::kWidth));
  }

  [[nodiscard]] LF_FN bool is_present() const { return !kOptional || present_; }
  [[nodiscard]] LF_FN Position position(int64_t x) const { return {start_.x + x, start_.y, start_.z}; }

  const Op* op_;
  Position start_;
  Run run_;
  bool present_;
};

}  // namespace detail
}  // namespace lanefuse
