#include "case.h"

#include <lanefuse/ops/moe/fused_topk.h>
#include <lanefuse/ops/moe/moe_permute_nopad.h>
#include <lanefuse/ops/moe/moe_unpermute.h>
#include <lanefuse/ops/norm/fused_add_rms_norm.h>
#include <lanefuse/ops/scan/cumsum.h>

#include "../tests/reference.h"

namespace bench {
namespace {

using lf::testing::random_values;
using lf::testing::to_doubles;
using reference::Values;

constexpr int kExperts = 256;
constexpr int kChoices = 8;
constexpr int64_t kTopKBytesPerToken = kExperts * 4 + kChoices * 8;

template <class T>
using Shared = std::shared_ptr<const std::vector<T>>;

template <class T>
Shared<T> share(std::vector<T> values) {
  return std::make_shared<const std::vector<T>>(std::move(values));
}

/// Repeats after a prime number of values, as drawing hundreds of megabytes would take longer than timing them.
template <class T>
Shared<T> random(int64_t count, unsigned seed) {
  std::vector<T> values = random_values<T>(std::min<int64_t>(count, 1'048'573), seed);
  const size_t period = values.size();
  values.resize(static_cast<size_t>(count));
  for (size_t i = period; i < values.size(); ++i) values[i] = values[i - period];
  return share(std::move(values));
}

/// Makes a call's buffers and keeps them alive.
template <class Stream>
class Arena {
 public:
  explicit Arena(Stream on) : stream(on) {}

  template <class T>
  lf::View<T> input(const lf::Dims& shape, const Shared<T>& values) {
    return hold(lf::Buffer<T>(stream, shape, *values));
  }
  template <class T>
  lf::View<T> output(const lf::Dims& shape) {
    return hold(lf::Buffer<T>(stream, shape));
  }
  template <class Args>
  Args with_scratch(Args args) {
    args.scratch = hold(lf::make_scratch(stream, args));
    return args;
  }

  /// The output that is checked.
  template <class T>
  lf::View<T> result(const lf::Dims& shape) {
    const auto buffer = std::make_shared<lf::Buffer<T>>(stream, shape);
    download_ = [on = stream, buffer] { return to_doubles(buffer->to_vector(on)); };
    return *buffer;
  }

  Call call(const std::function<void()>& run) const {
    return {[run, buffers = buffers_] { run(); }, download_};
  }

  Stream stream;

 private:
  template <class T>
  lf::View<T> hold(lf::Buffer<T> buffer) {
    const lf::View<T> view = buffer;
    buffers_.push_back(std::make_shared<lf::Buffer<T>>(std::move(buffer)));
    return view;
  }

  std::vector<std::shared_ptr<void>> buffers_;
  std::function<Values()> download_;
};

/// `prepare(arena)` places the arguments and returns the function to time. The result has rows of `width` T.
template <class T, class Prepare>
Problem problem(int64_t width, const Prepare& prepare, const std::function<Values()>& exact) {
  const auto on_stream = [prepare](auto stream) {
    Arena arena(stream);
    return arena.call(prepare(arena));
  };
  return {[on_stream](BuiltStream stream) { return std::visit(on_stream, stream); },
          [=](const Values& got) { return lf::testing::worst_error<T>(got, exact(), static_cast<size_t>(width)).over_bound; }};
}

template <class MakeProblem>
Case named(const char* op, int64_t rows, int64_t width, lf::DType dtype, int64_t bytes, const MakeProblem& make) {
  return {lf::detail::join(op, '/', rows, 'x', width, '/', dtype), bytes,
          [=] { return dtype == lf::DType::f32 ? make(float{}) : make(lf::bf16{}); }};
}

int64_t bytes_of(int64_t elements, lf::DType dtype) { return elements * static_cast<int64_t>(lf::size_of(dtype)); }

Shared<float> random_logits(int64_t tokens) { return random<float>(tokens * kExperts, 7); }

reference::Routing route(const Shared<float>& logits) { return reference::top_k(to_doubles(*logits), kExperts, kChoices, false, true); }

template <class T>
Shared<T> converted(const Values& values) {
  return share(std::vector<T>(values.begin(), values.end()));
}

lf::FusedTopKArgs topk_args(auto& arena, int64_t tokens, const Shared<float>& logits, lf::View<float> weights) {
  return {.logits = arena.input({tokens, kExperts}, logits),
          .weights = weights,
          .ids = arena.template output<int32_t>({tokens, kChoices}),
          .top_k = kChoices,
          .renormalize = true};
}

lf::MoePermuteNopadArgs permute_args(auto& arena, lf::ConstAnyView hidden, lf::ConstAnyView ids, lf::AnyView perm_h) {
  return arena.with_scratch(lf::MoePermuteNopadArgs{
      .hidden = hidden,
      .topk_ids = ids,
      .num_experts = kExperts,
      .perm_h = perm_h,
      .true_offsets = arena.template output<int32_t>({kExperts}),
      .true_sizes = arena.template output<int32_t>({kExperts}),
      .expert_first_token_offset = arena.template output<int64_t>({kExperts + 1}),
      .fwd_idx = arena.template output<int32_t>({ids.extent().elements()})});
}

}  // namespace

Case fused_add_rms_norm_case(int64_t rows, int64_t width, lf::DType dtype) {
  return named("norm/fused_add_rms_norm", rows, width, dtype, bytes_of((4 * rows + 1) * width, dtype), [=]<class T>(T) {
    const auto x = random<T>(rows * width, 1);
    const auto residual = random<T>(rows * width, 2);
    const auto weight = random<T>(width, 3);
    const auto prepare = [=](auto& arena) {
      const lf::FusedAddRmsNormArgs args{.x = arena.input({rows, width}, x),
                                         .residual = arena.input({rows, width}, residual),
                                         .weight = arena.input({width}, weight),
                                         .y = arena.template result<T>({rows, width}),
                                         .residual_out = arena.template output<T>({rows, width})};
      return [args, stream = arena.stream] { lf::fused_add_rms_norm(stream, args); };
    };
    return problem<T>(width, prepare, [=] {
      const reference::Format format = dtype == lf::DType::f32 ? reference::kF32 : reference::kBf16;
      return reference::rms_norm(reference::rounded_sum(to_doubles(*x), to_doubles(*residual), format), to_doubles(*weight));
    });
  });
}

Case cumsum_case(int64_t rows, int64_t width, lf::DType dtype) {
  return named("scan/cumsum", rows, width, dtype, bytes_of(2 * rows * width, dtype), [=]<class T>(T) {
    const auto x = random<T>(rows * width, 1);
    const auto prepare = [=](auto& arena) {
      const auto args = arena.with_scratch(lf::CumsumArgs{.x = arena.input({rows, width}, x), .out = arena.template result<T>({rows, width})});
      return [args, stream = arena.stream] { lf::cumsum(stream, args); };
    };
    return problem<T>(width, prepare, [=] { return reference::cumsum(to_doubles(*x), width); });
  });
}

Case fused_topk_case(int64_t tokens) {
  return named("moe/fused_topk", tokens, kExperts, lf::DType::f32, tokens * kTopKBytesPerToken, [=](auto /*type*/) {
    const auto logits = random_logits(tokens);
    const auto prepare = [=](auto& arena) {
      const auto args = topk_args(arena, tokens, logits, arena.template result<float>({tokens, kChoices}));
      return [args, stream = arena.stream] { lf::fused_topk(stream, args); };
    };
    return problem<float>(kChoices, prepare, [=] { return route(logits).weights; });
  });
}

Case permute_case(int64_t tokens, int64_t width, lf::DType dtype) {
  return named("moe/moe_permute_nopad", tokens, width, dtype, bytes_of((kChoices + 1) * tokens * width, dtype), [=]<class T>(T) {
    const auto hidden = random<T>(tokens * width, 1);
    const auto ids = converted<int32_t>(route(random_logits(tokens)).ids);
    const auto prepare = [=](auto& arena) {
      const auto args = permute_args(arena, arena.input({tokens, width}, hidden), arena.input({tokens, kChoices}, ids),
                                     arena.template result<T>({tokens * kChoices, width}));
      return [args, stream = arena.stream] { lf::moe_permute_nopad(stream, args); };
    };
    return problem<T>(width, prepare, [=] { return reference::permute(to_doubles(*hidden), width, to_doubles(*ids), kChoices, kExperts).rows; });
  });
}

Case unpermute_case(int64_t tokens, int64_t width, lf::DType dtype) {
  return named("moe/moe_unpermute", tokens, width, dtype, bytes_of((kChoices + 1) * tokens * width, dtype), [=]<class T>(T) {
    const auto rows = random<T>(tokens * kChoices * width, 1);
    const auto weights = random<float>(tokens * kChoices, 2);
    Values order(weights->size());
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), std::mt19937(3));
    const auto prepare = [=](auto& arena) {
      const lf::MoeUnpermuteArgs args{.rows = arena.input({tokens * kChoices, width}, rows),
                                      .fwd_idx = arena.input({tokens * kChoices}, converted<int32_t>(order)),
                                      .weights = arena.input({tokens, kChoices}, weights),
                                      .out = arena.template result<T>({tokens, width})};
      return [args, stream = arena.stream] { lf::moe_unpermute(stream, args); };
    };
    return problem<T>(width, prepare, [=] { return reference::unpermute(to_doubles(*rows), width, order, to_doubles(*weights), kChoices); });
  });
}

Case routing_case(int64_t tokens, int64_t width, lf::DType dtype) {
  const int64_t bytes = tokens * kTopKBytesPerToken + 2 * bytes_of((kChoices + 1) * tokens * width, dtype);
  return named("moe/topk_permute_unpermute", tokens, width, dtype, bytes, [=]<class T>(T) {
    const auto logits = random_logits(tokens);
    const auto hidden = random<T>(tokens * width, 1);
    const auto prepare = [=](auto& arena) {
      const auto topk = topk_args(arena, tokens, logits, arena.template output<float>({tokens, kChoices}));
      const auto permute = permute_args(arena, arena.input({tokens, width}, hidden), topk.ids, arena.template output<T>({tokens * kChoices, width}));
      const lf::MoeUnpermuteArgs unpermute{.rows = permute.perm_h, .fwd_idx = permute.fwd_idx, .weights = topk.weights,
                                           .out = arena.template result<T>({tokens, width})};
      return [=, stream = arena.stream] {
        lf::fused_topk(stream, topk);
        lf::moe_permute_nopad(stream, permute);
        lf::moe_unpermute(stream, unpermute);
      };
    };
    return problem<T>(width, prepare, [=] {
      const reference::Routing routing = route(logits);
      const auto permuted = reference::permute(to_doubles(*hidden), width, routing.ids, kChoices, kExperts);
      return reference::unpermute(permuted.rows, width, permuted.fwd_idx, routing.weights, kChoices);
    });
  });
}

}  // namespace bench
