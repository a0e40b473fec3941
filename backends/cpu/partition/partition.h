#pragma once

#include <array>

#include <lanefuse/backends/cpu/runtime/float_mode.h>
#include <lanefuse/core/execution_model/partition/execute_partition.h>

namespace lanefuse::detail::cpu {

/// One thread is enough: two passes over the keys cost little beside moving even short rows by them.
template <class Partition>
void run_partition(const Partition& partition) {
  const DefaultFloatMode float_mode;
  std::array<int32_t, kMaxGroups> next{};
  for (int item = 0; item < partition.items; ++item) {
    const int group = partition.group_of(item);
    if (group >= 0) ++next[group];
  }
  int32_t start = 0;
  for (int group = 0; group < partition.group_count; ++group) {
    const int32_t size = std::exchange(next[group], start);
    partition.describe(group, {start, size});
    start += size;
  }
  for (int item = 0; item < partition.items; ++item) {
    const int group = partition.group_of(item);
    partition.send(item, group >= 0 ? next[group]++ : -1);
  }
}

}  // namespace lanefuse::detail::cpu
