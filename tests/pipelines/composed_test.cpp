#include <deque>

#include "support.h"

namespace {

LANEFUSE_TEST(Planar, SplitAndPack) {
  for (const int64_t width : kWidths) {
    for (const Placement placement : kPlacements) {
      compare(backend, [&](Trial& trial) {
        const auto rgb = random_input<Bytes<3>>(trial, {2, 3, width});
        const auto split = trial.output<float>({2, 3, 3, width}, placement);
        RUN(trial, Composed<S>::split, rgb, split);
        const auto planes = random_input<uint8_t>(trial, {2, 5, 3, width}, placement).slice(1, 1, 5);
        const auto packed = trial.output<Bytes<4>>({2, 3, width});
        RUN(trial, Composed<S>::pack, planes, packed);
        for (int64_t n = 0; n < 2; ++n) {
          trial.expect_equal(split.slice(0, n, n + 1),
                             reference::planar(image_of(trial, rgb.slice(0, n, n + 1))));
          trial.expect_equal(planes.slice(0, n, n + 1),
                             reference::planar(image_of(trial, packed.slice(0, n, n + 1))));
        }
      });
    }
  }
}

LANEFUSE_TEST(Then, ChainsNestAndStillWorkInPlaceAndBroadcast) {
  for (const int64_t width : kWidths) {
    for (const int64_t rows_of_b : {1, 3}) {
      compare(backend, [&](Trial& trial) {
        const auto a = trial.in_place({3, width}, random_values<float>(3 * width));
        const auto b = random_input<float>(trial, {rows_of_b, width}, {.misalignment = rows_of_b - 1}, 2);
        Values exact = doubles_of(trial, a);
        const Values factors = doubles_of(trial, b.broadcast_to(a.shape()));
        for (size_t i = 0; i < exact.size(); ++i) exact[i] = (exact[i] + 1) * 2 * factors[i] - 3;
        RUN(trial, Composed<S>::nested, a, b, a);
        trial.expect_close(a, exact);
      });
    }
  }
}

LANEFUSE_TEST(Then, AWriteInMidChainPassesOnWhatItStored) {
  for (const int64_t width : kWidths) {
    compare(backend, [&](Trial& trial) {
      const auto x = trial.input({2, width}, std::vector<float>(2 * width, 1));
      const auto factor = trial.input({width}, std::vector<float>(width, 3));
      const auto third = trial.output<bf16>({2, width});
      const auto out = trial.output<float>({2, width});
      RUN(trial, Composed<S>::write_midway, x, third, factor, out);
      trial.expect_equal(third, Values(2 * width, 0.333984375));
      trial.expect_equal(out, Values(2 * width, 1.001953125));
    });
  }
}

LANEFUSE_TEST(Batch, EachPlaneHasItsOwnSizeAndParameters) {
  for (const int64_t width : kWidths) {
    for (int64_t used = 0; used <= 3; ++used) {
      compare(backend, [&](Trial& trial) {
        Ins<float> from;
        Outs<float> to;
        for (const lf::Dims& shape : {lf::Dims{4, 3}, {2, width}, {5, width + 4}}) {
          from.push_back(random_input<float>(trial, shape));
          to.push_back(trial.output<float>(shape, {.row_padding = 4}));
        }
        RUN(trial, Composed<S>::batch_to_batch, from, used, to);
        for (int z = 0; z < 3; ++z)
          trial.expect_close(to[z], mapped(doubles_of(trial, from[z]), [&](double value) {
                               return (z < used ? value * (z + 1) : -1) + 10 * z;
                             }));
      });
    }
  }
}

LANEFUSE_TEST(Batch, WorksInPlaceWithOneRowForAllAndDividesItsPadding) {
  compare(backend, [&](Trial& trial) {
    const auto wide = trial.in_place({2, 19}, std::vector<int32_t>(38, 10));
    const auto narrow = trial.in_place<int32_t>({1, 3}, {7, INT32_MIN / 2, -7});
    const auto weight = trial.input({19}, std::vector<int32_t>(19, 2));
    const Ins<int32_t> divisors{trial.input({2, 19}, std::vector<int32_t>(38, 3)),
                                trial.input<int32_t>({1, 3}, {0, -1, 4})};
    RUN(trial, Composed<S>::weigh_and_divide, {wide, narrow}, weight, divisors, {wide, narrow});
    trial.expect_equal(wide, Values(38, 6));
    trial.expect_equal(narrow, {0, INT32_MIN, -3});
    const auto refuses = [&](const Ins<int32_t>& from, In<int32_t> factors, const std::string& text) {
      const Outs<int32_t> to{wide, narrow};
      expect_refusal([&] { RUN(trial, Composed<S>::weigh_and_divide, from, factors, divisors, to); }, text);
    };
    refuses({wide, narrow}, weight.slice(0, 0, 18), "operand 2 of shape [18] does not fit operand 1");
    refuses({wide, wide.slice(0, 0, 1).slice(1, 0, 3)}, weight, "overlaps plane 1 of operand 1");
  });
}

LANEFUSE_TEST(PerPlane, ChainsDifferInStepsTypesAndSizes) {
  for (const int64_t width : kWidths) {
    for (const int64_t planes : {0, 2}) {
      compare(backend, [&](Trial& trial) {
        const auto a = trial.in_place({planes, 3, width}, random_values<float>(planes * 3 * width));
        const auto b = random_input<Bytes<3>>(trial, {2, 5, 80});
        const auto grey = trial.output<float>({2, 5, 80});
        const Values sums = mapped(doubles_of(trial, a), [](double value) { return value + 1; });
        RUN(trial, Composed<S>::per_plane, a, a, b, grey);
        trial.expect_close(a, sums);
        const Image rgb = image_of(trial, b);
        trial.expect_close(grey, reference::draw(80, 10, 1, [&](int64_t x, int64_t y, int /*c*/) {
                                   return 0.299 * rgb.at(x, y, 0) + 0.587 * rgb.at(x, y, 1) +
                                          0.114 * rgb.at(x, y, 2);
                                 }).values);
      });
    }
  }
}

template <class T>
void check_circular_tensor(Backend backend, const lf::Dims& shape, const lf::Dims& frame_shape,
                           lf::FrameOrder order) {
  compare(backend, [&](Trial& trial) {
    trial.run([&]<class S>(S stream, TF fusion) {
      lf::CircularTensor<float> tensor(stream, shape, order);
      std::deque<Values> frames(shape[0], Values(tensor.frames().size() / shape[0]));
      for (unsigned update = 0; update < shape[0] + 2; ++update) {
        const auto frame = random_input<T>(trial, frame_shape, {}, update);
        Composed<S>::push(stream, fusion, tensor, frame);
        frames.pop_back();
        frames.push_front(
            mapped(reference::planar(image_of(trial, frame)), [](double value) { return 2 * value; }));
        Values exact;
        for (int64_t i = 0; i < shape[0]; ++i)
          reference::append(exact, frames[order == lf::FrameOrder::kNewestFirst ? i : shape[0] - 1 - i]);
        ASSERT_EQ(to_doubles(tensor.frames().to_vector(stream)), exact)
            << shape << " after update " << update;
      }
    });
  });
}

LANEFUSE_TEST(CircularTensor, HoldsTheLastFramesInOrder) {
  for (const auto order : {lf::FrameOrder::kNewestFirst, lf::FrameOrder::kOldestFirst}) {
    for (const int64_t width : kWidths) {
      check_circular_tensor<float>(backend, {3, width}, {width}, order);
      check_circular_tensor<float>(backend, {1, 2, width}, {2, width}, order);
      check_circular_tensor<float>(backend, {4, 2, 3, width}, {2, 3, width}, order);
      check_circular_tensor<Bytes<3>>(backend, {4, 3, 5, width}, {5, width}, order);
    }
  }
}

LANEFUSE_TEST(Composition, RefusesBadInputBeforeWriting) {
  compare(backend, [&](Trial& trial) {
    const auto x = untouchable<float>(trial, {4, 8});
    const auto rgb = untouchable<Bytes<3>>(trial, {4, 8});
    const auto out = untouchable<float>(trial, {3, 4, 8});
    const auto plane = [&](int64_t z) { return out.slice(0, z, z + 1); };
    expect_refusal([&] { RUN(trial, Composed<S>::split, rgb, out.slice(0, 0, 2)); },
                   "TensorSplit: the view must have shape [..., 3, height, width], but has [2, 4, 8]");
    expect_refusal([&] { RUN(trial, Composed<S>::split, rgb, out.slice(2, 0, 7)); }, "does not fit");
    expect_refusal(
        [&] { RUN(trial, Composed<S>::nested, x, x.slice(1, 0, 7), plane(0)); },
        "chain: operand 3 of extent (width 7, height 4, depth 1) does not fit operand 1 of shape [4, 8]");
    expect_refusal(
        [&] {
          RUN(trial, Composed<S>::batch_to_batch, Ins<float>(3, x), 3,
              {plane(0), plane(1).slice(1, 0, 3), plane(2)});
        },
        "plane 1 has extent (width 8, height 4, depth 1) in operand 1, but (width 8, height 3, depth 1) in "
        "operand 2");
    expect_refusal(
        [&] { RUN(trial, Composed<S>::per_plane, x, plane(0), rgb, plane(1).slice(2, 0, 7)); },
        "execute_per_plane: operand 1 of chain 2 of shape [4, 8] does not fit operand 3 of chain 2");
    expect_refusal([&] { RUN(trial, Composed<S>::per_plane, plane(1), plane(0), rgb, plane(1)); },
                   "overlaps operand 1 of chain 1");
    trial.run([&]<class S>(S stream, TF fusion) {
      expect_refusal([&] { lf::CircularTensor<float>(stream, {0, 4}); },
                     "CircularTensor: shape must be [frames, ...] with at least one frame, but is [0, 4]");
      lf::CircularTensor<float> tensor(stream, {2, 3, 8});
      expect_refusal(
          [&] { Composed<S>::push(stream, fusion, tensor, x); },
          "have extent (width 8, height 3, depth 1), but the new one has (width 8, height 4, depth 1)");
      expect_refusal([&] { Composed<S>::push(stream, fusion, tensor, rgb); }, "[..., 3, height, width]");
      expect_refusal([&] { Composed<S>::push(stream, fusion, tensor, tensor.frames().slice(0, 0, 1)); },
                     "they must be apart");
    });
  });
}

}  // namespace
