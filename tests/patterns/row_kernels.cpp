#include <lanefuse/kernel.h>

#include "kernels.h"

namespace {

using lf::PerRow;
using lf::PerThreadRead;
using lf::PerThreadWrite;

struct Statistics {
  LF_FN void exec(auto& row, auto x, auto centred, auto stats) const {
    const auto values = row.keep(row.load(x));
    const auto best = row.arg_max(values);
    row.store(centred, values - best.value);
    row.store_at(stats, 0, row.sum(values));
    row.store_at(stats, 1, row.min(values));
    row.store_at(stats, 2, static_cast<float>(best.index));
    row.store_at(stats, 3, static_cast<float>(row.sum(values > 0.0F)));
    row.store_at(stats, 4, 0.0F);  // Outside it: dropped.
  }
};

struct ReduceRepeatedly {
  int times;

  LF_FN void exec(auto& row, auto x, auto total) const {
    float sum = 0;
    for (int i = 0; i < times; ++i) sum = row.max(row.load(x) + sum);
    row.store_at(total, 0, sum);
  }
};

struct Compose {
  static constexpr bool kLaneByLane = true;

  [[nodiscard]] static LF_FN Affine identity() { return {1, 0}; }
  [[nodiscard]] static LF_FN Affine exec(Affine first, Affine then) {
    return {then.scale * first.scale, then.scale * first.shift + then.shift};
  }
};

struct Shift {
  static constexpr bool kLaneByLane = true;

  [[nodiscard]] static LF_FN uint32_t exec(Affine map) { return map.shift; }
};

struct ComposeRow {
  LF_FN void exec(auto& row, auto maps, auto shift) const {
    row.store_at(shift, 0, row.reduce(Compose{}, row.load(maps)).shift);
  }
};

struct BestColumns {
  static constexpr auto kKind = lf::RowKind::kSelecting;
  lf::BestRuns runs;

  LF_FN void exec(auto& row, auto x, auto columns) const {
    auto best = row.top_k(row.load(x), static_cast<int>(columns.size), runs);
    best.store(columns, best.columns);
  }
};

}  // namespace

template <class Stream>
void Rows<Stream>::statistics(Stream stream, lf::TF fusion, In<float> x, Out<float> centred,
                              Out<float> stats) {
  with_fusion(fusion, [&](auto constant) {
    lf::execute_rows<constant.value>(stream, Statistics{}, PerThreadRead{x}, PerThreadWrite{centred},
                                     PerRow{PerThreadWrite{stats}});
  });
}

template <class Stream>
void Rows<Stream>::reduce_repeatedly(Stream stream, int times, In<float> x, Out<float> total) {
  lf::execute_rows(stream, ReduceRepeatedly{times}, PerThreadRead{x}, PerRow{PerThreadWrite{total}});
}

template <class Stream>
void Rows<Stream>::compose(Stream stream, lf::TF fusion, In<Affine> maps, Out<uint32_t> shift) {
  with_fusion(fusion, [&](auto constant) {
    lf::execute_rows<constant.value>(stream, ComposeRow{}, PerThreadRead{maps},
                                     PerRow{PerThreadWrite{shift}});
  });
}

template <class Stream>
void Rows<Stream>::recur(Stream stream, lf::TF fusion, lf::Scratch scratch, In<Affine> maps,
                         Out<uint32_t> h) {
  with_fusion(fusion, [&](auto constant) {
    lf::execute_scan<constant.value>(stream, scratch, PerThreadRead{maps}, lf::Scan{Compose{}}, Shift{},
                                     PerThreadWrite{h});
  });
}

template <class Stream>
void Rows<Stream>::running_max(Stream stream, lf::TF fusion, lf::Scratch scratch, In<lf::bf16> x,
                               Out<float> out) {
  with_fusion(fusion, [&](auto constant) {
    lf::execute_scan<constant.value>(stream, scratch, PerThreadRead{x}, lf::Mul{2.0F},
                                     lf::Scan{lf::Max<float>{}}, lf::Add{1.0F}, PerThreadWrite{out});
  });
}

template <class Stream>
void Rows<Stream>::best_columns(Stream stream, In<float> x, const lf::BestRuns& runs, Out<int32_t> columns) {
  lf::execute_rows(stream, BestColumns{runs}, PerThreadRead{x}, PerRow{PerThreadWrite{columns}});
}

template <class Stream>
void Rows<Stream>::partition(Stream stream, lf::Scratch scratch, In<int64_t> keys, Out<int32_t> destinations,
                             Out<lf::Group> groups) {
  lf::execute_partition(stream, scratch, PerThreadRead{keys}, PerThreadWrite{destinations},
                        PerThreadWrite{groups});
}

template struct Rows<lf::Stream>;
