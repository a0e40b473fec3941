#pragma once

#include <limits>

#include <lanefuse/core/execution_model/launch/operand_checks.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

namespace lanefuse {

/// Where the items with one key end up.
struct Group {
  int32_t start;
  int32_t size;
};

namespace detail {

/// A partition as a backend sees it: items and groups by number.
template <class Keys, class Destinations, class Groups>
struct Partition {
  Keys keys;
  Destinations destinations;
  Groups groups;
  int items;
  int group_count;

  /// -1 for an item that is in no group.
  [[nodiscard]] LF_FN int group_of(int item) const {
    const auto key = static_cast<int64_t>(blamed_exec(keys, position_of(item)));
    return key >= 0 && key < group_count ? static_cast<int>(key) : -1;
  }
  /// For prefetching. Null unless the keys are a plain view, or name the address that they read first.
  [[nodiscard]] LF_FN const void* address_of(int item) const {
    if constexpr (Direct<Keys>) {
      return &keys.contiguous_data()[position_of(item)];
    } else if constexpr (requires { keys.first_address(Position{}); }) {
      return keys.first_address(position_of(item));
    } else {
      return nullptr;
    }
  }
  LF_FN void send(int item, int32_t destination) const {
    blamed_exec(destinations, position_of(item), destination);
  }
  LF_FN void describe(int group, Group range) const { blamed_exec(groups, Position{group}, range); }

 private:
  [[nodiscard]] LF_FN Position position_of(int item) const {
    const auto width = static_cast<int>(extent_of(keys).width);
    return {item % width, item / width};
  }
};

}  // namespace detail

/// Groups items by key, keeping their order within a group: a stable counting sort that moves nothing.
///   keys          reads an integer for each item, in one or two dimensions
///   destinations  is given each item's place in the grouped order, or -1 if its key names no group
///   groups        is given a Group for each key; its width is the number of groups
/// `scratch` has at least partition_scratch_bytes(items, groups) bytes.
template <AnyStream Stream, ReadOperation Keys, WriteOperation Destinations, WriteOperation Groups>
void execute_partition(Stream stream, const Scratch& scratch, const Keys& keys,
                       const Destinations& destinations, const Groups& groups) {
  static_assert(std::integral<ValueOf<Keys>>, "lanefuse: a partition's keys must be integers");
  static_assert(std::same_as<ValueOf<Destinations>, int32_t>,
                "lanefuse: a partition's destinations are int32_t");
  static_assert(std::same_as<ValueOf<Groups>, Group>, "lanefuse: a partition's groups are written as Group");
  constexpr const char* kName = "execute_partition";
  const Extent items = extent_of(keys);
  const Extent group_extent = extent_of(groups);
  if (items.depth != 1 || detail::fault_of(std::array{items.width, items.height}) != nullptr ||
      items.elements() > std::numeric_limits<int32_t>::max()) {
    detail::refuse(kName, "keys must be one plane of fewer than 2^31 items, but has extent ", items);
  }
  if (extent_of(destinations) != items) {
    detail::refuse(kName, "destinations must have the keys' extent ", items, ", but has ",
                   extent_of(destinations));
  }
  if (group_extent.rows() != 1 || group_extent.width < 1 || group_extent.width > detail::kMaxGroups) {
    detail::refuse(kName, "groups must be one row of 1 to ", detail::kMaxGroups, " entries, but has extent ",
                   group_extent);
  }
  const detail::Partition<Keys, Destinations, Groups> partition{
      keys, destinations, groups, static_cast<int>(items.elements()), static_cast<int>(group_extent.width)};
  detail::check_scratch(kName, scratch, partition_scratch_bytes(partition.items, partition.group_count));
  detail::TouchedViews views(kName, scratch);
  // Keys are read twice, so they can't be overwritten: marking them PerRow says so.
  const PerRow<Keys> marked_keys{keys};
  views.add_operands(0, marked_keys, destinations, groups);
  views.check(stream);
  detail::Backend<Stream>::partition(stream, scratch, partition);
}

}  // namespace lanefuse
