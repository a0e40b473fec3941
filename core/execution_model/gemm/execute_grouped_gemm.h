#pragma once

#include <lanefuse/core/execution_model/gemm/grouped_gemm.h>

namespace lanefuse {

/// Row y of the result, if it is in group g, is rows[gather[y]] times the transpose of weights[g].
/// The sizes, offsets and indices are read on the device, and none can reach out of bounds: a group is cut to
/// the result, and an index that names no row reads zeros. If groups overlap, all of it is unspecified.
template <class T>
struct GroupedGemm {
  View<const T> rows;              ///< [R, k]
  View<const T> weights;           ///< [L, n, k], with L up to 1024; for pairs [L, 2n, k], gate rows first
  View<const int32_t> sizes;       ///< [L]
  View<const int32_t> offsets;     ///< [L]: each group's first row in the result
  View<const int32_t> gather{};    ///< optional [M]; without it, M is R
  bool zeroes_other_rows = false;  ///< Otherwise the rows that are in no group are left as they are.
  /// Takes groups that overlap or leave the result for wrong data. The CPU throws. The GPU writes NaN, or -1
  /// for integers, to the rows that two groups share; and if a group leaves the result, to its rows and those
  /// in no group.
  bool checks_groups = false;
};

namespace detail {

/// The greatest length of any of a grouped GEMM's dimensions.
inline constexpr int64_t kMaxGemmLength = int64_t{1} << 30;

template <class... Steps>
consteval bool check_epilogue() {
  if constexpr ((int{Accesses<Steps> || kIsScan<Steps>} + ... + 0) != 1 ||
                !WriteOperation<Last<NoReads, Steps...>>) {
    static_assert(kNever<Steps...>, "lanefuse: a grouped GEMM is followed by Operations and then one Write");
    return false;
  } else if constexpr (AnyPixel<ValueOf<Last<Steps...>>> || sizeof(ValueOf<Last<Steps...>>) > sizeof(float)) {
    static_assert(kNever<Steps...>, "lanefuse: a grouped GEMM writes single values of at most four bytes");
    return false;
  } else {
    using Sums = std::conditional_t<kTakesPairs<Steps...>, TypeList<float, float>, TypeList<float>>;
    return check_chain(Sums{}, TypeList<Steps...>{});
  }
}

inline void check_gemm_lengths(const char* op, const char* name, const ConstAnyView& view) {
  if (std::ranges::any_of(view.shape(), [](int64_t length) { return length > kMaxGemmLength; }))
    refuse(op, name, " may have no dimension longer than 2^30, but has shape ", view.shape());
}

inline void check_gemm_weights(const char* op, const char* name, const ConstAnyView& weights) {
  check_gemm_lengths(op, name, weights);
  if (weights.shape()[0] < 1 || weights.shape()[0] > kMaxGroups)
    refuse(op, name, " must hold from 1 to ", kMaxGroups, " matrices, but has shape ", weights.shape());
}

template <class T>
RowGroups row_groups_of(const GroupedGemm<T>& gemm, int64_t height) {
  return {Strided(gemm.sizes), Strided(gemm.offsets), static_cast<int>(gemm.weights.shape()[0]),
          static_cast<int32_t>(height)};
}

/// For groups in host memory. The op's names for the sizes and offsets start with `prefix`.
inline void check_groups(const char* op, const char* prefix, const RowGroups& groups) {
  const auto describe = [&](int group) {
    return join(prefix, "offsets[", group, "] = ", groups.offsets[group], " and ", prefix, "sizes[", group,
                "] = ", groups.sizes[group]);
  };
  std::array<int, kMaxGroups> busy;
  int count = 0;
  for (int group = 0; group < groups.count; ++group) {
    if (groups.is_cut(group))
      refuse(op, describe(group), " are no range within the ", groups.height, " rows");
    if (groups.sizes[group] > 0) busy[count++] = group;
  }
  std::ranges::sort(busy.data(), busy.data() + count, {}, [&](int group) { return groups.offsets[group]; });
  for (int i = 1; i < count; ++i) {
    if (groups.offsets[busy[i]] < groups.offsets[busy[i - 1]] + groups.sizes[busy[i - 1]])
      refuse(op, "the rows of ", describe(busy[i - 1]), " overlap those of ", describe(busy[i]));
  }
}

template <class T>
Factors<T> checked_factors(const char* op, const GroupedGemm<T>& gemm, int sums, const Extent& written) {
  check_rank(op, "rows", gemm.rows, 2, "[R, k]");
  check_gemm_lengths(op, "rows", gemm.rows);
  check_rank(op, "weights", gemm.weights, 3, "[L, n, k]");
  check_gemm_weights(op, "weights", gemm.weights);
  const int64_t groups = gemm.weights.shape()[0];
  const int64_t depth = gemm.rows.shape()[1];
  check_view(op, "weights", gemm.weights, {groups, sums * written.width, depth}, {kDTypeOf<T>});
  check_view(op, "sizes", gemm.sizes, {groups}, {DType::i32});
  check_view(op, "offsets", gemm.offsets, {groups}, {DType::i32});
  const bool gathers = ConstAnyView(gemm.gather).is_given();
  if (gathers) check_rank(op, "gather", gemm.gather, 1, "[M]");
  check_gemm_lengths(op, "gather", gemm.gather);
  const int64_t height = gathers ? gemm.gather.shape()[0] : gemm.rows.shape()[0];
  if (written.height != height || written.depth != 1)
    refuse(op, "the Write must have one plane of ", height, " rows, but has extent ", written);
  return {Strided(gemm.rows),
          Strided(gemm.weights),
          Strided(gemm.gather),
          row_groups_of(gemm, height),
          static_cast<int32_t>(gemm.rows.shape()[0]),
          static_cast<int32_t>(written.width),
          static_cast<int32_t>(depth)};
}

template <TF kFusion, AnyStream Stream, class T, class... Steps>
void run_grouped_gemm(Stream stream, const GroupedGemm<T>& gemm, const Steps&... steps) {
  if constexpr (check_epilogue<Steps...>()) {
    check_operand_bytes<Steps..., std::array<Factors<T>, 3>>();  // Room for the backend's own too.
    TouchedViews views("execute_grouped_gemm");
    const Epilogue<kFusion, Steps...> epilogue{{steps...}};
    const Factors<T> factors =
        checked_factors(views.pattern(), gemm, epilogue.kSums, extent_of(epilogue.write()));
    views.add_input("rows", gemm.rows);
    views.add_input("weights", gemm.weights);
    views.add_input("sizes", gemm.sizes);
    views.add_input("offsets", gemm.offsets);
    views.add_input("gather", gemm.gather);
    views.add_operands(0, steps...);
    views.check(stream);
    if (gemm.checks_groups && stream.device() == Device::cpu())
      check_groups(views.pattern(), "", factors.groups);
    if (factors.groups.height == 0 || factors.width == 0) return;
    GemmBackend<Stream>::multiply(stream, factors, epilogue);
    if (gemm.zeroes_other_rows || gemm.checks_groups) {
      GemmBackend<Stream>::template fill_other_rows<kFusion>(
          stream, factors.groups, {gemm.zeroes_other_rows, gemm.checks_groups}, epilogue.write());
    }
  }
}

}  // namespace detail

/// Multiplies in fp32, passes each sum through the Operations, and gives the [M, n] result to the Write that
/// ends the steps. If the first Operation takes two values, they are a (gate, up) pair.
template <TF kFusion = TF::ENABLED, AnyStream Stream, class T, class... Steps>
void execute_grouped_gemm(Stream stream, const GroupedGemm<T>& gemm, const Steps&... steps) {
  static_assert(detail::OneOf<T, float, fp16, bf16>,
                "lanefuse: a grouped GEMM multiplies float, fp16 or bf16");
  detail::with_spliced([&](const auto&... step) { detail::run_grouped_gemm<kFusion>(stream, gemm, step...); },
                       steps...);
}

}  // namespace lanefuse
