#include <lanefuse/kernel.h>

#include "kernels.h"

namespace {

using lf::PerThreadRead;
using lf::PerThreadWrite;

struct LeakyRelu {
  float slope;

  template <class V>
  [[nodiscard]] LF_FN V exec(V x) const {
    return lf::select(x > 0.0F, x, x * slope);
  }
};

/// Would trap on the CPU if it were ever given a made-up zero.
struct Divide {
  static constexpr bool kLaneByLane = true;

  [[nodiscard]] static LF_FN int64_t exec(int32_t x) { return 1000 / x; }
};

struct LastNonzero {
  static LF_FN int32_t identity() { return 0; }
  template <class V>
  [[nodiscard]] LF_FN V exec(V earlier, V later) const {
    return lf::select(later != 0, later, earlier);
  }
};

struct EveryOperator {
  template <class I, class F>
  [[nodiscard]] LF_FN I exec(I a, F b) const {
    I mixed = ((a << 3) ^ (a >> 2)) + (~a & 0xff) - (a | 5) % 7 + a / 3 * -a;
    mixed += (a < b) + 2 * (a <= b) + 4 * (a > b) + 8 * (a >= b) + 16 * (a == b) + 32 * (a != b);
    mixed ^= lf::select((a > 0 && !(b > 0)) || lf::is_nan(b), lf::max(a, 3), lf::abs(lf::min(a, -3)));
    auto inside = b > -2;
    inside &= +b < 2;
    return mixed + 64 * I(inside) + lf::cast<int32_t>(lf::apply(Divide{}, a | 1));
  }
};

/// A wrapper for Reads and Writes alike.
template <class Op>
struct Remapped {
  Op inner;
  Remap remap;
  lf::Extent size;
  int64_t rows;

  [[nodiscard]] LF_FN lf::Extent extent() const { return size; }
  void for_each_part(const auto& visit) const { visit(inner); }
  [[nodiscard]] LF_FN lf::ForwardedAccess<Op> forwarded_access(lf::Position at) const {
    if (at.y >= rows) return {nullptr, at};
    if (remap == Remap::kRollRows) at.y = (at.y + 1) % size.height;
    if (remap == Remap::kMirror) at.x = size.width - 1 - at.x;
    if (remap == Remap::kSwapColumns2And3 && at.x / 2 == 1) at.x ^= 1;
    return {&inner, at};
  }
};

template <class Op>
struct RemappedRead : Remapped<Op> {
  [[nodiscard]] LF_FN float exec(lf::Position at) const {
    const auto [op, position, columns] = this->forwarded_access(at);
    return op != nullptr ? op->exec(position) : -1.0F;
  }
};

template <class Op>
struct RemappedWrite : Remapped<Op> {
  LF_FN void exec(lf::Position at, float value) const {
    const auto [op, position, columns] = this->forwarded_access(at);
    if (op != nullptr) op->exec(position, value);
  }
};

/// Plain, but smaller than its view.
struct CornerRead {
  lf::View<const float> view;
  lf::Extent size;

  [[nodiscard]] LF_FN lf::Extent extent() const { return size; }
  [[nodiscard]] LF_FN float exec(lf::Position at) const { return view[at]; }
  [[nodiscard]] LF_FN const lf::View<const float>& contiguous_data() const { return view; }
};

struct PositionRead {
  lf::Extent size;

  [[nodiscard]] LF_FN lf::Extent extent() const { return size; }
  [[nodiscard]] static LF_FN float exec(lf::Position at) {
    return static_cast<float>(at.x + 1000 * at.y + 1'000'000 * at.z);
  }
};

static_assert(lf::ThreadFusionCapable<PerThreadRead<float>>);
static_assert(lf::ThreadFusionCapable<RemappedRead<RemappedRead<PerThreadRead<float>>>>);
static_assert(lf::ThreadFusionCapable<RemappedWrite<PerThreadWrite<float>>>);
static_assert(!lf::ThreadFusionCapable<PositionRead>);
static_assert(!lf::ThreadFusionCapable<RemappedRead<PositionRead>>);
static_assert(!lf::ThreadFusionCapable<LeakyRelu>);

}  // namespace

template <class Stream>
void Chains<Stream>::leaky(Stream stream, lf::TF fusion, In<float> a, In<lf::fp16> b, Out<lf::bf16> out) {
  execute(stream, fusion, PerThreadRead{a}, lf::Mul{3.0F}, PerThreadRead{b}, lf::Add{}, LeakyRelu{0.25F},
          lf::Cast<lf::bf16>{}, PerThreadWrite{out});
}

template <class Stream>
void Chains<Stream>::bytes(Stream stream, lf::TF fusion, In<uint8_t> x, Out<uint8_t> out) {
  execute(stream, fusion, PerThreadRead{x}, lf::Div{2.0F}, lf::Sub{-1}, lf::Cast<uint8_t>{},
          PerThreadWrite{out});
}

template <class Stream>
void Chains<Stream>::divide(Stream stream, lf::TF fusion, In<int32_t> x, Out<int64_t> out) {
  execute(stream, fusion, PerThreadRead{x}, Divide{}, PerThreadWrite{out});
}

template <class Stream>
void Chains<Stream>::divide_scanned(Stream stream, In<int32_t> x, Out<int64_t> out) {
  lf::execute_scan(stream, lf::Scratch(), PerThreadRead{x}, lf::Scan{LastNonzero{}}, Divide{},
                   PerThreadWrite{out});
}

template <class Stream>
void Chains<Stream>::operators(Stream stream, lf::TF fusion, In<int32_t> a, In<float> b, Out<int32_t> out) {
  execute(stream, fusion, PerThreadRead{a}, PerThreadRead{b}, EveryOperator{}, PerThreadWrite{out});
}

template <class Stream>
void Chains<Stream>::remapped(Stream stream, lf::TF fusion, Remap remap, int64_t rows, In<float> x,
                              Out<float> out) {
  const lf::Extent size = x.extent();
  const RemappedRead<PerThreadRead<float>> inner{{{x}, remap, size, size.height}};
  execute(stream, fusion,
          RemappedRead<RemappedRead<PerThreadRead<float>>>{{inner, Remap::kRollRows, size, rows}},
          RemappedWrite<PerThreadWrite<float>>{{{out}, Remap::kRollRows, out.extent(), size.height}});
}

template <class Stream>
void Chains<Stream>::add_position(Stream stream, lf::TF fusion, In<float> x, Out<float> out) {
  execute(stream, fusion, PerThreadRead{x}, PositionRead{out.extent()}, lf::Add{}, PerThreadWrite{out});
}

template <class Stream>
void Chains<Stream>::corner(Stream stream, lf::TF fusion, In<float> x, Out<float> out) {
  execute(stream, fusion, CornerRead{x, out.extent()}, PerThreadWrite{out});
}

template struct Chains<lf::Stream>;
