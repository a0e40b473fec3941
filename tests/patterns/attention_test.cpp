#include "../ops/attention/attention_support.h"
#include "attention_kernels.h"

namespace {

/// With the documents that start at these positions.
struct Documents {
  Text<float> text{{2, 1, 16}, 1100};
  std::vector<int32_t> of_position = std::vector<int32_t>(text.length);

  explicit Documents(const std::vector<int64_t>& starts) {
    for (const int64_t start : starts)
      std::fill(of_position.begin() + start, of_position.end(), static_cast<int32_t>(start));
    text.options.change = [all = of_position](double score, int64_t head, int64_t position, int64_t key) {
      const bool is_seen = all[key] == all[position] && (head % 2 == 0 || key % 2 == 0);
      return is_seen ? score / 2 + (key % 4 == 0 ? 1 : 0) : -HUGE_VAL;
    };
  }

  auto launch(Trial& trial, TF fusion) const {
    return [fusion, view = trial.input({text.length}, of_position)]<class Stream>(Stream stream,
                                                                                  const auto&... rest) {
      AttentionKernels<Stream>::in_documents(stream, fusion, rest..., view);
    };
  }
};

LANEFUSE_TEST(AttentionSteps, MasksAndChangesComposeInOrder) {
  const Documents documents({31, 300, 511, 1030});
  const Values exact = documents.text.exact({{0, 1100}});
  compare_products(backend, [&](Trial& trial) {
    expect_any_cut_alike(trial, documents.text, documents.launch(trial, TF::ENABLED));
    const auto call = documents.text.call(trial, {{0, 1100}});
    const Values unfused = results_of(trial, call, documents.launch(trial, TF::DISABLED));
    EXPECT_TRUE(have_same_bits(results_of(trial, call, documents.launch(trial, TF::ENABLED)), unfused));
    trial.expect_close_after_gemm(call.out, exact);
  });
}

LANEFUSE_TEST(AttentionSteps, ABlockThatAMaskHidesIsSkipped) {
  Documents documents({640});
  const std::vector<Chunk> chunks{{640, 700}, {1099, 1100}};
  const Values exact = documents.text.exact(chunks);
  std::fill_n(documents.text.v.begin(), 640 * documents.text.key_size(),
              NAN);  // A weight of 0 would keep these.
  compare_products(backend, [&](Trial& trial) {
    const auto call = documents.text.call(trial, chunks);
    results_of(trial, call, documents.launch(trial, TF::ENABLED));
    trial.expect_close_after_gemm(call.out, exact);
  });
}

LANEFUSE_TEST(AttentionSteps, AStepsViewsAreChecked) {
  run_alone(backend, [](Trial& trial) {
    const Documents documents({});
    const auto call = documents.text.call(trial, {{0, 4}});
    const auto launch = [&]<class Stream>(Stream stream, const auto&... rest) {
      const In<int32_t> output(reinterpret_cast<const int32_t*>(call.out.data()), {4}, call.out.device());
      AttentionKernels<Stream>::in_documents(stream, TF::ENABLED, rest..., output);
    };
    expect_refusal([&] { results_of(trial, call, launch); },
                   "execute_attention: operand 2 (shape [4], strides [1], at");
  });
}

}  // namespace
