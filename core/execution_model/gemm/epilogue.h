#pragma once

#include <lanefuse/core/execution_model/operations/chain.h>

// The steps after a matrix product. They are a chain in which the sums take the place of the first Read.

namespace lanefuse {

/// Marks a Read of shape [L, n] in an epilogue: all rows of group g get its row g. It reads as zeros if it is
/// not present.
template <class Op>
struct PerGroup {
  Op op;
  bool present = true;
};
template <class Op>
PerGroup(Op) -> PerGroup<Op>;
template <class Op>
PerGroup(Op, bool) -> PerGroup<Op>;

namespace detail {

template <class Step>
inline constexpr bool kIsPerGroup = false;
template <class Op>
inline constexpr bool kIsPerGroup<PerGroup<Op>> = true;

/// It is a table whose rows the pattern picks.
template <class Op>
inline constexpr bool kIsTable<PerGroup<Op>> = true;

template <class Step>
concept ReadStep = ReadOperation<Unmarked<Step>>;

template <class Step>
concept WriteStep = WriteOperation<Unmarked<Step>>;

template <class... Read>
consteval bool takes_pairs(TypeList<Read...> /*read*/, TypeList<> /*steps*/) {
  return false;
}

template <class... Read, class Step, class... Rest>
consteval bool takes_pairs(TypeList<Read...> /*read*/, TypeList<Step, Rest...> /*steps*/) {
  if constexpr (ReadStep<Step>) {
    return takes_pairs(TypeList<Read..., Widened<ValueOf<Unmarked<Step>>>>{}, TypeList<Rest...>{});
  } else {
    return Applicable<Step, float, float, Read...> && !Applicable<Step, float, Read...>;
  }
}

/// The first Operation takes a (gate, up) pair, and then the values of the Reads before it.
template <class... Steps>
inline constexpr bool kTakesPairs = takes_pairs(TypeList<>{}, TypeList<Steps...>{});

template <class Step>
consteval bool is_taken() {
  return kIsPerGroup<Step> || kIsPerRow<Step> ? ReadStep<Step> : !kIsScan<Step> && !kIsTable<Step>;
}

template <class Step>
consteval bool moves_single_values() {
  if constexpr (Accesses<Unmarked<Step>>) {
    return NoPixel<ValueOf<Unmarked<Step>>> && sizeof(ValueOf<Unmarked<Step>>) <= sizeof(float);
  } else {
    return true;
  }
}

template <class... Steps>
consteval bool check_epilogue() {
  if constexpr (!(is_taken<Steps>() && ...)) {
    static_assert(kNever<Steps...>, "lanefuse: a GEMM is followed by Reads, Operations and Writes alone");
    return false;
  } else if constexpr (!(moves_single_values<Steps>() && ...)) {
    static_assert(kNever<Steps...>, "lanefuse: a GEMM reads and writes single values of at most four bytes");
    return false;
  } else {
    using Sums = std::conditional_t<kTakesPairs<Steps...>, TypeList<float, float>, TypeList<float>>;
    return check_chain(Sums{}, TypeList<Unmarked<Steps>...>{});
  }
}

/// The steps, tied to one row of the result from some column on.
template <class Bound, class... Steps>
struct EpilogueRow {
  Bound bound;

  /// Whether read() and finish() may be given a slot of whole packs.
  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int columns) const {
    const auto is_wide_step = [&]<class Step>(std::type_identity<Step> /*type*/, const auto& step,
                                              auto /*at*/) {
      if constexpr (Accesses<Unmarked<Step>> && !kIsPerGroup<Step> && !kIsPerRow<Step>) {
        return step.template is_wide<Simd>(0, columns);
      } else {
        return true;
      }
    };
    return std::apply([](auto... each) { return (each && ...); }, map_steps(is_wide_step));
  }

  /// A pack from each PerGroup Read, which serves all rows of a tile.
  [[nodiscard]] LF_FN auto read_group(const auto& slot) const {
    return map_steps([&]<class Step>(std::type_identity<Step> /*type*/, const auto& step, auto /*at*/) {
      if constexpr (kIsPerGroup<Step>) {
        return given<ValueOf<Unmarked<Step>>>(step.load(slot));
      } else {
        return NoReads{};
      }
    });
  }

  /// Those, and a pack from each other Read. A GPU starts these loads before the sums are at hand.
  [[nodiscard]] LF_FN auto read(const auto& slot, const auto& of_group) const {
    return map_steps([&]<class Step>(std::type_identity<Step> /*type*/, const auto& step, auto at) {
      if constexpr (kIsPerRow<Step>) {
        return Constant<ValueOf<Unmarked<Step>>>{{}, step[0]};
      } else if constexpr (ReadStep<Step> && !kIsPerGroup<Step>) {
        return given<ValueOf<Unmarked<Step>>>(step.load(slot));
      } else {
        return std::get<at.value>(of_group);
      }
    });
  }

  /// Computes a pack of the result from one pack of sums, or from two, and stores it.
  LF_FN void finish(const auto& slot, const auto& read, const auto&... sums) const {
    run<0>(slot, read, given<float>(sums)...);
  }

  LF_FN void read_and_finish(const auto& slot, const auto&... sums) const {
    finish(slot, read(slot, read_group(slot)), sums...);
  }

 private:
  [[nodiscard]] LF_FN auto map_steps(const auto& map) const {
    return with_indices<sizeof...(Steps)>([&](auto... at) {
      return std::make_tuple(map(std::type_identity<Steps>{}, std::get<at.value>(bound), at)...);
    });
  }

  template <class T, class Pack>
  static LF_FN Given<T, Pack> given(const Pack& pack) {
    return {{}, pack};
  }

  template <size_t kAt>
  LF_FN void run(const auto& slot, const auto& read, const auto&... values) const {
    if constexpr (kAt < sizeof...(Steps)) {
      using Step = std::tuple_element_t<kAt, std::tuple<Steps...>>;
      if constexpr (ReadStep<Step>) {
        run<kAt + 1>(slot, read, values..., std::get<kAt>(read));
      } else if constexpr (WriteStep<Step>) {
        using Stored = ValueOf<Unmarked<Step>>;
        const auto pack = applied(Cast<Stored>{}, values...).at(slot);
        std::get<kAt>(bound).store(slot, pack);
        run<kAt + 1>(slot, read, given<Stored>(pack));
      } else {
        const auto result = applied(std::get<kAt>(bound), values...);
        run<kAt + 1>(slot, read, given<typename decltype(result)::Value>(result.at(slot)));
      }
    }
  }
};

template <TF kFusion, class... Steps>
struct Epilogue {
  static constexpr int kSums = kTakesPairs<Steps...> ? 2 : 1;  // For each element of the result.
  static constexpr bool kHasReads = (ReadStep<Steps> || ...);
  static constexpr TF kThreadFusion = kFusion;
  static constexpr Traffic kTraffic = kTrafficOf<Steps...>;

  std::tuple<Steps...> steps;

  [[nodiscard]] LF_FN auto row(Position start, int group) const {
    return with_indices<sizeof...(Steps)>([&](auto... at) {
      using Bound = std::tuple<decltype(bind(std::get<at.value>(steps), start, group))...>;
      return EpilogueRow<Bound, Steps...>{{bind(std::get<at.value>(steps), start, group)...}};
    });
  }

  /// Calls `visit(write)` for each Write that is present.
  void for_each_write(const auto& visit) const {
    const auto visit_if_write = [&]<class Step>(const Step& step) {
      if constexpr (WriteStep<Step>) {
        if (is_present(step)) visit(unmarked(step));
      }
    };
    std::apply([&](const auto&... step) { (visit_if_write(step), ...); }, steps);
  }

 private:
  template <class Step>
  static LF_FN decltype(auto) bind(const Step& step, Position start, [[maybe_unused]] int group) {
    if constexpr (kIsPerGroup<Step>) {
      return MaybeRow<Unmarked<Step>, kFusion>(step.op, {start.x, group, 0}, step.present);
    } else {
      return bind_to_window<kFusion>(step, start);
    }
  }
};

}  // namespace detail
}  // namespace lanefuse
