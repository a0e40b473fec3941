#include <set>

#include "router.h"

// The ops with a GEMM. In float64 a whole call would take minutes, so a few rows are checked.

namespace bench {
namespace {

constexpr int64_t kCheckedRows = 4;

/// Gigabytes, so each backend's calls share one copy.
template <class T>
class Weights {
 public:
  explicit Weights(const lf::Dims& shape)
      : shape_(shape),
        pattern_(random<T>(kPeriod, shape[1], std::sqrt(3.0F / static_cast<float>(shape[2])))) {}

  [[nodiscard]] lf::View<const T> on(auto& arena) const {
    const auto stream = arena.stream;
    auto& buffer = (*placed_)[stream.device().is_cuda() ? 1 : 0];
    if (!buffer) buffer = std::make_unique<lf::Buffer<T>>(tiled_buffer(stream, shape_, *pattern_));
    arena.keep(placed_);
    return *buffer;
  }
  [[nodiscard]] reference::Matrices exact() const {
    return {to_doubles(*pattern_), size_t(shape_[1]), size_t(shape_[2])};
  }

 private:
  using Copies = std::array<std::unique_ptr<lf::Buffer<T>>, 2>;

  lf::Dims shape_;
  Shared<T> pattern_;
  std::shared_ptr<Copies> placed_ = std::make_shared<Copies>();
};

/// `exact_row(y)` gives one of the result's rows of `width` T.
template <class T, class Prepare>
Problem gemm_problem(int64_t width, const Prepare& prepare, const std::function<Values(int64_t)>& exact_row) {
  const auto distance = [=](std::span<const double> a, std::span<const double> b) {
    return lf::detail::worst_gemm_error<T>(a, b, static_cast<size_t>(width)).over_bound;
  };
  const auto error = [=](const Values& got) {
    const int64_t rows = std::ssize(got) / width;
    double worst = 0;
    for (int64_t y = rows - 1; y >= 0; y -= rows / kCheckedRows + 1)
      worst = std::max(worst, distance(std::span(got).subspan(y * width, width), exact_row(y)));
    return worst;
  };
  return {.make_call = call_maker(prepare), .error = error, .distance = distance};
}

enum class Span : uint8_t { kExperts, kRouted, kNormedAndRouted };

/// Gives each of a backend's calls the next K experts, so that few tokens don't find their weights in a
/// cache.
class RotatedLogits {
 public:
  explicit RotatedLogits(const Router& router) : router_(router), first_(router.logits()) {}

  const Shared<float>& next(lf::Device device) {
    const int64_t shift = calls_[device.is_cuda() ? 1 : 0]++ * router_.choices % router_.experts;
    std::vector<float> logits = *first_;
    for (auto row = logits.begin(); row != logits.end(); row += router_.experts)
      std::rotate(row, row + shift, row + router_.experts);
    return latest_ = share(std::move(logits));
  }
  [[nodiscard]] const std::vector<float>& latest() const { return *latest_; }

 private:
  Router router_;
  Shared<float> first_;
  Shared<float> latest_;
  std::array<int64_t, 2> calls_{};
};

template <class T>
Problem layer_problem(const Router& router, int64_t ffn, Span span) {
  const lf::Dims shape{router.tokens, router.width};
  const lf::Dims choices{router.tokens, router.choices};
  const Weights<T> gate_up({router.experts, 2 * ffn, router.width});
  const Weights<T> down({router.experts, router.width, ffn});
  const auto hidden = random<T>(router.tokens * router.width, 1);
  const auto residual = random<T>(router.tokens * router.width, 2);
  const auto norm_weight = random<T>(router.width, 3);
  const auto logits = std::make_shared<RotatedLogits>(router);

  // With this as the lambda's return type, clang 19 and libc++ leave std::function's members undefined.
  using Run = std::function<void()>;
  const auto prepare = [=](auto& arena) {
    const auto stream = arena.stream;
    const Shared<float> scores = logits->next(stream.device());
    const lf::View<T> x = arena.input(shape, hidden);
    const lf::View<T> out = arena.template result<T>(shape);
    if (span == Span::kExperts) {
      const reference::Routing routing = router.route(*scores);
      const auto weights = share(std::vector<float>(routing.weights.begin(), routing.weights.end()));
      const auto args = arena.with_scratch(lf::FusedExpertsArgs{x, arena.input(choices, weights),
                                                                arena.input(choices, as_indices(routing.ids)),
                                                                gate_up.on(arena), down.on(arena), out});
      return Run([=] { lf::fused_experts(stream, args); });
    }
    auto args = arena.with_scratch(
        router.with_options(arena, lf::FusedMoeArgs{x, arena.input({router.tokens, router.experts}, scores),
                                                    gate_up.on(arena), down.on(arena), out}));
    if (span == Span::kRouted) return Run([=] { lf::fused_moe(stream, args); });
    const lf::FusedAddRmsNormArgs norm{x, arena.input(shape, residual),
                                       arena.input({router.width}, norm_weight), out,
                                       arena.template output<T>(shape)};
    args.hidden = out;
    return Run([=] {
      lf::fused_add_rms_norm(stream, norm);
      lf::fused_moe(stream, args);
    });
  };
  return gemm_problem<T>(router.width, prepare, [=](int64_t token) {
    const auto row_of = [&]<class Value>(const std::vector<Value>& all, int64_t length) {
      return std::vector<Value>(&all[token * length], &all[token * length] + length);
    };
    Values row = to_doubles(row_of(*hidden, router.width));
    if (span == Span::kNormedAndRouted) {
      const reference::Format format = std::same_as<T, float> ? reference::kF32 : reference::kBf16;
      row = reference::rms_norm(
          reference::rounded_sum(row, to_doubles(row_of(*residual, router.width)), format),
          to_doubles(*norm_weight));
    }
    return reference::Experts{gate_up.exact(), down.exact()}.combine(
        row.data(), router.route(row_of(logits->latest(), router.experts)), 0, router.choices);
  });
}

Case layer_case(Workload workload, Span span) {
  const Router router(workload);
  const int64_t ffn = workload.sizes.at("F");
  // The manifest's formula counts as many experts as the pairs could reach.
  const Values ids = router.route(*router.logits()).ids;
  const int64_t idle =
      std::min<int64_t>(router.pairs(), router.experts) - std::ssize(std::set(ids.begin(), ids.end()));
  const auto expert_bytes = 3 * ffn * router.width * static_cast<int64_t>(lf::size_of(workload.dtype));
  workload.bytes -= idle * expert_bytes;
  Case result = case_of(workload, [=]<class T>(T) { return layer_problem<T>(router, ffn, span); });
  result.gpu_only = router.experts * expert_bytes > int64_t{8} << 30;
  return result;
}

}  // namespace

Case experts_case(const Workload& workload) {
  return layer_case(workload, workload.op == "fused_experts" ? Span::kExperts : Span::kRouted);
}

Case moe_layer_case(const Workload& workload) {
  Workload all = workload;
  all.op = "norm_fused_moe";
  return layer_case(all, Span::kNormedAndRouted);
}

Case grouped_gemm_case(const Workload& workload) {
  const int64_t count = workload.sizes.at("R");
  const int64_t experts = workload.sizes.at("E");
  const int64_t width = workload.sizes.at("N");
  const int64_t depth = workload.sizes.at("K");
  return case_of(workload, [=]<class T>(T) {
    std::vector<int32_t> sizes(experts);
    std::mt19937 engine(4);
    for (int64_t row = 0; row < count; ++row) ++sizes[engine() % experts];
    std::vector<int32_t> offsets(experts);
    std::exclusive_scan(sizes.begin(), sizes.end(), offsets.begin(), 0);
    const auto rows = random<T>(count * depth, 1);
    const Weights<T> weights({experts, width, depth});
    const auto prepare = [=](auto& arena) {
      const lf::MoeGroupedGemmArgs args{
          arena.input({count, depth}, rows), weights.on(arena), arena.input({experts}, share(sizes)),
          arena.input({experts}, share(offsets)), arena.template result<T>({count, width})};
      return [args, stream = arena.stream] { lf::moe_grouped_gemm(stream, args); };
    };
    return gemm_problem<T>(width, prepare, [=](int64_t y) {
      const Values row = to_doubles(std::vector<T>(&(*rows)[y * depth], &(*rows)[y * depth] + depth));
      return weights.exact().project(row.data(), std::ranges::upper_bound(offsets, y) - offsets.begin() - 1);
    });
  });
}

}  // namespace bench
