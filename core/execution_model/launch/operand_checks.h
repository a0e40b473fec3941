#pragma once

#include <array>
#include <memory_resource>
#include <vector>

#include <lanefuse/core/data/checks.h>
#include <lanefuse/core/execution_model/operations/operands.h>

// What a pattern learns from its operands on the host, and checks, before it hands them to a backend.

namespace lanefuse::detail {

/// Each backend specialises this for its stream, with the static functions rows, scan, column_scan,
/// transpose and partition. The grouped GEMM has a GemmBackend of its own.
template <class Stream>
struct Backend {
  static_assert(
      kNever<Stream>,
      "lanefuse: this file is not being compiled for that stream's backend; include <lanefuse/kernel.h>, "
      "take a lanefuse::Stream and list the file in lanefuse_add_kernels()");
};

struct Work {
  Extent extent;
  int64_t bytes_read = 0;
  int64_t bytes_written = 0;
  bool in_place = false;
};

enum class Role : uint8_t { kAbsent, kFullRows, kPerRow, kTable, kTables };

/// A batch: its planes have their own sizes, and depth 0 if they are not used.
template <class Op>
concept HasPlaneExtents = requires(const Op& op) { op.plane_extent(int64_t{0}); };

/// It can be asked for positions past its extent.
template <class Op>
concept Pads = Op::kPads;

/// Its one row or plane can serve for all.
template <class Op>
concept Broadcasts = ReadOperation<Op> && (OfAView<Op> || Op::kBroadcasts);

/// An operand without its type.
struct OperandSummary {
  Role role = Role::kAbsent;
  bool writes = false;
  bool broadcasts = false;
  bool pads = false;
  Extent extent{};
  int64_t element_size = 0;
  const Layout* layout = nullptr;  // Set for a Direct Operation.
  const void* batch = nullptr;     // Set with the function below, for an Operation with plane extents.
  Extent (*plane_extent)(const void* batch, int64_t z) = nullptr;
};

template <class Operand>
OperandSummary summarize(const Operand& operand) {
  using Op = Unmarked<Operand>;
  OperandSummary summary;
  if constexpr (Accesses<Op>) {
    if (!is_present(operand)) return summary;
    const Op& op = unmarked(operand);
    summary = {kIsPerRow<Operand>   ? Role::kPerRow
               : kIsTables<Operand> ? Role::kTables
               : kIsTable<Operand>  ? Role::kTable
                                    : Role::kFullRows,
               MemoryTraits<Op>::kWrites,
               Broadcasts<Op>,
               Pads<Op>,
               extent_of(op),
               sizeof(ValueOf<Op>)};
    if constexpr (OfAView<Op>) summary.layout = &layout_of(op.contiguous_data());
    if constexpr (HasPlaneExtents<Op>) {
      summary.batch = &op;
      summary.plane_extent = [](const void* batch, int64_t z) {
        return static_cast<const Op*>(batch)->plane_extent(z);
      };
    }
  }
  return summary;
}

/// Whom errors name: a pattern, and one of its chains if it has several.
struct Caller {
  const char* pattern;
  int chain = 0;
};

/// Finds the extent to run over, and refuses operands that don't fit it.
Work check_extents(Caller caller, std::span<const OperandSummary> operands);

/// Whether a PerRow operand has the rows' shape alone, and so one value for each. It refuses a shape that
/// could also mean values for all rows to share, and one that needs a reshape if it can't have that.
bool lacks_value_dim(const char* pattern, std::span<const OperandSummary> operands, size_t index,
                     bool can_reshape);

/// Refuses a batch whose padding would count as part of its rows.
void check_full_widths(const char* pattern, std::span<const OperandSummary> operands, int64_t width);

/// Refuses a batch whose padding a ReadBack Operation would sample.
void check_planes_alike(const OperandSummary& source);

/// The views that one launch touches.
class TouchedViews {
 public:
  explicit TouchedViews(const char* pattern);
  TouchedViews(const char* pattern, const Scratch& scratch);

  template <class... Operands>
  void add_operands(int chain, const Operands&... operands) {
    int number = 0;
    (add_operand(operands, {"operand", ++number, chain}), ...);
  }

  /// For a pattern in which no output may be an input.
  template <class... Ops>
  void add_apart(const Ops&... ops) {
    int number = 0;
    (add_part(ops, {"operand", ++number}, MemoryTraits<Ops>::kWrites, InPlace::kRefused), ...);
  }

  void add_named(const char* name, const auto& view) { arguments_.emplace_back(ArgumentName{name}, view); }

  [[nodiscard]] const char* pattern() const { return pattern_; }
  void check(AnyStream auto stream) const { check_memory(pattern_, stream, std::span(arguments_)); }
  /// Whether an output is an input too.
  [[nodiscard]] bool work_in_place() const;
  /// Refuses a Read of what an earlier step writes.
  void check_nothing_is_read_back() const;

 private:
  struct AnyVisitor {
    void operator()(const auto& part) const;
  };

  template <class Operand>
  void add_operand(const Operand& operand, ArgumentName name) {
    // Only an access to full rows is sure to read and write an element from the same thread.
    constexpr bool kFullRows = Accesses<Operand> || kIsOptional<Operand>;
    if (!is_present(operand)) return;
    add_part(unmarked(operand), name, MemoryTraits<Unmarked<Operand>>::kWrites,
             kFullRows ? InPlace::kAllowed : InPlace::kRefused);
  }

  template <class Part>
  void add_part(const Part& part, ArgumentName name, bool writes, InPlace in_place) {
    if constexpr (requires { Argument(name, part); }) {
      add_view(Argument(name, part, in_place), writes);
    } else if constexpr (requires { part.for_each_part(AnyVisitor{}); }) {
      // A batch moves nothing within a plane, so a plane may still be exactly its own input.
      constexpr bool kPlanes = requires { Part::kPartsArePlanes; };
      part.for_each_part([&](auto& inner) {
        if (kPlanes) ++name.plane;
        add_part(inner, name, writes, HasSteps<Part> || kPlanes ? in_place : InPlace::kRefused);
      });
    } else if constexpr (HasContiguousData<Part>) {
      static_assert(std::is_lvalue_reference_v<decltype(part.contiguous_data())>,
                    "lanefuse: contiguous_data() must return a reference to the view");
      add_part(part.contiguous_data(), name, writes, Direct<Part> ? in_place : InPlace::kRefused);
    }
  }

  void add_view(Argument argument, bool writes);

  static constexpr size_t kViewsInRoom = 16;  // Only batches have more, and need the heap.

  const char* pattern_;
  alignas(Argument) std::array<std::byte, kViewsInRoom * sizeof(Argument)> room_;
  std::pmr::monotonic_buffer_resource resource_{room_.data(), room_.size()};
  std::pmr::vector<Argument> arguments_{&resource_};
};

/// What a CUDA kernel's parameters hold, less the backend's own. The CPU has the limit too, so that what
/// compiles on a laptop deploys.
inline constexpr size_t kMaxOperandBytes = 32'500;

template <class... Operands>
consteval void check_operand_bytes() {
  static_assert((sizeof(Operands) + ...) <= kMaxOperandBytes,
                "lanefuse: a launch's Operations must fit in 32 KB; give its batches less room with "
                "at_most<N>(planes)");
}

template <AnyStream Stream, class... Operands>
Work checked_work(TouchedViews& views, Stream stream, const Operands&... operands) {
  check_operand_bytes<Operands...>();
  views.add_operands(0, operands...);
  views.check(stream);
  Work work = check_extents({views.pattern()}, std::array{summarize(operands)...});
  work.in_place = views.work_in_place();
  return work;
}

}  // namespace lanefuse::detail
