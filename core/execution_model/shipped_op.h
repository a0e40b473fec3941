#pragma once

#include <lanefuse/core/execution_model/hooks.h>
#include <lanefuse/core/execution_model/plan_cache.h>

// The steps of a call to a shipped op, whether through its function or its object.

namespace lanefuse::detail {

/// Each op specialises this for its arguments, with:
///   kName
///   check(args)                       refuses wrong shapes, dtypes and options
///   views(args)                       an array of its Arguments, without scratch
///   dispatch(args, with)              calls `with(tags...)`, whose types name the variant that fits
///   launch<TF>(stream, args, tags...)
template <class Args>
struct Definition;

template <class Args>
concept TakesScratch = requires(const Args& args) { args.scratch; };

template <TF kFusion, AnyStream Stream, class Args>
Plan make_plan(const Args& args) {
  using Op = Definition<Args>;
  Op::check(args);
  Plan plan;
  Op::dispatch(args, [&]<class... Tags>(Tags...) {
    const auto kernel =
        +[](Stream stream, const Args& call) { Op::template launch<kFusion>(stream, call, Tags{}...); };
    plan.kernel = reinterpret_cast<void (*)()>(kernel);
  });
  if constexpr (TakesScratch<Args>) plan.scratch_bytes = scratch_bytes(args);
  return plan;
}

/// `cache` may be null. All calls that share one have the same options.
template <TF kFusion, AnyStream Stream, class Args>
void run(Stream stream, const Args& args, PlanCache* cache) {
  using Op = Definition<Args>;
  const auto views = Op::views(args);
  const PlanCache::Key key = cache != nullptr ? PlanCache::key_of(stream.device(), views) : PlanCache::Key();
  const std::optional<Plan> known = cache != nullptr ? cache->find(key) : std::nullopt;
  const Plan plan = known ? *known : make_plan<kFusion, Stream>(args);
  if (cache != nullptr && !known) cache->add(key, plan);

  if constexpr (TakesScratch<Args>) {
    check_scratch(Op::kName, args.scratch, plan.scratch_bytes);
    std::array<Argument, views.size() + 1> all;
    *std::copy(views.begin(), views.end(), all.begin()) = {{"scratch"}, args.scratch};
    check_memory(Op::kName, stream, all);
  } else {
    check_memory(Op::kName, stream, views);
  }
  reinterpret_cast<void (*)(Stream, const Args&)>(plan.kernel)(stream, args);
}

}  // namespace lanefuse::detail
