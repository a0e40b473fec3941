#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include <lanefuse/core/execution_model/call/spec.h>
#include <lanefuse/core/fork_safe_mutex.h>

namespace lanefuse::detail {

/// What follows from a call's shapes, dtypes and options, once they have been checked.
struct Plan {
  size_t scratch_bytes = 0;
};

/// The plans of one op object. Past kCapacity, the oldest makes way.
class PlanCache {
 public:
  static constexpr size_t kCapacity = 64;
  using Key = std::vector<int64_t>;

  explicit PlanCache(const Commitments& commitments) : commitments_(commitments) {}

  /// The backend, and each argument's dtype and shape. Strides and addresses are left to each launch.
  static Key key_of(Device device, std::span<const Argument> arguments);

  [[nodiscard]] std::optional<Plan> find(const Key& key) const;
  void add(const Key& key, const Plan& plan);
  [[nodiscard]] size_t size() const;
  /// Each plan has been held to these.
  [[nodiscard]] const Commitments& commitments() const { return commitments_; }

 private:
  Commitments commitments_;
  std::mutex& mutex_ = fork_safe_mutex();
  std::map<Key, Plan> plans_;
  std::deque<std::map<Key, Plan>::iterator> oldest_first_;
};

}  // namespace lanefuse::detail
