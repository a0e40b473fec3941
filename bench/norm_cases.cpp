#include "case_parts.h"

namespace bench {

Case norm_case(const Workload& workload, const NormTraits& traits,
               const std::function<std::function<void()>(BuiltStream, const NormViews&)>& bind) {
  const int64_t rows = workload.sizes.at("M");
  const int64_t width = workload.sizes.at("N");
  const int64_t batch = traits.modulated ? workload.sizes.at("B") : 1;
  const lf::Dims shape{batch, rows / batch, width};
  const lf::Dims x_shape{batch, rows / batch, traits.gated ? 2 * width : width};
  const lf::Dims parameter_shape = traits.modulated ? lf::Dims{batch, 1, width} : lf::Dims{width};
  return case_of(workload, [=]<class T>(T) {
    const auto x = random<T>(rows * x_shape[2], 1);
    const auto residual = random<T>(traits.adds ? rows * width : 0, 2);
    std::array<Shared<T>, 3> parameters;
    for (int i = 0; i < traits.parameters; ++i) parameters[i] = random<T>(batch * width, 3 + i);
    const auto prepare = [=](auto& arena) {
      NormViews views{.x = arena.input(x_shape, x)};
      for (int i = 0; i < traits.parameters; ++i)
        views.parameters[i] = arena.input(parameter_shape, parameters[i]);
      if (traits.adds) {
        views.residual = arena.input(shape, residual);
        views.residual_out = arena.template output<T>(shape);
      }
      if (traits.quantizes) views.scales = arena.template output<float>({batch, rows / batch});
      views.out = traits.quantizes ? lf::AnyView(arena.template result<lf::e4m3>(shape))
                                   : arena.template result<T>(shape);
      return bind(arena.stream, views);
    };
    const auto exact = [=] {
      std::array<Values, 3> given;
      for (int i = 0; i < traits.parameters; ++i) given[i] = to_doubles(*parameters[i]);
      Values h = to_doubles(*x);
      if (traits.adds)
        h = reference::rounded_sum(h, to_doubles(*residual),
                                   std::same_as<T, float> ? reference::kF32 : reference::kBf16);
      const Values y = traits.exact(h, width, given);
      return traits.quantizes ? norms::unscaled(y, width) : y;
    };
    return traits.quantizes ? problem<lf::e4m3>(width, prepare, exact) : problem<T>(width, prepare, exact);
  });
}

}  // namespace bench
