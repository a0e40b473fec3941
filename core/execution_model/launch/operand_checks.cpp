#include <algorithm>

#include <lanefuse/core/execution_model/launch/operand_checks.h>

namespace lanefuse::detail {
namespace {

using Operands = std::span<const OperandSummary>;

// How often a program picks from a table is unknown; this is the usual number of experts for a token.
constexpr int64_t kAssumedPicksPerRow = 8;

bool is_batch(const OperandSummary& operand) { return operand.batch != nullptr; }

bool is_table(const OperandSummary& operand) {
  return operand.role == Role::kTable || operand.role == Role::kTables;
}

Extent plane_of(const OperandSummary& batch, int64_t z) { return batch.plane_extent(batch.batch, z); }

/// The first plane in use for which `test(z, extent)` holds.
template <class Test>
std::optional<int64_t> find_plane(const OperandSummary& operand, const Test& test) {
  for (int64_t z = 0; is_batch(operand) && z < operand.extent.depth; ++z) {
    const Extent plane = plane_of(operand, z);
    if (plane.depth > 0 && test(z, plane)) return z;
  }
  return std::nullopt;
}

/// The operand that sets the extent: an output if one can. A batch gives way to all but a Read that may be
/// meant for every plane.
const OperandSummary& leading_operand(Operands operands) {
  return *std::ranges::max_element(operands, {}, [](const OperandSummary& operand) {
    const bool one_plane = operand.broadcasts && operand.extent.depth == 1;
    return std::tuple(operand.role == Role::kFullRows, !one_plane, !operand.pads, operand.writes,
                      !one_plane || operand.extent.height != 1);
  });
}

/// Whether the dimensions that z counts through are the same ones; equal products are not enough.
bool same_planes(const Dims& a, const Dims& b) {
  for (int back = 3; back <= std::max(a.rank(), b.rank()); ++back) {
    if ((back <= a.rank() ? a[a.rank() - back] : 1) != (back <= b.rank() ? b[b.rank() - back] : 1))
      return false;
  }
  return true;
}

bool uses_a_plane(const OperandSummary& batch) {
  return find_plane(batch, [](auto...) { return true; }).has_value();
}

bool fits(const OperandSummary& operand, const OperandSummary& leader, const Extent& extent) {
  const Extent& own = operand.extent;
  // Batches are compared plane by plane, and one that uses no plane has no size.
  if (operand.pads && operand.role == Role::kFullRows && (leader.pads || !uses_a_plane(operand)))
    return own.depth == extent.depth;
  if (leader.pads && !uses_a_plane(leader) && extent.elements() == 0) return true;
  if (operand.role != Role::kPerRow && own.width != extent.width) return false;
  if (is_table(operand)) return operand.role == Role::kTables || own.depth == 1;
  if (own.height != extent.height && (!operand.broadcasts || own.height != 1)) return false;
  if (own.depth != extent.depth) return operand.broadcasts && own.depth == 1;
  return operand.layout == nullptr || leader.layout == nullptr ||
         same_planes(operand.layout->shape(), leader.layout->shape());
}

ArgumentName name_of(const OperandSummary& operand, Operands operands, int chain = 0) {
  return {"operand", static_cast<int>(&operand - operands.data() + 1), chain};
}

std::string describe(const OperandSummary& operand, Operands operands, int chain) {
  const ArgumentName name = name_of(operand, operands, chain);
  return operand.layout != nullptr ? join(name, " of shape ", operand.layout->shape())
                                   : join(name, " of extent ", operand.extent);
}

void check_same_planes(Caller caller, const OperandSummary& a, const OperandSummary& b, Operands operands) {
  const auto z = find_plane(a, [&](int64_t at, const Extent& own) {
    const Extent other = plane_of(b, at);
    return other.depth > 0 && other != own;
  });
  if (!z) return;
  refuse(caller.pattern, "plane ", *z, " has extent ", plane_of(a, *z), " in ",
         name_of(a, operands, caller.chain), ", but ", plane_of(b, *z), " in ",
         name_of(b, operands, caller.chain));
}

Dims without_leading_ones(std::span<const int64_t> sizes) {
  while (!sizes.empty() && sizes.front() == 1) sizes = sizes.subspan(1);
  return Dims(sizes);
}

/// The dimensions that count rows. Only a view knows more than its extent.
Dims shape_of_rows(Operands operands, const Extent& extent) {
  for (const OperandSummary& operand : operands) {
    if (operand.role != Role::kFullRows || operand.layout == nullptr || operand.extent != extent) continue;
    const Dims& shape = operand.layout->shape();
    if (shape.rank() > 0) return Dims(std::span(shape.begin(), shape.end() - 1));
  }
  return without_leading_ones(std::array{extent.depth, extent.height});
}

/// Calls `visit(output, input)` for each view that is written and read.
template <class Visit>
void for_each_shared(std::span<const Argument> arguments, const Visit& visit) {
  for (const Argument& output : arguments) {
    if (!output.written || output.is_empty()) continue;
    for (const Argument& input : arguments) {
      if (!input.written && input.footprint.data == output.footprint.data) visit(output, input);
    }
  }
}

}  // namespace

Work check_extents(Caller caller, Operands operands) {
  const OperandSummary& leader = leading_operand(operands);
  Work work{leader.extent};
  for (const OperandSummary& other : operands) {
    if (!leader.pads || !other.pads || other.role != Role::kFullRows) continue;
    work.extent.width = std::max(work.extent.width, other.extent.width);
    work.extent.height = std::max(work.extent.height, other.extent.height);
  }
  if (const char* const fault =
          fault_of(std::array{work.extent.width, work.extent.height, work.extent.depth}))
    refuse(caller.pattern, describe(leader, operands, caller.chain), fault);
  for (const OperandSummary& operand : operands) {
    if (operand.role == Role::kAbsent) continue;
    if (!fits(operand, leader, work.extent)) {
      refuse(caller.pattern, describe(operand, operands, caller.chain), " does not fit ",
             describe(leader, operands, caller.chain));
    }
    if (is_batch(operand) && operand.role == Role::kFullRows) {
      for (const OperandSummary& earlier : std::span(operands.data(), &operand)) {
        if (is_batch(earlier) && earlier.role == Role::kFullRows)
          check_same_planes(caller, earlier, operand, operands);
      }
    }
    const int64_t rows = is_table(operand)
                             ? std::min(operand.extent.rows(), kAssumedPicksPerRow * work.extent.rows())
                             : work.extent.rows();
    (operand.writes ? work.bytes_written : work.bytes_read) +=
        rows * operand.extent.width * operand.element_size;
  }
  return work;
}

bool lacks_value_dim(const char* pattern, Operands operands, size_t index, bool can_reshape) {
  const OperandSummary& operand = operands[index];
  const OperandSummary& leader = leading_operand(operands);
  const Extent& extent = leader.extent;
  if (operand.extent.elements() == 1 || extent.rows() == 1) return false;
  const Dims rows = shape_of_rows(operands, extent);
  const bool may_be_shared = fits(operand, leader, extent);
  if (operand.layout == nullptr) {
    const bool is_shared = may_be_shared && operand.extent.rows() != extent.rows();
    if (!is_shared || operand.extent.width != extent.height || extent.height == 1) return false;
  } else {
    const Dims& shape = operand.layout->shape();
    if (shape.rank() > rows.rank()) return false;
    const bool matches = without_leading_ones(shape) == without_leading_ones(rows);
    // One dimension is never shared, or its meaning would change with the number of rows.
    if (matches && can_reshape && (shape.rank() == 1 || !may_be_shared)) return true;
    if (!matches && shape.rank() > 1) return false;
  }
  refuse(pattern, "PerRow ", describe(operand, operands, 0), " could mean one value for each of ", rows,
         " rows, or ", operand.extent.width, " values that rows share; give it shape ", with_last(rows, 1),
         " for the first, or broadcast it to ", with_last(rows, operand.extent.width), " for the second");
}

void check_full_widths(const char* pattern, Operands operands, int64_t width) {
  for (const OperandSummary& operand : operands) {
    if (operand.role != Role::kFullRows) continue;
    if (const auto z =
            find_plane(operand, [&](int64_t, const Extent& plane) { return plane.width != width; })) {
      refuse(pattern, "a program that reduces its rows needs planes of one width, but plane ", *z, " of ",
             name_of(operand, operands), " has width ", plane_of(operand, *z).width, " and not ", width);
    }
  }
}

void check_planes_alike(const OperandSummary& source) {
  const Extent largest{source.extent.width, source.extent.height};
  if (const auto z = find_plane(source, [&](int64_t, const Extent& plane) { return plane != largest; })) {
    refuse("chain", "plane ", *z, " has extent ", plane_of(source, *z), " and not ", largest,
           "; in a batch of mixed sizes, a Crop, Resize or Border must come directly after the BatchRead, or "
           "be part of its planes");
  }
}

TouchedViews::TouchedViews(const char* pattern) : pattern_(pattern) { arguments_.reserve(kViewsInRoom); }

TouchedViews::TouchedViews(const char* pattern, const Scratch& scratch) : TouchedViews(pattern) {
  arguments_.emplace_back(ArgumentName{"scratch"}, scratch);
}

void TouchedViews::add_view(Argument argument, bool writes) {
  const Layout& layout = *argument.footprint.layout;
  if (argument.footprint.data == nullptr && layout.extent().elements() > 0)
    refuse(pattern_, argument.name, " of shape ", layout.shape(), " has a null pointer");
  argument.written = argument.written && writes;
  arguments_.push_back(argument);
}

bool TouchedViews::work_in_place() const {
  bool shared = false;
  for_each_shared(arguments_, [&](const Argument&, const Argument&) { shared = true; });
  return shared;
}

void TouchedViews::check_nothing_is_read_back() const {
  for_each_shared(arguments_, [&](const Argument& output, const Argument& input) {
    if (input.name.number > output.name.number)
      refuse(pattern_, input.name, " reads what ", output.name, " writes before it");
  });
}

}  // namespace lanefuse::detail
