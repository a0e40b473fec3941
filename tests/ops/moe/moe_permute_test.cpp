#include "../../shipped_ops.h"

namespace {

struct Layer {
  int64_t tokens;
  int64_t width;
  int experts;
  int64_t k;
  Values ids{};  // Random if empty, with repeats and -1.
  std::vector<int32_t> expert_map{};
  int local_experts = experts;
};

Values ids_of(const Layer& layer) {
  if (!layer.ids.empty()) return layer.ids;
  std::mt19937 engine(5);
  Values ids(layer.tokens * layer.k);
  for (double& id : ids) id = static_cast<double>(engine() % (layer.experts + 1)) - 1;
  return ids;
}

/// Permutes, checks every output, then unpermutes and checks that.
template <class T, class Id = int32_t>
void check_round_trip(Backend backend, const Layer& layer, Placement placement = {}) {
  const int64_t pairs = layer.tokens * layer.k;
  const int64_t local = layer.local_experts;
  const auto hidden = random_values<T>(layer.tokens * layer.width);
  const Values ids = ids_of(layer);
  Values experts = ids;
  for (double& id : experts)
    id = id < 0 || layer.expert_map.empty() ? id : layer.expert_map[static_cast<size_t>(id)];
  const auto permuted =
      reference::permute(to_doubles(hidden), layer.width, experts, layer.k, layer.local_experts);
  auto weights = random_values<float>(pairs, 2);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    weights[pair] = permuted.fwd_idx[pair] < 0 ? std::nanf("") : std::abs(weights[pair]);
  }
  const Values combined = layer.k == 0 ? Values(hidden.size())
                                       : reference::unpermute(permuted.rows, layer.width, permuted.fwd_idx,
                                                              to_doubles(weights), layer.k, 2.5);
  Values with_shared = to_doubles(hidden);
  std::ranges::transform(with_shared, combined, with_shared.begin(), std::plus<>());

  compare(backend, [&](Trial& trial) {
    const auto perm_h = trial.output<T>({pairs, layer.width}, placement);
    const auto offsets = trial.output<int32_t>({local}, placement);
    const auto sizes = trial.output<int32_t>({local}, placement);
    const auto bounds = trial.output<int64_t>({local + 1}, placement);
    const auto fwd_idx = trial.output<int32_t>({pairs}, placement);
    lf::MoePermuteNopadArgs args{trial.input({layer.tokens, layer.width}, hidden, placement),
                                 trial.input({layer.tokens, layer.k}, as<Id>(ids), placement),
                                 layer.experts,
                                 perm_h,
                                 offsets,
                                 sizes,
                                 bounds,
                                 fwd_idx};
    if (!layer.expert_map.empty()) args.expert_map = trial.input({layer.experts}, layer.expert_map);
    run_op(trial, args);
    trial.expect_equal(sizes, permuted.sizes);
    trial.expect_equal(offsets, Values(permuted.bounds.begin(), permuted.bounds.end() - 1));
    trial.expect_equal(bounds, permuted.bounds);
    trial.expect_equal(fwd_idx, permuted.fwd_idx);
    trial.expect_equal(perm_h, permuted.rows);

    const auto out = trial.output<T>({layer.tokens, layer.width}, placement);
    run_op(trial, lf::MoeUnpermuteArgs{perm_h, fwd_idx,
                                       trial.input({layer.tokens, layer.k}, weights, placement), out, 2.5F});
    trial.expect_close(out, combined);

    const auto shared = trial.in_place({layer.tokens, layer.width}, hidden, placement);
    run_op(trial, lf::MoeUnpermuteArgs{perm_h, fwd_idx, trial.input({layer.tokens, layer.k}, weights), shared,
                                       2.5F, shared});
    trial.expect_close(shared, with_shared);
  });
}

LANEFUSE_TEST(MoePermute, EveryWidthAndDtype) {
  for (const int64_t width : swept_lengths()) {
    for_each_float_type([&]<class T>(T) { check_round_trip<T>(backend, {3, width, 5, 3}); });
  }
}

LANEFUSE_TEST(MoePermute, EveryPlacement) {
  for (const Placement placement : kPlacements)
    check_round_trip<bf16, int64_t>(backend, {7, 264, 16, 8}, placement);
}

LANEFUSE_TEST(MoePermute, AnyNumberOfExpertsAndChoices) {
  for (const int experts : {1, 3, 128, 257, 384, 1024}) {
    for (const int64_t k : {1, 2, 7, 8, 11, 32}) check_round_trip<float>(backend, {67, 8, experts, k});
  }
}

LANEFUSE_TEST(MoePermute, AnyTokenCount) {
  for (const int64_t tokens : {0, 1, 64, 65, 4096, 20'000})
    check_round_trip<bf16>(backend, {tokens, 8, 256, 8});
  check_round_trip<bf16>(backend, {600, 7168, 256, 8});
  check_round_trip<bf16>(backend, {5, 0, 4, 2});
  check_round_trip<bf16>(backend, {5, 8, 4, 0});
}

LANEFUSE_TEST(MoePermute, EveryTokenOnOneExpertOrNone) {
  check_round_trip<fp16>(backend, {700, 16, 4, 2, Values(1400, 2)});
  check_round_trip<fp16>(backend, {700, 16, 4, 2, Values(1400, -1)});
}

LANEFUSE_TEST(MoePermute, ExpertMap) {
  check_round_trip<bf16>(backend, {.tokens = 400,
                                   .width = 24,
                                   .experts = 6,
                                   .k = 3,
                                   .expert_map = {-1, 2, -1, 0, 1, -1},
                                   .local_experts = 3});
}

/// Three tokens of 2 choices among 4 experts.
lf::MoePermuteNopadArgs small_permute(Trial& trial, const std::vector<int32_t>& ids, bool may_write) {
  const auto output = [&]<class T>(T, const lf::Dims& shape) {
    return may_write ? trial.output<T>(shape) : untouchable<T>(trial, shape);
  };
  return {trial.input({3, 1}, std::vector<float>(3, 2)),
          trial.input({3, 2}, ids),
          4,
          output(float{}, {6, 1}),
          output(int32_t{}, {4}),
          output(int32_t{}, {4}),
          output(int64_t{}, {5}),
          output(int32_t{}, {6})};
}

void expect_round_trip(Trial& trial, const std::vector<int32_t>& ids, const Values& fwd_idx,
                       const Values& tokens) {
  const auto args = small_permute(trial, ids, true);
  const auto out = trial.output<float>({3, 1});
  run_op(trial, args);
  run_op(trial, lf::MoeUnpermuteArgs{args.perm_h, args.fwd_idx,
                                     trial.input({3, 2}, std::vector<float>(6, 0.5)), out});
  trial.expect_equal(args.true_sizes.as<int32_t>(), {2, 0, 0, 1});
  trial.expect_equal(args.fwd_idx.as<int32_t>(), fwd_idx);
  trial.expect_equal(out, tokens);
}

LANEFUSE_TEST(MoePermute, PaddingIds) {
  compare(backend, [&](Trial& trial) {
    expect_round_trip(trial, {0, -1, -1, -1, 3, 0}, {0, -1, -1, -1, 2, 1}, {1, 0, 2});
  });
}

LANEFUSE_TEST(MoePermute, IndicesOutOfRangeThrowOnTheCpuAndGiveNanOnTheGpu) {
  const std::vector<int32_t> wrong{0, 4, INT32_MAX, -2, 3, 0};
  const auto unpermute = [&](Trial& trial, lf::View<float> out) {
    return lf::MoeUnpermuteArgs{trial.input<float>({4, 1}, {1, 2, 3, 4}), trial.input({6}, wrong),
                                trial.input({3, 2}, std::vector<float>(6, 1)), out};
  };
  run_alone(backend, [&](Trial& trial) {
    if (backend == Backend::kCuda) {
      expect_round_trip(trial, wrong, {0, -2, -2, -2, 2, 1}, {reference::kNan, reference::kNan, 2});
      const auto out = trial.output<float>({3, 1});
      run_op(trial, unpermute(trial, out));
      return trial.expect_equal(out, {reference::kNan, reference::kNan, 5});
    }
    expect_refusal([&] { run_op(trial, small_permute(trial, wrong, false)); },
                   "moe_permute_nopad: topk_ids[0, 1] must be -1 or from 0 to 3, but is 4");
    expect_refusal([&] { run_op(trial, unpermute(trial, untouchable<float>(trial, {3, 1}))); },
                   "moe_unpermute: fwd_idx[1] must be -1 or from 0 to 3, but is 4");
  });
}

LANEFUSE_TEST(MoePermute, RefusesBadInputBeforeWriting) {
  compare(backend, [&](Trial& trial) {
    const auto good = small_permute(trial, {0, 1, 2, 3, 0, 1}, false);
    const auto refuses = [&](const auto& spoil, const char* text) {
      expect_op_refusal(trial, good, spoil, text);
    };
    refuses([&](auto& a) { a.num_experts = 0; },
            "moe_permute_nopad: num_experts must be 1 or more, but is 0");
    refuses([&](auto& a) { a.num_experts = 1025; }, "num_experts must be from 1 to 1024, but is 1025");
    refuses([&](auto& a) { a.num_experts = 5; }, "true_offsets must have shape [5], but has [4]");
    refuses([&](auto& a) { a.topk_ids = untouchable<int32_t>(trial, {2, 3}); },
            "topk_ids must have shape [3, 3], but has [2, 3]");
    refuses([&](auto& a) { a.topk_ids = untouchable<float>(trial, {3, 2}); },
            "topk_ids must have dtype i32 or i64");
    refuses([&](auto& a) { a.perm_h = untouchable<float>(trial, {5, 1}); },
            "perm_h must have shape [6, 1], but has [5, 1]");
    refuses([&](auto& a) { a.expert_map = untouchable<int32_t>(trial, {3}); },
            "expert_map must have shape [4]");
    refuses([&](auto& a) { a.true_sizes = a.true_offsets; }, "overlaps true_offsets");

    const auto rows = good.perm_h.as<float>();
    const lf::MoeUnpermuteArgs unpermute{rows, trial.input({6}, std::vector<int32_t>(6)),
                                         untouchable<float>(trial, {3, 2}),
                                         untouchable<float>(trial, {3, 1})};
    expect_op_refusal(trial, unpermute, [&](auto& a) { a.out = rows.slice(0, 0, 3); }, "overlaps rows");
    expect_op_refusal(
        trial, unpermute, [&](auto& a) { a.fwd_idx = good.true_sizes; },
        "moe_unpermute: fwd_idx must have shape [6], but has [4]");
    expect_op_refusal(
        trial, unpermute, [&](auto& a) { a.weights = untouchable<bf16>(trial, {3, 2}); },
        "weights must have dtype f32");
    expect_op_refusal(
        trial, unpermute, [&](auto& a) { a.shared_output = rows; },
        "shared_output must have shape [3, 1], but has [6, 1]");
  });
}

}  // namespace
