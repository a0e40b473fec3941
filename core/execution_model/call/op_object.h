#pragma once

#include <memory>

#include <lanefuse/core/execution_model/call/spec.h>

namespace lanefuse::detail {

class PlanCache;

// The build defines these for each shipped op.
template <class Args>
void run_prebuilt(CpuStream stream, const Args& args, PlanCache* cache);
template <class Args>
void run_prebuilt(CudaStream stream, const Args& args, PlanCache* cache);

std::shared_ptr<PlanCache> make_plan_cache(const Commitments& commitments);
size_t plan_count(const PlanCache& cache);

/// An op with its options fixed. Shapes and dtypes come from each call, and the plan for each new combination
/// is kept. Threads may share an object, and copies share their plans.
template <class Args, class Settings>
class OpObject {
 public:
  using Config = Settings;

  // No move, which would leave an object without a cache.
  OpObject(const OpObject&) = default;
  OpObject& operator=(const OpObject&) = default;

  [[nodiscard]] const Config& config() const { return config_; }
  /// How many plans it holds: at most 64.
  [[nodiscard]] size_t plan_count() const { return detail::plan_count(*plans_); }

 protected:
  OpObject(const Config& config, const decltype(Commitments::sizes)& sizes)
      : config_(config), plans_(make_plan_cache({sizes, config.dtype})) {}

  void call(AnyStream auto stream, const Args& args) const { run_prebuilt(stream, args, plans_.get()); }

 private:
  Config config_;
  std::shared_ptr<PlanCache> plans_;
};

}  // namespace lanefuse::detail
