#pragma once

#include <lanefuse/core/execution_model/operations/chain.h>

namespace lanefuse {
namespace detail {

/// One of the chains of a launch, with the extent that it runs over.
template <class... Steps>
struct Branch {
  static constexpr bool kHasSteps = true;
  std::tuple<Steps...> steps;
  Extent size{};
};

/// A launch covers the largest width and height, and all the branches' planes one after the other.
template <TF kFusion>
struct PerPlaneDPP {
  static constexpr RowKind kKind = RowKind::kColumnwise;

  template <class Row, class... Branches>
  LF_FN void exec(Row& row, const Branches&... branches) const {
    Position start = row.place_.start;
    ((run(row.tile_, start, branches), start.z -= branches.size.depth), ...);
  }

 private:
  template <class Tile, class... Steps>
  static LF_FN void run(const Tile& tile, Position start, const Branch<Steps...>& branch) {
    const Extent& size = branch.size;
    if (!is_below(start.z, size.depth) || start.y >= size.height || start.x >= size.width) return;
    const auto length = static_cast<int>(lanefuse::min(size.width - start.x, tile.length()));
    const Place place{start, start.z * size.height + start.y, size.width};
    std::apply(
        [&](const auto&... step) {
          run_window<kFusion>(tile.cut_to(length), Unlinked{}, place, TransformDPP{}, step...);
        },
        branch.steps);
  }
};

template <class... Steps>
consteval bool check_branch(std::type_identity<std::tuple<Steps...>> /*steps*/) {
  return check_transform<Steps...>();
}

template <class... Steps>
Branch<Steps...> as_branch(const std::tuple<Steps...>& steps) {
  return {steps};
}

template <TF kFusion, AnyStream Stream, class... Branches>
void run_branches(Stream stream, Branches... branches) {
  check_operand_bytes<Branches...>();
  TouchedViews views("execute_per_plane");
  Work total{{0, 0, 0}};
  int number = 0;
  const auto add = [&](auto& branch) {
    const Work work = std::apply(
        [&](const auto&... step) {
          views.add_operands(++number, step...);
          return check_extents({views.pattern(), number}, std::array{summarize(step)...});
        },
        branch.steps);
    branch.size = work.extent;
    total.extent = {std::max(total.extent.width, work.extent.width),
                    std::max(total.extent.height, work.extent.height),
                    total.extent.depth + work.extent.depth};
    total.bytes_read += work.bytes_read;
    total.bytes_written += work.bytes_written;
  };
  (add(branches), ...);
  views.check(stream);
  total.in_place = views.work_in_place();
  if (total.extent.elements() > 0)
    Backend<Stream>::template rows<kFusion>(stream, total, PerPlaneDPP<kFusion>{}, branches...);
}

}  // namespace detail

/// Runs several whole chains in one launch, each on its own plane or planes. They may differ in every step,
/// in their types and in their sizes. None may touch what another writes.
template <TF kFusion = kDefaultFusion, AnyStream Stream, class... Chains>
void execute_per_plane(Stream stream, const Chains&... chains) {
  if constexpr (sizeof...(Chains) == 0 || !(detail::HasSteps<Chains> && ...)) {
    static_assert(detail::kNever<Chains...>,
                  "lanefuse: execute_per_plane takes chains, such as read.then(op).then(write)");
  } else if constexpr ((detail::check_branch(std::type_identity<decltype(Chains::steps)>{}) && ...)) {
    detail::run_branches<kFusion>(stream, detail::as_branch(chains.steps)...);
  }
}

}  // namespace lanefuse
