#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/core/execution_model/call/plan_cache.h>

namespace lanefuse::detail {

PlanCache::Key PlanCache::key_of(Device device, std::span<const Argument> arguments) {
  Key key;
  key.reserve(1 + arguments.size() * (2 + kMaxRank));
  key.push_back(device.is_cuda() ? 1 : 0);
  for (const Argument& argument : arguments) {
    const Dims& shape = argument.footprint.layout->shape();
    key.push_back(argument.is_given() && argument.dtype ? static_cast<int64_t>(*argument.dtype) : -1);
    key.push_back(argument.is_quantized ? -shape.rank() : shape.rank());
    key.insert(key.end(), shape.begin(), shape.end());
  }
  return key;
}

std::optional<Plan> PlanCache::find(const Key& key) const {
  const std::scoped_lock lock(mutex_);
  const auto found = plans_.find(key);
  return found == plans_.end() ? std::nullopt : std::optional(found->second);
}

void PlanCache::add(const Key& key, const Plan& plan) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = plans_.emplace(key, plan);
  if (!is_new) return;  // Another thread was first.
  oldest_first_.push_back(entry);
  if (plans_.size() > kCapacity) {
    plans_.erase(oldest_first_.front());
    oldest_first_.pop_front();
  }
}

size_t PlanCache::size() const {
  const std::scoped_lock lock(mutex_);
  return plans_.size();
}

std::shared_ptr<PlanCache> make_plan_cache(const Commitments& commitments) {
  return std::make_shared<PlanCache>(commitments);
}

size_t plan_count(const PlanCache& cache) { return cache.size(); }

}  // namespace lanefuse::detail
