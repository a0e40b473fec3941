#include "support.h"

namespace {

using Mode = std::optional<lf::BorderMode>;
using enum lf::BorderMode;

template <class T>
void check_crop_and_pad(Backend backend, lf::Box box, lf::Margins margins, Mode mode,
                        Placement placement = {}) {
  compare(backend, [&](Trial& trial) {
    const auto x = random_input<T>(trial, {2, box.y + box.height + 1, box.x + box.width + 16}, placement);
    const lf::Box padded{-margins.left, -margins.top, margins.left + box.width + margins.right,
                         margins.top + box.height + margins.bottom};
    const auto out = trial.output<T>({2, padded.height, padded.width});
    RUN(trial, (Geometry<S, T>::crop_and_pad), x, box, margins, mode, out);
    for (int64_t z = 0; z < 2; ++z) {
      const Image crop = reference::crop(image_of(trial, x.slice(0, z, z + 1)), box);
      const Image exact =
          mode ? reference::crop_extended(crop, padded, mode == kReflect) : reference::crop(crop, padded, 9);
      trial.expect_equal(out.slice(0, z, z + 1), exact.values);
    }
  });
}

LANEFUSE_TEST(Crop, EveryTypeWidthAndPlacement) {
  for_each_element_type([&]<class T>(T) {
    for (const int64_t width : kWidths) {
      for (const Placement placement : kPlacements)
        check_crop_and_pad<T>(backend, {16, 1, width, 3}, {}, {}, placement);
      check_crop_and_pad<T>(backend, {3, 0, width, 2}, {}, {});
    }
  });
}

LANEFUSE_TEST(Border, EveryMode) {
  for_each_element_type([&]<class T>(T) {
    for (const Mode mode : {Mode{}, Mode{kReplicate}, Mode{kReflect}}) {
      for (const int64_t width : kWidths) {
        check_crop_and_pad<T>(backend, {0, 1, width, 3}, {32, 1, 48, 2}, mode);
        check_crop_and_pad<T>(backend, {1, 0, width, 1}, {3, 0, 2, 4}, mode);
      }
      check_crop_and_pad<T>(backend, {2, 2, 3, 2}, {11, 7, 9, 5}, mode);  // Wider than the image.
    }
    check_crop_and_pad<T>(backend, {2, 2, 0, 0}, {1, 1, 1, 1}, {});
  });
}

LANEFUSE_TEST(Border, ReflectsWithoutRepeatingTheEdge) {
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input<float>({1, 4}, {1, 2, 3, 4});
    const auto out = trial.output<float>({1, 10});
    RUN(trial, (Geometry<S, float>::crop_and_pad), x, {0, 0, 4, 1}, {3, 0, 3, 0}, kReflect, out);
    trial.expect_equal(out, {4, 3, 2, 1, 2, 3, 4, 3, 2, 1});
  });
}

struct Scaling {
  int64_t width;
  int64_t height;
  int64_t new_width;
  int64_t new_height;
};

// The last two are where coordinates in float would be off.
constexpr auto kScalings = std::to_array<Scaling>({{1, 1, 9, 3},
                                                   {2, 3, 33, 7},
                                                   {3, 2, 1, 1},
                                                   {40, 9, 40, 9},
                                                   {64, 20, 32, 10},
                                                   {320, 11, 224, 8},
                                                   {99, 2, 30, 2},
                                                   {33, 2, 4, 2},
                                                   {37, 5, 2125, 6},
                                                   {7681, 2, 5003, 3},
                                                   {lf::detail::kMaxSampledSize, 1, 999, 1}});

LANEFUSE_TEST(Resize, BilinearOfEveryTypeAndPlacement) {
  for_each_element_type([&]<class T>(T) {
    for (const Scaling& to : kScalings) {
      for (const Placement placement : to.width < 1000 ? kPlacements : std::vector<Placement>(1)) {
        compare(backend, [&](Trial& trial) {
          const auto x = random_input<T>(trial, {to.height, to.width}, placement);
          const auto out = trial.output<AsFloat<T>>({to.new_height, to.new_width}, placement);
          RUN(trial, (Geometry<S, T>::bilinear), x, out);
          trial.expect_close(
              out, reference::resize_bilinear(image_of(trial, x), to.new_width, to.new_height).values);
        });
      }
    }
  });
}

LANEFUSE_TEST(Resize, HasHalfPixelCentres) {
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input<float>({2, 1, 2}, {0, 4, 8, 0});
    const auto out = trial.output<float>({2, 1, 4});
    RUN(trial, (Geometry<S, float>::bilinear), x, out);
    trial.expect_equal(out, {0, 1, 3, 4, 8, 6, 2, 0});
  });
}

LANEFUSE_TEST(Resize, KeepsSubnormalsAndSpreadsNanToNeighboursAlone) {
  std::vector<float> pixels = random_values<float>(3L * 64, 1, 0x1p-128F);
  pixels[0] = std::numeric_limits<float>::quiet_NaN();
  pixels[1] = std::numeric_limits<float>::infinity();
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input({3, 64}, pixels);
    const auto out = trial.output<float>({6, 128});
    RUN(trial, (Geometry<S, float>::bilinear), x, out);
    Values exact = reference::resize_bilinear(image_of(trial, x), 128, 6).values;
    exact.erase(exact.begin(), exact.begin() + 3L * 128);
    trial.expect_close(out.slice(0, 3, 6), exact);
    trial.expect_equal(out.slice(0, 0, 3).slice(1, 0, 3), Values(9, reference::kNan));
  });
}

LANEFUSE_TEST(Resize, NearestKeepsTheType) {
  using T = lf::Pixel<int16_t, 3>;
  std::vector<Scaling> scalings(kScalings.begin(), kScalings.end());
  scalings.push_back({lf::detail::kMaxSampledSize - 3, 1, lf::detail::kMaxSampledSize, 1});
  for (const Scaling& to : scalings) {
    compare(backend, [&](Trial& trial) {
      const auto x = random_input<T>(trial, {to.height, to.width}, {.row_padding = 1});
      const auto out = trial.output<T>({to.new_height, to.new_width});
      RUN(trial, Images<S>::nearest, x, out);
      trial.expect_equal(out,
                         reference::resize_nearest(image_of(trial, x), to.new_width, to.new_height).values);
    });
  }
}

LANEFUSE_TEST(Resize, KeepsTheAspectOverAFill) {
  struct Case {
    int64_t width;
    int64_t height;
    lf::Box fitted;  // In 96 x 64.
  };
  for (const Case& one : {Case{30, 20, {0, 0, 96, 64}},
                          {192, 50, {0, 19, 96, 25}},
                          {11, 32, {37, 0, 22, 64}},
                          {900, 1, {0, 31, 96, 1}}}) {
    compare(backend, [&](Trial& trial) {
      const auto x = random_input<Bytes<3>>(trial, {one.height, one.width});
      const auto out = trial.output<Floats<3>>({64, 96});
      RUN(trial, Images<S>::letterbox, x, out);
      const lf::Box& box = one.fitted;
      const Image inner = reference::resize_bilinear(image_of(trial, x), box.width, box.height);
      trial.expect_close(out, reference::draw(96, 64, 3, [&](int64_t column, int64_t row, int c) {
                                return inner.contains(column - box.x, row - box.y)
                                           ? inner.at(column - box.x, row - box.y, c)
                                           : c + 1;
                              }).values);
    });
  }
}

LANEFUSE_TEST(Resize, ScalesEachPlaneOfABatchAndKeepsItsDefault) {
  for (const int64_t used : {0, 2, 3}) {
    for (const int64_t width : {24, 35}) {
      compare(backend, [&](Trial& trial) {
        const Ins<uint8_t> planes{random_input<uint8_t>(trial, {9, 50}), random_input<uint8_t>(trial, {2, 3}),
                                  random_input<uint8_t>(trial, {17, 4})};
        const auto out = trial.output<float>({3, 6, width});
        RUN(trial, Images<S>::resize_each, planes, used, width, out);
        Values exact;
        for (int64_t z = 0; z < used; ++z)
          reference::append(exact, reference::resize_bilinear(image_of(trial, planes[z]), width, 6).values);
        exact.resize(18 * width, 7);
        trial.expect_close(out, mapped(exact, [](double value) { return value + 1; }));
      });
    }
  }
}

LANEFUSE_TEST(Resize, SamplesAnyChainBeforeIt) {
  compare(backend, [&](Trial& trial) {
    const auto x = random_input<fp16>(trial, {7, 13});
    const auto out = trial.output<float>({9, 21});
    RUN(trial, Images<S>::resize_a_chain, x, out);
    const Image squares{13, 7, 1, mapped(doubles_of(trial, x), [](double value) { return value * value; })};
    const Image small =
        reference::resize_nearest(reference::crop_extended(squares, {-1, -1, 15, 9}, true), 5, 4);
    trial.expect_close(out, reference::resize_bilinear(small, 21, 9).values);
  });
}

LANEFUSE_TEST(ReadBack, AUsersOwn) {
  compare(backend, [&](Trial& trial) {
    const auto x = random_input<uint8_t>(trial, {6, 75});
    const auto out = trial.output<int32_t>({3, 37});
    RUN(trial, Images<S>::pool, x, out);
    const Image in = image_of(trial, x);
    trial.expect_equal(out, reference::draw(37, 3, 1, [&](int64_t i, int64_t j, int c) {
                              return in.at(2 * i, 2 * j, c) + in.at(2 * i + 1, 2 * j, c) +
                                     in.at(2 * i, 2 * j + 1, c) + in.at(2 * i + 1, 2 * j + 1, c);
                            }).values);
  });
}

LANEFUSE_TEST(ReadBack, RefusesBadInputBeforeWriting) {
  compare(backend, [&](Trial& trial) {
    const auto x = untouchable<float>(trial, {6, 8});
    const auto out = untouchable<float>(trial, {4, 4});
    const auto crop = [&](lf::Box box, lf::Margins margins = {}, Mode mode = {}) {
      RUN(trial, (Geometry<S, float>::crop_and_pad), x, box, margins, mode, out);
    };
    constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
    expect_refusal([&] { crop({5, 0, 4, 4}); },
                   "Crop: the box (x 5, y 0, width 4, height 4) is not inside its image of extent (width 8, "
                   "height 6, depth 1)");
    for (const lf::Box box :
         {lf::Box{0, 3, 4, 4}, {-1, 0, 4, 4}, {0, -1, 4, 4}, {4, 4, -4, -4}, {kHuge, 0, kHuge, 4}})
      expect_refusal([&] { crop(box); }, "is not inside its image");
    expect_refusal([&] { crop({0, 0, 4, 3}); },
                   "operand 1 of extent (width 4, height 3, depth 1) does not fit operand 2 of shape [4, 4]");
    expect_refusal([&] { crop({0, 0, 5, 4}, {-1}); },
                   "Border: margins must be from 0 to 2147483647, but are (left -1,");
    expect_refusal([&] { crop({0, 0, 0, 4}, {4}, kReplicate); }, "has no pixel to repeat");
    expect_refusal([&] { RUN(trial, (Geometry<S, float>::bilinear), x.slice(0, 0, 0), out); },
                   "Resize: the source's width and height must be from 1 to 1048576, but it has extent "
                   "(width 8, height 0, depth 1)");
    expect_refusal([&] { RUN(trial, (Geometry<S, float>::bilinear), out, out); }, "they must be apart");
    const Ins<uint8_t> planes{untouchable<uint8_t>(trial, {2, 2})};
    expect_refusal([&] { RUN(trial, Images<S>::resize_each, planes, 1, -4, out); },
                   "Resize: width and height must be from 0 to 1048576, but are -4 and 4");
  });
}

// These are found while the chain is put together, so they need no backend.
TEST(ReadBack, RefusesWhatWouldChangeSilently) {
  std::array<uint8_t, 12> bytes{};
  const lf::PerThreadRead large{lf::View(bytes.data(), {3, 4})};
  const lf::PerThreadRead small{lf::View(bytes.data(), {2, 2})};
  expect_refusal([&] { (void)large.then(lf::Border{{}, 256}); },
                 "Border: the fill must be from 0 to 255, but is 256");
  expect_refusal([&] { lf::BatchRead(std::array{large}, 1, -1); },
                 "BatchRead: fallback must be from 0 to 255, but is -1");
  const lf::BatchRead batch{std::array{large, small}};
  expect_refusal([&] { (void)batch.then(lf::Cast<float>{}, lf::Border{{}, kReflect}); },
                 "must come directly after the BatchRead");
  const auto padded = lf::CircularBatchRead{batch, 1}.then(lf::Border{{1, 0, 0, 0}, kReflect});
  EXPECT_EQ(padded.plane_extent(0), (lf::Extent{3, 2, 1}));
}

}  // namespace
