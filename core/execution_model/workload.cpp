#include <lanefuse/core/execution_model/workload.h>

namespace lanefuse::detail {
namespace {

// How often a program picks from a table is unknown; this is the usual number of experts for a token.
constexpr int64_t kAssumedPicksPerRow = 8;

/// The first output with full rows, or else the first such input.
const OperandSummary& leading_operand(std::span<const OperandSummary> operands) {
  return *std::ranges::max_element(operands, {}, [](const OperandSummary& operand) {
    return operand.role != Role::kFullRows ? 0 : operand.writes ? 2 : 1;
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

bool fits(const OperandSummary& operand, const OperandSummary& leader) {
  const Extent& own = operand.extent;
  if (operand.role != Role::kPerRow && own.width != leader.extent.width) return false;
  if (operand.role == Role::kTable) return own.depth == 1;
  const bool broadcasts = !operand.writes && operand.view != nullptr;
  if (own.height != leader.extent.height && (!broadcasts || own.height != 1)) return false;
  if (own.depth != leader.extent.depth) return broadcasts && own.depth == 1;
  return operand.view == nullptr || leader.view == nullptr ||
         same_planes(operand.view->footprint.layout->shape(), leader.view->footprint.layout->shape());
}

std::string describe(const OperandSummary& operand, std::span<const OperandSummary> operands) {
  const std::string name = join("operand ", &operand - operands.data() + 1);
  return operand.view != nullptr ? join(name, " of shape ", operand.view->footprint.layout->shape())
                                 : join(name, " of extent ", operand.extent);
}

bool is_read_too(const OperandSummary& output, std::span<const OperandSummary> operands) {
  return output.view != nullptr && std::ranges::any_of(operands, [&](const OperandSummary& input) {
           return !input.writes && input.view != nullptr &&
                  input.view->footprint.data == output.view->footprint.data;
         });
}

}  // namespace

Workload check_extents(const char* pattern, std::span<const OperandSummary> operands) {
  const OperandSummary& leader = leading_operand(operands);
  Workload work{leader.extent};
  if (std::min({work.extent.width, work.extent.height, work.extent.depth}) < 0) {
    refuse(pattern, describe(leader, operands), " has a negative size");
  }
  for (const OperandSummary& operand : operands) {
    if (operand.role == Role::kNone) continue;
    if (!fits(operand, leader))
      refuse(pattern, describe(operand, operands), " does not fit ", describe(leader, operands));
    if (operand.view != nullptr && operand.view->is_empty() && operand.extent.elements() > 0) {
      refuse(pattern, describe(operand, operands), " has a null pointer");
    }
    const int64_t rows = operand.role == Role::kTable
                             ? std::min(operand.extent.height, kAssumedPicksPerRow * work.extent.rows())
                             : work.extent.rows();
    (operand.writes ? work.bytes_written : work.bytes_read) +=
        rows * operand.extent.width * operand.element_size;
    work.in_place = work.in_place || (operand.writes && is_read_too(operand, operands));
  }
  return work;
}

}  // namespace lanefuse::detail
