#pragma once

#include <lanefuse/core/execution_model/gemm/epilogue.h>
#include <lanefuse/core/execution_model/gemm/quantized_read.h>
#include <lanefuse/core/execution_model/gemm/tensor_core.h>

namespace lanefuse {

/// The rows times the transpose of the weights, which may be a QuantizedRead.
template <class T, class Weights = View<const T>>
struct Gemm {
  View<const T> rows;              ///< [M, k]
  Weights weights;                 ///< [n, k]; for pairs [2n, k], gate rows first
  bool interleaved = false;        ///< For pairs: gate and up rows alternate instead.
  View<const float> row_scales{};  ///< For rows of e4m3: [M, ⌈k / 128⌉]
};

template <class T, class Format>
Gemm(View<T>, QuantizedRead<Format>) -> Gemm<std::remove_const_t<T>, QuantizedRead<Format>>;

/// Row y of the result, if it is in group g, is rows[gather[y]] times the transpose of weights[g].
/// The sizes, offsets and indices are read on the device, and none can reach out of bounds: a group is cut to
/// the result, and an index that names no row reads zeros. If groups overlap, all of it is unspecified.
template <class T, class Weights = View<const T>>
struct GroupedGemm {
  View<const T> rows;              ///< [R, k]
  Weights weights;                 ///< [L, n, k], with L up to 1024; for pairs [L, 2n, k], gate rows first
  View<const int32_t> sizes;       ///< [L]
  View<const int32_t> offsets;     ///< [L]: each group's first row in the result
  View<const int32_t> gather{};    ///< optional [M]; without it, M is R
  bool zeroes_other_rows = false;  ///< Otherwise the rows that are in no group are left as they are.
  /// Takes groups that overlap or leave the result for wrong data. The CPU throws. The GPU writes NaN, or -1
  /// for integers, to the rows that two groups share; and if a group leaves the result, to its rows and those
  /// in no group.
  bool checks_groups = false;
  bool interleaved = false;        ///< For pairs: gate and up rows alternate instead.
  View<const float> row_scales{};  ///< For rows of e4m3: [R, ⌈k / 128⌉]
};

/// Whether a GEMM on this stream takes rows of e4m3: on an H100 or H200 with code for 90a, or a CPU that
/// matches one.
template <AnyStream Stream>
bool has_fp8_unit(Stream stream) {
  return detail::GemmBackend<Stream>::has_fp8_unit(stream);
}

namespace detail {

/// The greatest length of any of a GEMM's dimensions.
inline constexpr int64_t kMaxGemmLength = int64_t{1} << 30;

inline void check_gemm_lengths(const char* op, const char* name, const ConstAnyView& view) {
  if (std::ranges::any_of(view.shape(), [](int64_t length) { return length > kMaxGemmLength; }))
    refuse(op, name, " may have no dimension longer than 2^30, but has shape ", view.shape());
}

inline void check_gemm_weights(const char* op, const char* name, const ConstAnyView& weights) {
  check_gemm_lengths(op, name, weights);
  if (weights.shape()[0] < 1 || weights.shape()[0] > kMaxGroups)
    refuse(op, name, " must hold from 1 to ", kMaxGroups, " matrices, but has shape ", weights.shape());
}

RowGroups row_groups_of(const auto& gemm, int64_t height) {
  return {Strided(gemm.sizes), Strided(gemm.offsets), static_cast<int>(gemm.weights.extent().depth),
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

/// Checks all but the result's height. `gemm.weights` has one dimension more if it has groups.
template <class T>
Factors<T> checked_factors(const char* op, const GroupedGemm<T>& gemm, bool has_groups, int sums,
                           int64_t width) {
  check_rank(op, "rows", gemm.rows, 2, has_groups ? "[R, k]" : "[M, k]");
  check_gemm_lengths(op, "rows", gemm.rows);
  check_rank(op, "weights", gemm.weights, has_groups ? 3 : 2, has_groups ? "[L, n, k]" : "[n, k]");
  has_groups ? check_gemm_weights(op, "weights", gemm.weights)
             : check_gemm_lengths(op, "weights", gemm.weights);
  const int64_t groups = has_groups ? gemm.weights.shape()[0] : 1;
  const int64_t depth = gemm.rows.shape()[1];
  check_view(op, "weights", gemm.weights,
             has_groups ? Dims{groups, sums * width, depth} : Dims{sums * width, depth}, {kDTypeOf<T>});
  if (has_groups) {
    check_view(op, "sizes", gemm.sizes, {groups}, {DType::i32});
    check_view(op, "offsets", gemm.offsets, {groups}, {DType::i32});
  }
  const bool gathers = ConstAnyView(gemm.gather).is_given();
  if (gathers) check_rank(op, "gather", gemm.gather, 1, "[M]");
  check_gemm_lengths(op, "gather", gemm.gather);
  return {Strided(gemm.rows),
          Strided(gemm.weights),
          Strided(gemm.gather),
          row_groups_of(gemm, gathers ? gemm.gather.shape()[0] : gemm.rows.shape()[0]),
          static_cast<int32_t>(gemm.rows.shape()[0]),
          static_cast<int32_t>(width),
          static_cast<int32_t>(depth),
          static_cast<int32_t>(sums * width),
          sums == 2 && !gemm.interleaved};
}

/// Only the Hopper kernel has the fp8 unit, and TMA takes nothing else. A CPU holds to the same shapes, so
/// that what runs on a laptop deploys.
inline bool suits_fp8_unit(const ConstAnyView& codes) {
  const Pitches pitches = layout_of(codes).pitches();
  const Extent extent = codes.extent();
  const auto address =
      codes.device().is_cuda() ? static_cast<int64_t>(reinterpret_cast<uintptr_t>(codes.data())) : 0;
  return size_of(codes.dtype()) == 1 && extent.width > 0 && pitches.x == 1 &&
         (pitches.y > 0 || extent.height <= 1) && (pitches.z > 0 || extent.depth <= 1) &&
         (address | pitches.y | pitches.z | extent.width) % 16 == 0;
}

inline void check_for_fp8_unit(const char* op, const char* name, const ConstAnyView& codes) {
  if (suits_fp8_unit(codes)) return;
  refuse(op, "for products of e4m3, the rows of ", name,
         " must lie apart, and start and end on 16 bytes, but they have shape ", codes.shape(),
         " and strides ", codes.strides(), ", and start at ", codes.data());
}

template <class T, class AnyFormat>
CodedFactors<T, AnyFormat> checked_factors(const char* op,
                                           const GroupedGemm<T, QuantizedRead<AnyFormat>>& gemm,
                                           bool has_groups, int sums, int64_t width) {
  const View<const T> shape_alone(nullptr, gemm.weights.shape());
  const CodedFactors<T, AnyFormat> factors{
      checked_factors(op,
                      GroupedGemm<T>{gemm.rows, shape_alone, gemm.sizes, gemm.offsets, gemm.gather, false,
                                     false, gemm.interleaved},
                      has_groups, sums, width),
      gemm.weights.coded(), Strided(gemm.row_scales)};
  if constexpr (std::same_as<T, e4m3>) {
    static_assert(std::same_as<AnyFormat, Fp8Format>,
                  "lanefuse: rows of e4m3 need weights of E4m3, with plain scales for 128 columns or more");
    check_view(op, "row_scales", gemm.row_scales, {factors.source_rows, ceil_div(factors.depth, kFp8Block)},
               {DType::f32});
    check_for_fp8_unit(op, "rows", gemm.rows);
    check_for_fp8_unit(op, "weights", gemm.weights.codes());
  }
  return factors;
}

inline void check_steps(const char* op, std::span<const OperandSummary> steps, const Extent& written,
                        const RowGroups& groups) {
  if (written.height != groups.height || written.depth != 1)
    refuse(op, "the Write must have one plane of ", groups.height, " rows, but has extent ", written);
  for (const OperandSummary& step : steps) {
    if (step.role == Role::kPerRow && step.extent.width != 1) {
      refuse(op, "PerRow operand ", &step - steps.data() + 1, " must have shape [", groups.height,
             ", 1], but has extent ", step.extent);
    }
    if (step.role == Role::kTable && step.extent.height != groups.count) {
      refuse(op, "PerGroup operand ", &step - steps.data() + 1, " must have a row for each of ", groups.count,
             " groups, but has extent ", step.extent);
    }
  }
}

/// Stands for the sums while the steps are spliced, so that a chain that comes first stays one Read.
struct Sums {};

template <TF kFusion, bool kHasGroups, AnyStream Stream, class T, class Weights, class... Steps>
void run_gemm(Stream stream, const GroupedGemm<T, Weights>& gemm, Sums /*sums*/, const Steps&... steps) {
  constexpr bool kIsQuantized = !std::same_as<Weights, View<const T>>;
  static_assert(OneOf<T, float, fp16, bf16> || (kIsQuantized && std::same_as<T, e4m3>),
                "lanefuse: a GEMM multiplies float, fp16 or bf16");
  if constexpr (check_epilogue<Steps...>()) {
    check_operand_bytes<Steps..., std::array<Factors<T>, 4>>();  // Room for the backend's own too.
    const char* const op = kHasGroups ? "execute_grouped_gemm" : "execute_gemm";
    const Epilogue<kFusion, Steps...> epilogue{{steps...}};
    bool writes = false;
    epilogue.for_each_write([&](const auto& /*write*/) { writes = true; });
    if (!writes) refuse(op, "one of the Writes must be present");
    const std::array summaries{summarize(steps)...};
    const Extent written = check_extents({op}, summaries).extent;
    const auto factors = checked_factors(op, gemm, kHasGroups, epilogue.kSums, written.width);
    check_steps(op, summaries, written, factors.groups);
    TouchedViews views(op);
    views.add_named("rows", gemm.rows);
    if constexpr (kIsQuantized) {
      gemm.weights.for_each_part([&](const ConstAnyView& part) { views.add_named("weights", part); });
      views.add_named("row_scales", gemm.row_scales);
    } else {
      views.add_named("weights", gemm.weights);
    }
    if (kHasGroups) {
      views.add_named("sizes", gemm.sizes);
      views.add_named("offsets", gemm.offsets);
      views.add_named("gather", gemm.gather);
    }
    views.add_operands(0, steps...);
    views.check(stream);
    views.check_nothing_is_read_back();
    check_matching(op, stream);
    if constexpr (std::same_as<T, e4m3>) {
      if (!lanefuse::has_fp8_unit(stream))
        refuse(op, "rows of e4m3 need has_fp8_unit(stream), which is false on ", stream.device());
    } else if (ConstAnyView(gemm.row_scales).is_given()) {
      refuse(op, "row_scales is given, but the rows are not e4m3");
    }
    if constexpr (std::same_as<Stream, CpuStream>) {
      if (gemm.checks_groups) check_groups(op, "", factors.groups);
    }
    if (factors.groups.height == 0 || factors.width == 0) return;
    GemmBackend<Stream>::multiply(stream, factors, epilogue);
    if (!gemm.zeroes_other_rows && !gemm.checks_groups) return;
    epilogue.for_each_write([&](const auto& write) {
      GemmBackend<Stream>::template fill_other_rows<kFusion>(
          stream, factors.groups, {gemm.zeroes_other_rows, gemm.checks_groups}, write);
    });
  }
}

}  // namespace detail

/// Multiplies in f32, and passes the [M, n] sums through the steps as if a Read had given them. If the first
/// Operation takes one value more than that, it is given a (gate, up) pair.
template <TF kFusion = kDefaultFusion, AnyStream Stream, class T, class Weights, class... Steps>
void execute_gemm(Stream stream, const Gemm<T, Weights>& gemm, const Steps&... steps) {
  const GroupedGemm<T, Weights> one_group{gemm.rows,        gemm.weights,   {}, {}, {}, false, false,
                                          gemm.interleaved, gemm.row_scales};
  detail::with_spliced(
      [&](const auto&... step) { detail::run_gemm<kFusion, false>(stream, one_group, step...); },
      detail::Sums{}, steps...);
}

/// The same, with each group's own weights.
template <TF kFusion = kDefaultFusion, AnyStream Stream, class T, class Weights, class... Steps>
void execute_grouped_gemm(Stream stream, const GroupedGemm<T, Weights>& gemm, const Steps&... steps) {
  detail::with_spliced([&](const auto&... step) { detail::run_gemm<kFusion, true>(stream, gemm, step...); },
                       detail::Sums{}, steps...);
}

}  // namespace lanefuse
