#pragma once

#include <cstring>

#include <lanefuse/core/execution_model/thread_fusion.h>

// The adapter's routes for packs that do not lie in memory as they are: repeated, unpacked, shifted or
// gathered.

namespace lanefuse::detail {

/// Gathers from anywhere in a plane. A view's plane is sampled as one long row of channels.
template <class Op, TF kFusion>
class AreaAdapter {
  using T = ValueOf<Op>;
  static constexpr bool kGathers = kFusion == TF::ENABLED && Direct<Op> && !kChecked;

  struct ElementAt {
    static constexpr bool kLaneByLane = true;
    const Op* op;
    int64_t z;

    [[nodiscard]] LF_FN T exec(int32_t x, int32_t y) const { return blamed_exec(*op, Position{x, y, z}); }
  };

 public:
  LF_FN AreaAdapter(const Op& op, int64_t z) : element_{&op, z} {
    if constexpr (kGathers) {
      const auto& view = op.contiguous_data();
      first_ = advanced(view.data(), layout_of(view).offset({0, 0, z}));
      pitches_ = layout_of(view).pitches();
      last_ = layout_of(view).offset({view.extent().width - 1, view.extent().height - 1});
    }
  }

  [[nodiscard]] LF_FN bool can_sample() const {
    constexpr auto kUnit = static_cast<int64_t>(sizeof(ChannelOf<T>));
    return !kGathers || (pitches_.x >= 0 && pitches_.y >= 0 && last_ >= 4 && last_ < INT32_MAX / kUnit - 16);
  }

  template <class X>
  [[nodiscard]] LF_FN auto sample(X x, X y) const {
    const auto offset = [&] {
      return x * static_cast<int32_t>(pitches_.x) + y * static_cast<int32_t>(pitches_.y);
    };
    if constexpr (kGathers && !Vector<X>) {
      return widened(*advanced(first_, static_cast<uint32_t>(offset())));
    } else if constexpr (kGathers && requires { lanewise_gather(first_, 1, 1, x); }) {
      return lanewise_gather(first_, 1, static_cast<int>(last_ + 1), offset());
    } else {
      return widened(lanefuse::apply(element_, x, y));
    }
  }

 private:
  ElementAt element_;
  const T* first_ = nullptr;
  Pitches pitches_;
  int64_t last_ = 0;
};

/// Whether a backend can move so many T at once.
template <class Simd, class T>
inline constexpr bool kFillsChunks =
    Vector<typename Simd::template Pack<float>> || Simd::kWidth * sizeof(T) % 16 == 0;

/// Stands for a Simd where only an adapter's strides are in question.
struct AtAnyAddress {
  static LF_FN bool is_aligned(const void* /*address*/) { return true; }
};

/// The pack at any column of a row of `size` elements. Those outside it are zero.
template <class Simd, class Adapter>
LF_FN auto load_anywhere(const Adapter& adapter, int64_t x, int64_t size) {
  using T = typename Adapter::Value;
  if constexpr (!kChecked && kFillsChunks<Simd, T> && requires { Simd::load_misaligned(adapter.first()); }) {
    constexpr int kMargin = 1 + 15 / sizeof(T);
    if (x >= kMargin && x <= size - Simd::kWidth - kMargin && adapter.template is_wide<AtAnyAddress>(0, 0))
      return Simd::load_misaligned(adapter.first() + x);
  }
  return out_of_line([adapter, x, size] {
    return Simd::template generate<T>(
        [&](int lane) { return x + lane >= 0 && x + lane < size ? adapter.get(x + lane) : T{}; });
  });
}

/// Some of a row's elements, from any column.
template <class Simd, class Adapter>
LF_FN void copy_elements(const Adapter& adapter, int64_t x, typename Adapter::Value* to, int count) {
  int done = 0;
  if constexpr (!kChecked && requires { adapter.first(); }) {
    const auto* const from = adapter.first() + x;
    for (; adapter.template is_wide<AtAnyAddress>(0, 0) && done + Simd::kWidth <= count; done += Simd::kWidth)
      Simd{}.store(to + done, Simd::load_misaligned(from + done));
  }
  for (; done < count; ++done) to[done] = adapter.get(x + done);
}

/// A pack is one of the source's, or is made of one of its elements, or of half a pack's.
template <class Op, TF kFusion>
class ThreadFusionAdapter<Op, kFusion, Route::kRepeated> : public ScalarAdapter<Op> {
  using T = ValueOf<Op>;

 public:
  LF_FN ThreadFusionAdapter(const Op& op, Position start)
      : ScalarAdapter<Op>(op, start), source_(op.source(), {0, start.y, start.z}) {}

  template <class Slot>
  [[nodiscard]] LF_FN auto load(const Slot& slot) const {
    using Simd = typename Slot::Simd;
    constexpr int kWidth = Simd::kWidth;
    const int times = this->op().times();
    if constexpr (RepeatsAView<Op> && kFillsChunks<Simd, T> && !kChecked) {
      const int mask = this->op().cycle_mask();
      if (mask >= kWidth - 1 && (this->position(slot.x).x & (kWidth - 1)) == 0)
        return Simd::load(source_.first() + (this->position(slot.x).x & mask), true);
    }
    const auto located = this->op().locate(this->position(slot.x).x);
    const int first = located.column;
    const int repeats_left = located.repeats_left;
    const int columns_left = located.columns_left;
    if (repeats_left >= kWidth) return Simd::broadcast(source_.get(first));
    if constexpr (RepeatsAView<Op>) {
      if (times == 2 && repeats_left == 2 && 2 * columns_left >= kWidth)
        return Simd::template generate<T>([&](int lane) { return source_.get(first + lane / 2); });
      std::array<T, kWidth> values;
      int column = first;
      int left = repeats_left;
      for (T& value : values) {
        value = source_.get(column);
        if (--left > 0) continue;
        left = times;
        if (++column == first + columns_left) column = 0;
      }
      return Simd::template generate<T>([&](int lane) { return values[lane]; });
    } else {
      return out_of_line([scalar = this->scalar(), slot] { return load_each(scalar, slot); });
    }
  }

  template <class Simd>
  LF_FN void expand(T* to, int length) const {
    const int times = this->op().times();
    const auto period = static_cast<int>(extent_of(this->op().source()).width);
    auto [column, repeats_left, columns_left] = this->op().locate(this->position(0).x);
    for (int x = 0; x < length; column = 0) {
      if (times <= 2 && repeats_left == times) {
        const int count = std::min(period - column, (length - x + times - 1) >> (times - 1));
        if (times == 1) copy_elements<Simd>(source_, column, to + x, count);
        for (int i = 0; times == 2 && i < count; ++i)
          to[x + 2 * i] = to[x + 2 * i + 1] = source_.get(column + i);
        x += count * times;
        continue;
      }
      for (; column < period && x < length; ++column, repeats_left = times) {
        const auto pack = Simd::broadcast(source_.get(column));
        const int end = x + std::min(repeats_left, length - x);
        for (; x < end; x += Simd::kWidth) Simd{}.store(to + x, pack);
        x = end;
      }
    }
  }

 private:
  ThreadFusionAdapter<typename Op::RepeatedSource, kFusion> source_;
};

/// A pack's codes are loaded as one or two words, of which each lane takes its own bits.
template <class Op, TF kFusion>
class ThreadFusionAdapter<Op, kFusion, Route::kUnpacked> : public ScalarAdapter<Op> {
  static constexpr int kBits = Op::kCodeBits;

  struct TakeCode {
    template <class W, class V>
    [[nodiscard]] LF_FN V exec(W word, V lane) const {
      return lanefuse::bit_cast<int32_t>(word >> ((lane * kBits) & 31)) & ((1 << kBits) - 1);
    }
  };

 public:
  LF_FN ThreadFusionAdapter(const Op& op, Position start)
      : ScalarAdapter<Op>(op, start), row_(op.row(start)), start_(start.x) {}

  template <class Slot>
  [[nodiscard]] LF_FN auto load(const Slot& slot) const {
    using Simd = typename Slot::Simd;
    if (slot.count <= 0) return Simd::broadcast(0);
    if constexpr (Simd::kWidth * kBits >= 8 && !kChecked) {
      const auto bit = static_cast<uint64_t>(start_ + slot.x) * kBits;
      const uint8_t* const first = row_ + bit / 8;
      if (slot.count == Simd::kWidth && bit % 8 == 0 &&
          reinterpret_cast<uintptr_t>(first) % sizeof(Word<Simd>) == 0)
        return codes_at<Simd>(__builtin_assume_aligned(first, sizeof(Word<Simd>)));
    }
    return out_of_line([scalar = this->scalar(), slot] { return load_each(scalar, slot); });
  }

  template <class Simd>
  LF_FN void expand(int32_t* to, int length) const {
    int x = 0;
    if constexpr (Simd::kWidth * kBits >= 8 && !kChecked) {
      const uint8_t* bytes = row_ + start_ * kBits / 8;
      const int whole = start_ * kBits % 8 == 0 ? length / Simd::kWidth * Simd::kWidth : 0;
      for (; x < whole; x += Simd::kWidth, bytes += Simd::kWidth * kBits / 8)
        Simd{}.store(to + x, codes_at<Simd>(bytes));
    }
    for (; x < length; ++x) to[x] = this->get(x);
  }

 private:
  template <class Simd, int kPackBits = Simd::kWidth * kBits>
  using Word =
      std::conditional_t<kPackBits == 8, uint8_t, std::conditional_t<kPackBits == 16, uint16_t, uint32_t>>;

  template <class Simd>
  static LF_FN auto codes_at(const void* bytes) {
    std::array<Word<Simd>, (Simd::kWidth * kBits + 31) / 32> words;
    memcpy(words.data(), bytes, sizeof(words));
    const auto lanes = Simd::template generate<int32_t>([](int lane) { return lane; });
    const auto from_word = [&](int index) {
      return Simd::map(TakeCode{}, Simd::broadcast(uint32_t{words[index]}), lanes);
    };
    if constexpr (words.size() == 1) return from_word(0);
    return Simd::map(Select{}, Simd::map(IsBelow{}, lanes, Simd::broadcast(32 / kBits)), from_word(0),
                     from_word(words.size() - 1));
  }

  const uint8_t* row_;
  int64_t start_;
};

}  // namespace lanefuse::detail
