#pragma once

#include <memory>
#include <optional>

#include <lanefuse/core/data/any_view.h>

namespace lanefuse {

/// A size or dtype that an op object may be told in advance. A call that differs is then refused.
template <class T>
using Commitment = std::optional<T>;

namespace detail {

class PlanCache;

// The build defines these for each shipped op.
template <class Args>
void run_prebuilt(CpuStream stream, const Args& args, PlanCache* cache);
template <class Args>
void run_prebuilt(CudaStream stream, const Args& args, PlanCache* cache);

std::shared_ptr<PlanCache> make_plan_cache();
size_t plan_count(const PlanCache& cache);

/// Compares commitments with what a call's `input` gives. If that is missing, the op itself says so.
struct Inferred {
  const char* op;
  const char* name;
  const ConstAnyView& input;

  template <class T>
  void expect(const char* what, const Commitment<T>& committed, T given) const {
    if (committed && *committed != given && input.is_given()) {
      refuse(op, what, " is committed to ", *committed, ", but is ", given, " for ", name, " of shape ",
             input.shape());
    }
  }
};

/// An op with its options fixed. Shapes and dtypes come from each call, and the plan for each new combination
/// is kept. Threads may share an object, and copies share their plans.
template <class Settings>
class OpObject {
 public:
  using Config = Settings;

  explicit OpObject(const Config& config = {}) : config_(config) {}
  // No move, which would leave an object without a cache.
  OpObject(const OpObject&) = default;
  OpObject& operator=(const OpObject&) = default;

  [[nodiscard]] const Config& config() const { return config_; }
  /// How many plans it holds: at most 64.
  [[nodiscard]] size_t plan_count() const { return detail::plan_count(*plans_); }

 protected:
  template <class Args>
  void call(AnyStream auto stream, const Args& args) const {
    run_prebuilt(stream, args, plans_.get());
  }

 private:
  Config config_;
  std::shared_ptr<PlanCache> plans_ = make_plan_cache();
};

}  // namespace detail
}  // namespace lanefuse
