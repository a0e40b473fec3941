#pragma once

#include <lanefuse/backends/cpu/gemm/fp8_unit.h>
#include <lanefuse/backends/cpu/gemm/tiles.h>
#include <lanefuse/backends/cpu/gemm/units.h>
#include <lanefuse/backends/cpu/simd/simd.h>

namespace lanefuse::detail {
namespace cpu::inline HWY_NAMESPACE {

template <TF kFusion>
LF_FN void for_each_slot(int length, const auto& visit) {
  using Simd = SimdFor<kFusion>;
  for (int x = 0; x < length; x += Simd::kWidth)
    visit(Slot<Simd, false>{{}, 0, x, std::min(Simd::kWidth, length - x)});
}

/// `sums` are a token's, as TileSums leaves them.
template <class Epilogue>
LANEFUSE_DETAIL_FLATTEN void finish_row(const void* epilogue, Position start, int group, int columns,
                                        const float* sums) {
  const auto row = static_cast<const Epilogue*>(epilogue)->row(start, group);
  for_each_slot<Epilogue::kThreadFusion>(columns, [&]<class Slot>(const Slot& slot) {
    const auto load = [&](const float* first) {
      if constexpr (Slot::Simd::kWidth > 1) {
        if (slot.count == kLanes) return Lanes<float>::load(first);
      }
      return Slot::Simd::template generate<float>(
          [&](int lane) { return first[std::min(lane, slot.count - 1)]; });
    };
    with_indices<Epilogue::kSums>(
        [&](auto... half) { row.read_and_finish(slot, load(sums + half * kMostSums / 2 + slot.x)...); });
  });
}

template <class Operands, class T = typename Operands::Element>
void run_gemm(CpuStream stream, const Operands& factors, RowFinisher finisher) {
  int64_t rows = 0;
  for (int group = 0; group < factors.groups.count; ++group) rows += factors.groups[group].size;
  if (rows == 0) return;
  // A product takes about as long as moving a byte. The cap only keeps the count from overflowing.
  const int64_t matrix = std::min<int64_t>(int64_t{factors.lines} * (factors.depth + 1), 1 << 20);
  const int threads = team_size(stream, matrix * rows);
  if constexpr (std::same_as<T, e4m3>) {
    multiply_tiles<Fp8Unit>(threads, factors, finisher);
  } else {
#ifdef LANEFUSE_DETAIL_MAY_HAVE_PAIRS
    if constexpr (std::same_as<T, bf16>) {
      if (stream.matching == Matching::kNone && PairedTerms::are_quicker())
        return multiply_tiles<PairUnit>(threads, factors, finisher);
    }
#endif
    with_unit<T, FmaUnit<false>>(stream, [&]<class Unit>(std::type_identity<Unit>) {
      multiply_tiles<Unit>(threads, factors, finisher);
    });
  }
}

template <TF kFusion, class Write>
void zero_other_rows(CpuStream stream, const RowGroups& groups, const Write& write) {
  ArenaArray<Group, kMaxGroups + 1> in_order;
  for (int group = 0; group < groups.count; ++group) in_order[group] = groups[group];
  in_order[groups.count] = {groups.height, 0};
  const std::span all(in_order.data(), groups.count + 1);
  std::ranges::sort(all, {}, &Group::start);
  const auto width = static_cast<int>(extent_of(write).width);
  int32_t first = 0;
  for (const Group& group : all) {
    const int64_t gap = std::max(0, group.start - first);
    parallel_for(team_size(stream, gap * width * sizeof(ValueOf<Write>)), gap,
                 [&](int64_t begin, int64_t end) {
                   for (int64_t y = first + begin; y < first + end; ++y) {
                     const ThreadFusionAdapter<Write, kFusion> row(write, {0, y});
                     for_each_slot<kFusion>(width, [&](const auto& slot) {
                       row.store(slot, SimdFor<kFusion>::broadcast(ValueOf<Write>{}));
                     });
                   }
                 });
    first = std::max(first, group.start + group.size);
  }
}

}  // namespace cpu::inline HWY_NAMESPACE

template <>
struct GemmBackend<CpuStream> {
  static bool has_fp8_unit(CpuStream stream) { return stream.matching == Matching::kHopper; }

  template <class Epilogue>
  static void multiply(CpuStream stream, const auto& factors, const Epilogue& epilogue) {
    cpu::run_gemm(stream, factors, {&epilogue, cpu::finish_row<Epilogue>});
  }

  /// Wrong groups have been refused by now.
  template <TF kFusion, class Write>
  static void fill_other_rows(CpuStream stream, const RowGroups& groups, OtherRows others,
                              const Write& write) {
    if (others.are_zeroed) cpu::zero_other_rows<kFusion>(stream, groups, write);
  }
};

}  // namespace lanefuse::detail
