#include "../../shipped_ops.h"
#include "shipped_attention.h"

namespace {

LANEFUSE_TEST(AttentionRefusal, WrongShapesAndOptions) {
  run_alone(backend, [](Trial& trial) {
    const auto zeros = [&]<class T = bf16>(const lf::Dims& shape, T /*type*/ = {}) {
      return trial.input(shape, std::vector<T>(count_of(shape)));
    };
    lf::AttentionArgs good{zeros({2, 3, 4, 8}), zeros({2, 5, 2, 8}), zeros({2, 5, 2, 8}),
                           untouchable<bf16>(trial, {2, 3, 4, 8})};
    good.scratch = trial.scratch(scratch_bytes(good));
    const auto expect = [&](const std::string& text, const auto& spoil) {
      expect_op_refusal(trial, good, spoil, "attention: " + text);
    };
    using Args = lf::AttentionArgs;
    expect("q's 4 heads must be a multiple of k's 3", [&](Args& a) { a.k = a.v = zeros({2, 5, 3, 8}); });
    expect("q's 4 heads must be a multiple of k's 0", [&](Args& a) { a.k = a.v = zeros({2, 5, 0, 8}); });
    expect("k must have shape [2, 5, 2, 8], but has [2, 5, 2, 9]",
           [&](Args& a) { a.k = zeros({2, 5, 2, 9}); });
    expect("v must have shape [2, 5, 2, 8], but has [2, 6, 2, 8]",
           [&](Args& a) { a.v = zeros({2, 6, 2, 8}); });
    expect("v must have dtype bf16", [&](Args& a) { a.v = zeros({2, 5, 2, 8}, 0.0F); });
    expect("a head may have at most 256 columns, but q has shape [2, 3, 4, 257]", [&](Args& a) {
      a.q = zeros({2, 3, 4, 257});
      a.k = a.v = zeros({2, 5, 2, 257});
    });
    expect("q must have shape [batch, queries, heads, D], but has [3, 4, 8]",
           [&](Args& a) { a.q = zeros({3, 4, 8}); });
    expect("q must have shape [tokens, heads, D] with query_starts",
           [&](Args& a) { a.query_starts = zeros({3}, 0); });
    expect("without page_table, k must hold 2 sequences as q does, but has shape [1, 5, 2, 8]",
           [&](Args& a) { a.k = a.v = zeros({1, 5, 2, 8}); });
    expect("lengths must have shape [2], but has [3]", [&](Args& a) { a.lengths = zeros({3}, 0); });
    expect("key_starts must have shape [2], but has [1]", [&](Args& a) { a.key_starts = zeros({1}, 0); });
    expect("page_table must have shape [2, 4], but has [3, 4]",
           [&](Args& a) { a.page_table = zeros({3, 4}, 0); });
    expect("sinks must have shape [4], but has [2]", [&](Args& a) { a.sinks = zeros({2}); });
    expect("window must be 1 or more, but is 0", [](Args& a) { a.window = 0; });
    expect("window is 4, but needs causal", [](Args& a) {
      a.window = 4;
      a.causal = false;
    });
    expect("softcap must be positive and finite, but is 0", [](Args& a) { a.softcap = 0.0F; });
    expect("scale must be finite, but is inf", [](Args& a) { a.scale = INFINITY; });
    expect("scratch", [](Args& a) { a.scratch = {}; });
    expect("out", [](Args& a) { a.q = a.out; });
  });
}

/// Two sequences of two queries, in pages of 4.
struct Indices {
  std::vector<int64_t> lengths{6, 5};
  std::vector<int64_t> pages{0, 1, 2, 3};
  std::vector<int64_t> query_starts{0, 2, 4};
  std::vector<int64_t> key_starts{0, 0};
};

/// Where the CPU throws, the GPU gives NaN for the queries that are `spoilt`, and the mean of ones for the
/// others.
void expect_wrong_data(Backend backend, const Indices& indices, const std::string& text,
                       std::array<bool, 4> spoilt) {
  run_alone(backend, [&](Trial& trial) {
    const auto ones = [&](const lf::Dims& shape) {
      return trial.input(shape, as<bf16>(Values(count_of(shape), 1)));
    };
    lf::Attention<bf16> call{
        ones({4, 1, 8}), ones({4, 4, 1, 8}), ones({4, 4, 1, 8}),
        backend == Backend::kCpu ? untouchable<bf16>(trial, {4, 1, 8}) : trial.output<bf16>({4, 1, 8})};
    call.lengths = trial.input({2}, indices.lengths);
    call.page_table = trial.input({2, 2}, indices.pages);
    call.query_starts = trial.input({3}, indices.query_starts);
    call.key_starts = trial.input({2}, indices.key_starts);
    if (backend == Backend::kCpu)
      return expect_refusal([&] { results_of(trial, call, kShipped); }, "attention: " + text);
    Values expected;
    for (const bool is_spoilt : spoilt) expected.insert(expected.end(), 8, is_spoilt ? NAN : 1);
    EXPECT_TRUE(have_same_bits(results_of(trial, call, kShipped), expected)) << text;
    if (indices.query_starts == Indices{}.query_starts) {
      EXPECT_TRUE(have_same_bits(results_of(trial, unpacked(call, 2), kShipped), expected)) << text;
    }
  });
}

LANEFUSE_TEST(AttentionRefusal, ALengthStartOrPageOutOfRangeIsNoPlausibleNumber) {
  constexpr int64_t kHuge = (int64_t{1} << 32) + 1;
  const std::array second{false, false, true, true};
  for (const int64_t length : {int64_t{-1}, int64_t{9}, kHuge, INT64_MAX, INT64_MIN}) {
    expect_wrong_data(backend, {.lengths = {6, length}},
                      lf::detail::join("lengths[1] = ", length,
                                       " keys from key_starts[1] = 0 are no range within a "
                                       "sequence's 8 slots"),
                      second);
  }
  for (const int64_t start : {int64_t{-1}, int64_t{4}, kHuge, INT64_MAX, INT64_MIN}) {
    expect_wrong_data(backend, {.key_starts = {0, start}},
                      lf::detail::join("lengths[1] = 5 keys from key_starts[1] = ", start), second);
  }
  for (const int64_t page : {int64_t{-1}, int64_t{4}, kHuge}) {
    expect_wrong_data(backend, {.pages = {0, 1, 2, page}},
                      lf::detail::join("page_table[1, 1] is ", page, ", but k has 4 pages"),
                      {false, false, false, true});
  }
  for (const auto& starts :
       {std::vector<int64_t>{1, 2, 4}, {0, 3, 2}, {0, 2, 5}, {0, -1, 4}, {0, kHuge, kHuge}}) {
    expect_wrong_data(backend, {.query_starts = starts},
                      "query_starts must rise from 0 to at most q's 4 tokens, but", {true, true, true, true});
  }
}

}  // namespace
