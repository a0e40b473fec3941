#include <lanefuse/kernel.h>

#include "columns_kernels.h"

namespace {

using lf::PerRow;
using lf::PerThreadRead;
using lf::PerThreadWrite;

struct AcrossColumns {
  static constexpr bool kFewKernels = true;
  Across what;
  int64_t amount;

  LF_FN void exec(auto& row, auto x, auto entries, auto y, auto y_entries) const {
    auto v = row.keep(row.load(x));
    const auto mirrored = static_cast<int32_t>(row.length() - 1 - amount) - row.columns();
    if (what == Across::kScatter) return row.store_at(y_entries, mirrored, v);
    if (what == Across::kKthValue || what == Across::kKthColumn) {
      const lf::ArgMax<float> kth = row.kth(v, amount);
      row.update(v, what == Across::kKthValue ? kth.value : static_cast<float>(kth.index));
    }
    if (what == Across::kColumns) row.update(v, lf::cast<float>(row.columns()));
    if (what == Across::kAt) row.update(v, row.at(v, amount));
    if (what == Across::kScan || what == Across::kSums) {
      const bool shifts = what == Across::kScan;
      const auto sums = row.scan(lf::Sum<float>{}, v - (shifts ? row.min(v) : 0.0F), amount == 1);
      row.update(v, sums - (shifts ? row.max(sums) : 0.0F));
    }
    if (what == Across::kProducts) row.update(v, row.scan(lf::Product<float>{}, v));
    if (what == Across::kNeighbour) row.update(v, row.neighbour(v));
    if (what == Across::kRunsOf2) row.update(v, row.template reduce_runs<2>(lf::Sum<float>{}, v));
    if (what == Across::kRunsOf128) row.update(v, row.template reduce_runs<128>(lf::Sum<float>{}, v));
    if (what == Across::kShiftedLoad) row.update(v, row.load(entries, amount));
    if (what == Across::kGather) row.update(v, entries[mirrored]);
    for (int turn = 0; what == Across::kLoop && turn < amount; ++turn) row.update(v, v * 2.0F + row.load(x));
    row.store(y, v);
  }
};

struct Moves {
  static constexpr auto kKind = lf::RowKind::kShort;
  int64_t amount;

  LF_FN void exec(auto& row, auto x, auto shifted, auto swapped) const {
    const auto v = row.keep(row.load(x));
    row.store(shifted, row.shift(v, amount));
    row.store(swapped, row.other_half(v, amount));
  }
};

struct PieceMeans {
  static constexpr auto kKind = lf::RowKind::kPieces;

  static LF_FN void exec(auto& row, auto x, auto means) {
    row.store_at(means, row.position().x / lf::kPieceLength, row.mean(row.load(x)));
  }
};

struct Pick {
  static constexpr auto kKind = lf::RowKind::kColumnwise;

  static LF_FN void exec(auto& row, auto tables, auto y) {
    row.store(y, row.load(tables[row.position().z + 1][row.position().y - 1]));
  }
};

struct Compose {
  [[nodiscard]] static LF_FN Affine identity() { return {1, 0}; }

  template <class V>
  [[nodiscard]] LF_FN lf::Pixel<V, 2> exec(lf::Pixel<V, 2> first, lf::Pixel<V, 2> then) const {
    return {then[0] * first[0], then[0] * first[1] + then[1]};
  }
};

struct Totals {
  static constexpr bool kFewKernels = true;

  static LF_FN void exec(auto& row, auto x, auto composed, auto lowest) {
    const auto maps = row.keep(row.load(x));
    const auto digits = lf::cast<float>(lf::apply(lf::Channel<1>{}, maps) & 0xffffU);
    row.store(composed, maps);
    row.store(lowest, digits - row.max(digits));
  }
};

}  // namespace

template <class Stream>
void Columns<Stream>::across(Stream stream, lf::TF fusion, Across what, int64_t amount, In<float> x,
                             Out<float> y) {
  const bool scatters = what == Across::kScatter;
  with_fusion(fusion, [&](auto constant) {
    lf::execute_rows<constant.value>(stream, AcrossColumns{what, amount}, PerThreadRead{x},
                                     PerRow{PerThreadRead{x}}, lf::Optional{PerThreadWrite{y}, !scatters},
                                     PerRow{PerThreadWrite{scatters ? y : y.slice(-1, 0, 0)}});
  });
}

template <class Stream>
void Columns<Stream>::running_sums(Stream stream, lf::Scratch scratch, In<float> x, Out<float> y) {
  lf::execute_scan<lf::TF::DISABLED>(stream, scratch, PerThreadRead{x}, lf::Scan{lf::Sum<float>{}},
                                     PerThreadWrite{y});
}

template <class Stream>
void Columns<Stream>::move(Stream stream, lf::TF fusion, int64_t amount, In<lf::bf16> x,
                           Out<lf::bf16> shifted, Out<float> swapped) {
  with_fusion(fusion, [&](auto constant) {
    lf::execute_rows<constant.value>(stream, Moves{amount}, PerThreadRead{x}, PerThreadWrite{shifted},
                                     PerThreadWrite{swapped});
  });
}

template <class Stream>
void Columns<Stream>::piece_means(Stream stream, In<float> x, Out<float> means) {
  lf::execute_rows(stream, PieceMeans{}, PerThreadRead{x}, PerRow{PerThreadWrite{means}});
}

template <class Stream>
void Columns<Stream>::pick(Stream stream, In<float> tables, Out<float> y) {
  lf::execute_rows(stream, Pick{}, lf::Tables{PerThreadRead{tables}}, PerThreadWrite{y});
}

template <class Stream>
void Columns<Stream>::repeat(Stream stream, lf::TF fusion, In<float> x, int64_t times, Out<float> y) {
  execute(stream, fusion, lf::RepeatRead(PerThreadRead{x}, times, y.extent().width), PerThreadWrite{y});
}

template <class Stream>
void Columns<Stream>::unpack(Stream stream, lf::TF fusion, In<uint8_t> x, Out<int32_t> bits,
                             Out<uint8_t> nibbles) {
  execute(stream, fusion, lf::UnpackRead<1>(x), PerThreadWrite{bits});
  execute(stream, fusion, lf::UnpackRead<4>(x), lf::Cast<uint8_t>{}, PerThreadWrite{nibbles});
}

template <class Stream>
void Columns<Stream>::compose(Stream stream, lf::TF fusion, lf::Scratch scratch, int axis, In<Affine> x,
                              Out<Affine> y) {
  with_fusion(fusion, [&](auto constant) {
    if (axis == 0)
      lf::execute_reduce<constant.value>(stream, scratch, PerThreadRead{x}, Compose{}, PerThreadWrite{y});
    if (axis == 1)
      lf::execute_column_reduce<constant.value>(stream, scratch, PerThreadRead{x}, Compose{},
                                                PerThreadWrite{y});
    if (axis == 2)
      lf::execute_whole_reduce<constant.value>(stream, scratch, PerThreadRead{x}, Compose{},
                                               PerThreadWrite{y});
  });
}

template <class Stream>
void Columns<Stream>::totals(Stream stream, lf::Scratch scratch, In<Affine> x, Out<Affine> composed,
                             Out<float> lowest) {
  lf::execute_rows(stream, scratch, Totals{}, PerThreadRead{x},
                   lf::ColumnTotal{Compose{}, PerThreadWrite{composed}},
                   lf::ColumnTotal{lf::Min<float>{}, PerThreadWrite{lowest}});
}

template <class Stream>
void Columns<Stream>::transpose_bytes(Stream stream, lf::TF fusion, In<uint8_t> x, Out<uint8_t> y) {
  with_fusion(fusion, [&](auto constant) {
    lf::execute_transpose<constant.value>(stream, PerThreadRead{x}, PerThreadWrite{y});
  });
}

template struct Columns<lf::Stream>;
