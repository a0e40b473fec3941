#include <span>

#include "../support.h"
#include "columns_kernels.h"

namespace {

using reference::kInfinity;
using reference::kNan;
using Row = std::span<const double>;

double at_or_zero(Row row, int64_t column) {
  return column >= 0 && column < std::ssize(row) ? row[column] : 0;
}

/// Each side of a pack, a warp, a block, a CPU's window and a cluster.
const auto kLengths = wants_few_lengths() ? std::vector<int64_t>{36, 1000, 32769}
                                          : std::vector<int64_t>{1,    2,    7,     36,    128,    131,
                                                                 1000, 4100, 32768, 32769, 70'000, 600'000};

/// `exact(row)` gives a row's results.
void expect_across(Backend backend, Across what, int64_t amount, const Values& x, int64_t length,
                   const std::function<Values(Row)>& exact, Placement placement = {}) {
  SCOPED_TRACE(lf::detail::join("length ", length, ", amount ", amount));
  const lf::Dims shape{std::ssize(x) / length, length};
  Values all;
  for (int64_t row = 0; row < shape[0]; ++row) {
    const Values own = exact(Row(x).subspan(row * length, length));
    all.insert(all.end(), own.begin(), own.end());
  }
  compare(backend, [&](Trial& trial) {
    const auto in = trial.input(shape, as<float>(x), placement);
    const auto out = trial.in_place(shape, std::vector<float>(x.size()), placement);
    trial.run(
        [&]<class S>(S stream, TF fusion) { Columns<S>::across(stream, fusion, what, amount, in, out); });
    trial.expect_equal(out, all);
  });
}

/// On small integers of each length. `exact(row, column)` gives one result.
void expect_each_column(Backend backend, Across what, int64_t amount,
                        const std::function<double(Row, int64_t)>& exact) {
  for (const int64_t length : kLengths) {
    const auto whole_row = [&](Row row) {
      Values results(row.size());
      for (int64_t column = 0; column < length; ++column) results[column] = exact(row, column);
      return results;
    };
    expect_across(backend, what, amount, small_integers((length < 5000 ? 5 : 1) * length, 1), length,
                  whole_row, length == 1000 ? Placement{.column_stride = 2} : Placement{});
  }
}

LANEFUSE_TEST(Columns, AreCounted) {
  expect_each_column(backend, Across::kColumns, 0, [](Row, int64_t column) { return column; });
}

LANEFUSE_TEST(Columns, OneIsPicked) {
  for (const int64_t column : {-1, 6, 32768})
    expect_each_column(backend, Across::kAt, column,
                       [&](Row row, int64_t) { return at_or_zero(row, column); });
}

LANEFUSE_TEST(Columns, TradeWithTheirNeighbours) {
  expect_each_column(backend, Across::kNeighbour, 0,
                     [](Row row, int64_t column) { return at_or_zero(row, column ^ 1); });
}

LANEFUSE_TEST(Columns, AreReducedInRuns) {
  for (const int64_t run : {2, 128}) {
    expect_each_column(
        backend, run == 2 ? Across::kRunsOf2 : Across::kRunsOf128, 0, [&](Row row, int64_t column) {
          const Row rest = row.subspan(column / run * run);
          return std::accumulate(rest.begin(), rest.begin() + std::min(run, std::ssize(rest)), 0.0);
        });
  }
}

LANEFUSE_TEST(Columns, AreLoadedWithAShift) {
  for (const int64_t shift : {-3, 1, 40'000}) {
    expect_each_column(backend, Across::kShiftedLoad, shift,
                       [&](Row row, int64_t column) { return at_or_zero(row, column + shift); });
  }
}

LANEFUSE_TEST(Columns, AreGatheredAndScattered) {
  for (const Across what : {Across::kGather, Across::kScatter}) {
    for (const int64_t less : {-2, 20}) {
      expect_each_column(backend, what, less, [&](Row row, int64_t column) {
        return at_or_zero(row, std::ssize(row) - 1 - less - column);
      });
    }
  }
}

LANEFUSE_TEST(Columns, AreCarriedThroughALoop) {
  expect_each_column(backend, Across::kLoop, 3, [](Row row, int64_t column) { return 15 * row[column]; });
}

LANEFUSE_TEST(RowScan, ComesBetweenReductions) {
  for (const int64_t length : kLengths) {
    for (const bool exclusive : {false, true}) {
      expect_across(backend, Across::kScan, int64_t{exclusive},
                    small_integers((length < 5000 ? 5 : 1) * length, 2), length, [&](Row row) {
                      Values raised(row.begin(), row.end());
                      const double least = std::ranges::min(row);
                      for (double& value : raised) value -= least;
                      Values sums = reference::scan(raised, length, {.exclusive = exclusive});
                      const double greatest = sums.back();
                      for (double& sum : sums) sum -= greatest;
                      return sums;
                    });
    }
  }
}

LANEFUSE_TEST(RowScan, HasTheBitsOfTheScanPattern) {
  for (const int64_t length : {771, 70'000, 600'000}) {
    std::vector<float> values = random_values<float>(length);
    for (float& value : values) value = std::abs(value);
    values[0] = 0;
    compare(backend, [&](Trial& trial) {
      const auto x = trial.input({1, length}, values);
      const std::array out{trial.output<float>(x.shape()), trial.output<float>(x.shape())};
      const auto scratch = trial.scratch(lf::scan_scratch_bytes<float>(x.extent()));
      trial.run([&]<class S>(S stream) {
        Columns<S>::across(stream, TF::ENABLED, Across::kScan, 0, x, out[0]);
        Columns<S>::running_sums(stream, scratch, x, out[1]);
      });
      std::vector<float> expected = trial.values(out[1]);
      const float greatest = std::ranges::max(expected);
      for (float& sum : expected) sum -= greatest;
      trial.expect_equal(out[0], to_doubles(expected));
    });
  }
}

LANEFUSE_TEST(RowScan, CarriesHugeTermsApartAsTheScanPatternDoes) {
  const Values terms{-0x1p127, 0, 0x1p127, 0x1p127, -0x1p127};
  const Values sums{-0x1p127, -0x1p127, 0, 0x1p127, 0};
  expect_across(backend, Across::kSums, 0, terms, 5, [&](Row) { return Values(sums); });
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input({1, 5}, as<float>(terms));
    const auto out = trial.output<float>(x.shape());
    trial.run([&]<class S>(S stream) { Columns<S>::running_sums(stream, {}, x, out); });
    trial.expect_equal(out, sums);
  });
}

LANEFUSE_TEST(RowScan, CarriesAProductsExponentApart) {
  expect_across(backend, Across::kProducts, 0, {0x1p100, 1, 0x1p-100, 0x1p-100, 0x1p100}, 5,
                [](Row) { return Values{0x1p100, 0x1p100, 1, 0x1p-100, 1}; });
}

void expect_kth(Backend backend, const Values& x, int64_t length, int64_t k) {
  const auto column_in = [&](Row row) {
    std::vector<int64_t> columns(row.size());
    std::iota(columns.begin(), columns.end(), 0);
    const auto kth = columns.begin() + std::clamp<int64_t>(k, 1, length) - 1;
    std::ranges::nth_element(columns, kth, {}, [&](int64_t column) {
      return std::tuple(!std::isnan(row[column]), std::isnan(row[column]) ? 0 : -row[column], column);
    });
    return *kth;
  };
  expect_across(backend, Across::kKthColumn, k, x, length,
                [&](Row row) { return Values(length, static_cast<double>(column_in(row))); });
  if (length < 5000)
    expect_across(backend, Across::kKthValue, k, x, length,
                  [&](Row row) { return Values(length, row[column_in(row)]); });
}

LANEFUSE_TEST(Kth, AtAnyLength) {
  for (const int64_t length : kLengths) {
    const int64_t count = (length < 5000 ? 5 : 1) * length;
    expect_kth(backend, to_doubles(random_values<float>(count)), length, 50);
    expect_kth(backend, small_integers(count, 3), length, length / 2);
  }
}

LANEFUSE_TEST(Kth, AmongValuesOfEveryKind) {
  Values x{kNan, -kInfinity, 0.0, kInfinity, -0.0, kNan, -kInfinity, 0x1.fffffep127, -0x1.fffffep127};
  for (int exponent = -149; exponent < 128; exponent += 3)
    x.push_back(std::ldexp(exponent % 2 == 0 ? 1 : -1, exponent));
  for (int64_t k = 0; k <= std::ssize(x) + 1; ++k) expect_kth(backend, x, std::ssize(x), k);
}

LANEFUSE_TEST(ShortRows, AreShiftedAndHaveTheirHalvesSwapped) {
  for (const int64_t length : {1, 6, 64, 80, 128, 771, 1024, 4096}) {
    for (const int64_t amount :
         {length, length / 2, int64_t{-8}, int64_t{3}, 2 * length + 2, int64_t{1} << 40}) {
      const lf::Dims shape{5, length};
      const auto values = random_values<bf16>(count_of(shape));
      const Values x = to_doubles(values);
      Values shifted(x.size());
      Values swapped(x.size());
      for (int64_t i = 0; i < std::ssize(x); ++i) {
        const Row row = Row(x).subspan(i - i % length, length);
        const int64_t column = i % length;
        const int64_t half = amount / 2;
        shifted[i] = at_or_zero(row, column - amount);
        swapped[i] = at_or_zero(row, column < half       ? column + half
                                     : column < 2 * half ? column - half
                                                         : column);
      }
      compare(backend, [&](Trial& trial) {
        const auto in = trial.input(shape, values);
        const auto first = trial.output<bf16>(shape);
        const auto second = trial.output<float>(shape);
        trial.run([&]<class S>(S stream, TF fusion) {
          Columns<S>::move(stream, fusion, amount, in, first, second);
        });
        trial.expect_equal(first, shifted);
        trial.expect_equal(second, swapped);
      });
    }
  }
}

LANEFUSE_TEST(ShortRows, HaveALimit) {
  run_alone(backend, [&](Trial& trial) {
    const auto x = untouchable<bf16>(trial, {4097});
    trial.run([&]<class S>(S stream) {
      expect_refusal(
          [&] { Columns<S>::move(stream, TF::ENABLED, 1, x, x, untouchable<float>(trial, {4097})); },
          "a kShort program takes rows of at most 4096 elements, but these have 4097");
    });
  });
}

LANEFUSE_TEST(Pieces, ReduceByThemselves) {
  for (const int64_t last : {4, 5, 4096}) {
    Values row(2 * 4096 + last, 3);
    std::fill_n(row.begin(), 4096, 1);
    std::fill_n(row.begin() + 4096, 4096, 2);
    compare(backend, [&](Trial& trial) {
      const auto x = trial.input({2, std::ssize(row)}, as<float>(repeated(row, 2 * row.size())));
      const auto means = trial.output<float>({2, 3});
      trial.run([&]<class S>(S stream) { Columns<S>::piece_means(stream, x, means); });
      trial.expect_equal(means, {1, 2, 3, 1, 2, 3});
    });
  }
}

LANEFUSE_TEST(Tables, GiveAPlaneAndThenARow) {
  for (const int64_t width : {3, 8}) {
    const Values values = small_integers(4 * width, 1);
    Values exact(8 * width);
    std::copy(values.begin() + 2 * width, values.end(), exact.begin() + width);
    compare(backend, [&](Trial& trial) {
      const auto tables = trial.input({2, 2, width}, as<float>(values));
      const auto y = trial.output<float>({2, 4, width});
      trial.run([&]<class S>(S stream) { Columns<S>::pick(stream, tables, y); });
      trial.expect_equal(y, exact);
    });
  }
}

LANEFUSE_TEST(RepeatRead, RepeatsAndStartsOver) {
  for (const int64_t times : {1, 2, 3, 8, 11, 32, 49}) {
    for (const int64_t period : {1, 5, 32}) {
      for (const Placement& placement :
           {Placement{}, Placement{.misalignment = 1}, Placement{.column_stride = 2}}) {
        const int64_t width = times % 2 == 0 ? 2112 : 301;
        const auto values = random_values<float>(3 * period);
        Values exact(3 * width);
        for (int64_t i = 0; i < 3 * width; ++i)
          exact[i] = values[i / width * period + i % width / times % period];
        compare(backend, [&](Trial& trial) {
          const auto x = trial.input({3, period}, values, placement);
          const auto y = trial.output<float>({3, width});
          trial.run([&]<class S>(S stream, TF fusion) { Columns<S>::repeat(stream, fusion, x, times, y); });
          trial.expect_equal(y, exact);
        });
      }
    }
  }
}

LANEFUSE_TEST(UnpackRead, GivesTheLowestBitsFirst) {
  for (const int64_t bytes : {1, 7, 64, 1100}) {
    for (const Placement& placement : {Placement{}, Placement{.misalignment = 1, .row_padding = 2}}) {
      const auto values = random_values<uint8_t>(3 * bytes, 1, 255);
      const auto codes_of = [&](int bits) {
        Values codes;
        for (const int byte : values) {
          for (int first = 0; first < 8; first += bits) codes.push_back(byte >> first & ((1 << bits) - 1));
        }
        return codes;
      };
      compare(backend, [&](Trial& trial) {
        const auto x = trial.input({3, bytes}, values, placement);
        const auto bits = trial.output<int32_t>({3, 8 * bytes});
        const auto nibbles = trial.output<uint8_t>({3, 2 * bytes});
        trial.run(
            [&]<class S>(S stream, TF fusion) { Columns<S>::unpack(stream, fusion, x, bits, nibbles); });
        trial.expect_equal(bits, codes_of(1));
        trial.expect_equal(nibbles, codes_of(4));
      });
    }
  }
}

std::vector<Affine> odd_maps(int64_t count) {
  std::vector<Affine> maps = random_values<Affine>(count, 1, 1e6);
  for (Affine& map : maps) map[0] |= 1U;
  return maps;
}

/// Composes each map into the result at `place(index)`.
Values composed(const std::vector<Affine>& maps, int64_t results,
                const std::function<int64_t(int64_t)>& place) {
  std::vector<Affine> totals(results, Affine{1, 0});
  for (int64_t i = 0; i < std::ssize(maps); ++i) {
    Affine& total = totals[place(i)];
    total = {maps[i][0] * total[0], maps[i][0] * total[1] + maps[i][1]};
  }
  return to_doubles(totals);
}

LANEFUSE_TEST(ReducePattern, KeepsElementsInOrder) {
  for (const lf::Dims& shape :
       {lf::Dims{2, 3, 5}, {1, 33, 4100}, {2, 1100, 12}, {1, 2, 9001}, {2, 0, 4}, {2, 3, 0}}) {
    const auto maps = odd_maps(count_of(shape));
    const std::array<lf::Dims, 3> results{lf::Dims{shape[0], shape[1], 1}, {shape[0], 1, shape[2]}, {}};
    for (int axis = 0; axis < 3; ++axis) {
      const Values exact = composed(maps, count_of(results[axis]), [&](int64_t i) {
        return axis == 0 ? i / shape[2] : axis == 1 ? i / shape[2] / shape[1] * shape[2] + i % shape[2] : 0;
      });
      for (const Placement& placement : {Placement{}, Placement{.row_padding = 2}}) {
        compare(backend, [&](Trial& trial) {
          const auto x = trial.input(shape, maps, placement);
          const auto y = trial.output<Affine>(results[axis]);
          const auto bytes =
              std::array{lf::reduce_scratch_bytes<Affine>, lf::column_reduce_scratch_bytes<Affine>,
                         lf::whole_reduce_scratch_bytes<Affine>}[axis];
          const auto scratch = trial.scratch(bytes(x.extent()));
          trial.run([&]<class S>(S stream, TF fusion) {
            Columns<S>::compose(stream, fusion, scratch, axis, x, y);
          });
          trial.expect_equal(y, exact);
        });
      }
    }
  }
}

LANEFUSE_TEST(ReducePattern, RefusesWhatDoesNotFit) {
  run_alone(backend, [&](Trial& trial) {
    const auto x = untouchable<Affine>(trial, {40, 5000});
    const auto y = untouchable<Affine>(trial, {40, 1});
    trial.run([&]<class S>(S stream) {
      const auto expect = [&](int axis, const lf::View<Affine>& out, const std::string& text) {
        expect_refusal([&] { Columns<S>::compose(stream, TF::ENABLED, {}, axis, x, out); }, text);
      };
      expect(0, y, "execute_reduce: scratch must have at least 640 bytes");
      expect(1, y, "needs a Write of extent (width 5000, height 1, depth 1)");
      expect(0, x.slice(1, 0, 1), "overlap");
      expect_refusal([&] { Columns<S>::totals(stream, {}, x, x, {}); },
                     "a ColumnTotal's Write must be one row");
    });
  });
}

LANEFUSE_TEST(ColumnTotal, TakesRowsInOrder) {
  for (const lf::Dims& shape : {lf::Dims{1, 5}, {3, 7, 64}, {4100, 12}, {9, 40'000}, {0, 4}}) {
    const int64_t width = shape.end()[-1];
    const auto maps = odd_maps(count_of(shape));
    Values lowest(width, kInfinity);
    for (auto row = maps.begin(); row != maps.end(); row += width) {
      double top = 0;
      for (int64_t x = 0; x < width; ++x) top = std::max<double>(top, row[x][1] & 0xffffU);
      for (int64_t x = 0; x < width; ++x) lowest[x] = std::min(lowest[x], (row[x][1] & 0xffffU) - top);
    }
    compare(backend, [&](Trial& trial) {
      const auto x = trial.input(shape, maps);
      const auto first = trial.output<Affine>({width});
      const auto second = trial.output<float>({width});
      const auto scratch = trial.scratch(lf::column_total_scratch_bytes<Affine>(x.extent()) +
                                         lf::column_total_scratch_bytes<float>(x.extent()));
      trial.run([&]<class S>(S stream) { Columns<S>::totals(stream, scratch, x, first, second); });
      trial.expect_equal(first, composed(maps, width, [&](int64_t i) { return i % width; }));
      trial.expect_equal(second, lowest);
    });
  }
}

LANEFUSE_TEST(Transpose, TurnsEachPlane) {
  for (const lf::Dims& shape : {lf::Dims{1, 1, 1}, {2, 128, 64}, {3, 67, 131}, {1, 3, 1000}}) {
    for (const Placement& placement : kPlacements) {
      compare(backend, [&](Trial& trial) {
        const auto x = trial.input(shape, random_values<uint8_t>(count_of(shape), 1, 255), placement);
        const auto y = trial.output<uint8_t>({shape[0], shape[2], shape[1]}, placement);
        trial.run([&]<class S>(S stream, TF fusion) { Columns<S>::transpose_bytes(stream, fusion, x, y); });
        trial.expect_equal(y, to_doubles(trial.values(x.transpose(1, 2))));
      });
    }
  }
}

LANEFUSE_TEST(Transpose, RefusesToWorkInPlace) {
  run_alone(backend, [&](Trial& trial) {
    const auto x = untouchable<uint8_t>(trial, {4, 4});
    trial.run([&]<class S>(S stream) {
      expect_refusal([&] { Columns<S>::transpose_bytes(stream, TF::ENABLED, x, x); }, "overlap");
      expect_refusal(
          [&] { Columns<S>::transpose_bytes(stream, TF::ENABLED, x, untouchable<uint8_t>(trial, {4, 5})); },
          "does not turn into a Write of extent (width 5, height 4, depth 1)");
    });
  });
}

}  // namespace
