#include "support.h"

namespace {

using enum lf::Direction;

int64_t turned(int64_t z, Turn turn, int64_t depth) {
  return ((turn.first + (turn.direction == kAscending ? z : -z)) % depth + depth) % depth;
}

template <class T>
void expect_brightened(Trial& trial, In<T> x, Out<T> out) {
  const Values exact = mapped(doubles_of(trial, x), [](double value) {
    return std::integral<lf::detail::ChannelOf<T>> ? std::min(value + 200, 255.0)
                                                   : static_cast<float>(value + 200);
  });
  RUN(trial, (Memory<S, T>::brighten), x, out);
  trial.expect_equal(out, exact);
}

LANEFUSE_TEST(PerThread, EveryTypeWidthAndPlacement) {
  for_each_element_type([&]<class T>(T) {
    for (const int64_t width : kWidths) {
      for (const Placement placement : kPlacements) {
        compare(backend, [&](Trial& trial) {
          const lf::Dims shape{2, 3, width};
          expect_brightened(trial, random_input<T>(trial, shape, placement), trial.output<T>(shape));
          expect_brightened(trial, random_input<T>(trial, shape), trial.output<T>(shape, placement));
          const auto both = trial.in_place(shape, random_pixels<T>(6 * width), placement);
          expect_brightened<T>(trial, both, both);
        });
      }
    }
  });
}

LANEFUSE_TEST(PerThread, PixelsOfAViewOfChannels) {
  compare(backend, [&](Trial& trial) {
    const auto rgba = random_input<uint8_t>(trial, {4, 33, 4});
    const auto out = trial.output<uint8_t>({4, 33, 3});
    expect_brightened(trial, lf::as_pixels<3>(rgba.slice(-1, 0, 3).flip(1)), lf::as_pixels<3>(out));
  });
}

LANEFUSE_TEST(Tensor, WidthsThatNoVectorDivides) {
  for_each_element_type([&]<class T>(T) {
    // The last is large enough for streaming stores in the widest types.
    for (const lf::Dims& shape : {lf::Dims{3, 5, 1}, {3, 5, 7}, {2, 16, 77}, {0, 2, 3}, {3, 600, 601}}) {
      compare(backend, [&](Trial& trial) {
        const auto x = random_input<T>(trial, shape);
        const auto out = trial.output<AsFloat<T>>(shape);
        RUN(trial, (Memory<S, T>::halve), x, out);
        trial.expect_equal(out, mapped(doubles_of(trial, x), [](double value) { return value / 2; }));
      });
    }
  });
}

template <class T>
void check_stack(Backend backend, int64_t width, Placement placement, int64_t used, Turn turn, Turn again,
                 Turn written) {
  compare(backend, [&](Trial& trial) {
    const Ins<T> planes{random_input<T>(trial, {3, width}, placement, 1),
                        random_input<T>(trial, {2, width / 2}, placement, 2),
                        random_input<T>(trial, {1, width - 1}, {}, 3),
                        random_input<T>(trial, {3, width}, {}, 4)};
    const auto out = trial.output<T>({4, 3, width});
    RUN(trial, (Memory<S, T>::stack), planes, used, turn, again, written, out);
    for (int64_t z = 0; z < 4; ++z) {
      const int64_t from = turned(turned(z, again, 4), turn, 4);
      const int64_t to = turned(z, written, 4);
      const Image image =
          from < used ? image_of(trial, planes[from]) : Image{0, 0, lf::detail::kChannelsOf<T>, {}};
      trial.expect_equal(out.slice(0, to, to + 1), reference::crop(image, {0, 0, width, 3}, 7).values);
    }
  });
}

LANEFUSE_TEST(Batch, ReadsMixedSizesThroughNestedCircles) {
  for_each_element_type([&]<class T>(T) {
    for (const int64_t width : kWidths) {
      for (const Placement placement : kPlacements)
        check_stack<T>(backend, width, placement, 3, {1, kAscending}, {2, kDescending}, {3, kAscending});
    }
    for (int64_t used = 0; used <= 4; ++used)
      check_stack<T>(backend, 32, {}, used, {-5, kDescending}, {used, kAscending}, {1'000'001, kDescending});
  });
}

template <class T>
void check_unstack(Backend backend, int64_t width, Placement placement, Turn read, Turn written) {
  compare(backend, [&](Trial& trial) {
    const auto x = random_input<T>(trial, {4, 3, width});
    const Outs<T> planes{trial.output<T>({2, width - 1}, placement), trial.output<T>({3, width}, placement),
                         trial.output<T>({1, width / 2}), untouchable<T>(trial, {3, width})};
    RUN(trial, (Memory<S, T>::unstack), x, read, written, planes, 3);
    for (int64_t z = 0; z < 4; ++z) {
      const int64_t from = turned(z, read, 4);
      const int64_t to = turned(z, written, 4);
      if (to == 3) continue;
      const lf::Extent size = planes[to].extent();
      trial.expect_equal(planes[to], reference::crop(image_of(trial, x.slice(0, from, from + 1)),
                                                     {0, 0, size.width, size.height})
                                         .values);
    }
  });
}

LANEFUSE_TEST(Batch, WritesNoPlanePastItsExtent) {
  for_each_element_type([&]<class T>(T) {
    for (const int64_t width : kWidths) {
      for (const Placement placement : kPlacements)
        check_unstack<T>(backend, width, placement, {1, kDescending}, {2, kAscending});
      check_unstack<T>(backend, width, {}, {7, kAscending}, {0, kDescending});
    }
  });
}

LANEFUSE_TEST(Memory, RefusesBadInputBeforeWriting) {
  compare(backend, [&](Trial& trial) {
    const auto x = untouchable<float>(trial, {2, 3, 8});
    const auto out = untouchable<float>(trial, {2, 3, 8});
    const auto plane = x.slice(0, 0, 1);
    const Turn none{0, kAscending};
    const auto stack = [&](const Ins<float>& planes, int64_t used, const Out<float>& to) {
      RUN(trial, (Memory<S, float>::stack), planes, used, none, none, none, to);
    };
    expect_refusal([&] { stack({plane, plane}, 3, out); },
                   "BatchRead: used must be from 0 to the batch size 2, but is 3");
    expect_refusal([&] { stack({plane, plane}, -1, out); }, "but is -1");
    expect_refusal([&] { stack(Ins<float>(33, plane), 2, out); },
                   "BatchRead: there is room for 32 planes, but 33 were given");
    expect_refusal([&] { stack({plane, x}, 2, out); },
                   "must be one plane, but number 1 has extent (width 8, height 3, depth 2)");
    expect_refusal([&] { stack({plane, plane, plane}, 2, out); },
                   "operand 1 of extent (width 8, height 3, depth 3) does not fit operand 2 of extent (width "
                   "8, height 3, depth 2)");
    expect_refusal([&] { stack({plane.slice(2, 0, 7), plane}, 1, out); }, "does not fit");
    expect_refusal([&] { stack({plane, out.slice(0, 1, 2)}, 2, out); }, "they must be apart");
    expect_refusal([&] { stack({plane, {nullptr, {3, 8}, x.device()}}, 2, out); },
                   "plane 1 of operand 1 of shape [3, 8] has a null pointer");
    expect_refusal([&] { stack({plane, {x.data(), {3, 8}, lf::Device::cuda(9)}}, 2, out); }, "is on cuda:9");
    expect_refusal(
        [&] {
          RUN(trial, (Memory<S, float>::unstack), x, none, none, Outs<float>(2, out.slice(0, 0, 1)), 2);
        },
        "overlaps");
    expect_refusal(
        [&] {
          RUN(trial, (Memory<S, float>::unstack), x, none, none, Outs<float>(2, out.slice(0, 0, 1)), 3);
        },
        "BatchWrite: used must be");
    expect_refusal([&] { RUN(trial, (Memory<S, float>::halve), x.slice(2, 0, 4), out); },
                   "TensorRead: the view must be dense, but has shape [2, 3, 4] and strides [24, 8, 1]");
    const lf::View<Bytes<3>> crowded(reinterpret_cast<Bytes<3>*>(out.data()), {4}, {2}, out.device());
    expect_refusal(
        [&] { RUN(trial, (Memory<S, Bytes<3>>::brighten), untouchable<Bytes<3>>(trial, {4}), crowded); },
        "overlaps itself");
    expect_refusal(
        [&] { (void)lf::as_pixels<3>(x); },
        "as_pixels: the last dimension must be 3 channels with stride 1, but the view has shape [2, 3, 8]");
  });
}

}  // namespace
