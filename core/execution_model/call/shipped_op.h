#pragma once

#include <ranges>
#include <vector>

#include <lanefuse/core/execution_model/call/plan_cache.h>
#include <lanefuse/core/execution_model/call/spec_check.h>
#include <lanefuse/core/execution_model/operations/hooks.h>

// The steps of a call to a shipped op, whether through its function or its object.

namespace lanefuse::detail {

/// An op's kernel file specialises this for its arguments, with:
///   launch<TF, T>(stream, args)  where T is the typed view's element
///   check(args)                  if it refuses more than its entry says; the inputs fit the entry by then
///   scratch_bytes(args)          if it takes scratch; the arguments may be wrong or missing
template <class Args>
struct Definition;

template <class Option>
double as_number(const Option& option) {
  if constexpr (std::ranges::range<Option>) {
    return static_cast<double>(option.size());
  } else if constexpr (requires { option.has_value(); }) {
    return option ? static_cast<double>(*option) : std::numeric_limits<double>::infinity();
  } else {
    return static_cast<double>(option);
  }
}

template <class View>
concept MayBeQuantized = requires(const View& view) { view.quantized(); };

/// In the Spec's order, and then any scratch.
template <class Args>
auto views_of(const Args& args) {
  const auto all = [&](const auto&... view) {
    const ViewRule* next = Signature<Args>::kSpec.views.begin();
    const auto named = [&]<class View>(const View& one) {
      const ViewRule& rule = *next++;
      Argument argument({rule.name}, one, rule.in_place);
      if constexpr (MayBeQuantized<View>) argument.is_quantized = one.quantized().has_value();
      return argument;
    };
    if constexpr (TakesScratch<Args>) {
      return std::array{named(view)..., Argument({"scratch"}, args.scratch)};
    } else {
      return std::array{named(view)...};
    }
  };
  return std::apply(all, Signature<Args>::views(args));
}

/// Checks the views' memory, with a quantised weight's parts in its place.
template <class Args, size_t kCount>
void check_memory_of(AnyStream auto stream, const Args& args, const std::array<Argument, kCount>& all) {
  if (std::ranges::none_of(all, &Argument::is_quantized)) return check_memory(name_of(args), stream, all);
  std::vector<Argument> parts(all.begin(), all.end());
  size_t place = 0;
  const auto expand = [&]<class View>(const View& view) {
    if constexpr (MayBeQuantized<View>) {
      if (const auto& weight = view.quantized()) {
        parts[place] = Argument(all[place].name, weight->codes());
        parts.emplace_back(all[place].name, weight->scales());
        parts.emplace_back(all[place].name, weight->zeros());
      }
    }
    ++place;
  };
  std::apply([&](const auto&... view) { (expand(view), ...); }, Signature<Args>::views(args));
  check_memory(name_of(args), stream, parts);
}

template <class Args>
Plan make_plan(const Args& args, std::span<const Argument> views, const Commitments* commitments) {
  const auto options = std::apply(
      [](const auto&... option) { return std::array<double, sizeof...(option)>{as_number(option)...}; },
      Signature<Args>::options(args));
  SpecCheck check(Signature<Args>::kSpec, views, options);
  check.check_inputs(commitments);
  if constexpr (requires { Definition<Args>::check(args); }) Definition<Args>::check(args);
  check.check_outputs();
  if constexpr (TakesScratch<Args>) return {scratch_bytes(args)};
  return {};
}

/// `cache` may be null. All calls that share one have the same options. `extras` go to the op's launch().
template <TF kFusion, AnyStream Stream, class Args>
void run(Stream stream, const Args& args, PlanCache* cache, const auto&... extras) {
  const Spec& spec = Signature<Args>::kSpec;
  const auto all = views_of(args);
  const std::span views(all.data(), spec.views.size());
  const PlanCache::Key key = cache != nullptr ? PlanCache::key_of(stream.device(), views) : PlanCache::Key();
  const std::optional<Plan> known = cache != nullptr ? cache->find(key) : std::nullopt;
  const Plan plan =
      known ? *known : make_plan(args, views, cache != nullptr ? &cache->commitments() : nullptr);
  if (cache != nullptr && !known) cache->add(key, plan);

  if constexpr (TakesScratch<Args>) check_scratch(spec.name, args.scratch, plan.scratch_bytes);
  check_memory_of(stream, args, all);
  Signature<Args>::Types::dispatch(all[spec.typed_view].dtype.value_or(DType{}), [&]<class T>(T) {
    Definition<Args>::template launch<kFusion, T>(stream, args, extras...);
  });
}

}  // namespace lanefuse::detail
