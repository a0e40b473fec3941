#pragma once

#include <functional>

#include <lanefuse/core/execution_model/launch/operand_checks.h>
#include <lanefuse/core/execution_model/transform/transform.h>

// Steps put together on the host, so that they can be named, passed and batched as one Operation.

namespace lanefuse {

/// The steps as one value. In a list of steps it stands for them. Elsewhere it is a Read if it begins with
/// one and writes nothing; a Write of floats if it is Operations and then a Write; and else a plain
/// Operation.
template <class... Steps>
auto chain(const Steps&... steps);

namespace detail {

template <class... Steps>
struct ChainSteps {
  static constexpr bool kHasSteps = true;
  static constexpr bool kPads = ((!Accesses<Steps> || Pads<Steps>) && ...);
  std::tuple<Steps...> steps;

  [[nodiscard]] auto then(const auto&... next) const {
    return std::apply([&](const auto&... own) { return lanefuse::chain(own..., next...); }, steps);
  }
  void for_each_part(const auto& visit) const {
    std::apply([&](const auto&... step) { (visit(step), ...); }, steps);
  }
};

template <class... Steps>
using Last = std::tuple_element_t<sizeof...(Steps) - 1, std::tuple<Steps...>>;

/// Completes a chain for check_chain().
template <class T>
struct AnyWrite {
  [[nodiscard]] Extent extent() const;
  void exec(Position at, T value) const;
};

template <class... Steps>
struct ReadChain final : ChainSteps<Steps...> {
  using Value = OutputOf<TypeList<>, Steps...>;
  static constexpr bool kBroadcasts = ((!Accesses<Steps> || Broadcasts<Steps>) && ...);

  explicit ReadChain(const std::tuple<Steps...>& all)
      : ChainSteps<Steps...>{all},
        extent_(std::apply(
            [](const auto&... step) {
              return check_extents({"chain"}, std::array{summarize(step)...}).extent;
            },
            all)) {
    (void)check_chain(TypeList<>{}, TypeList<Steps..., AnyWrite<Value>>{});
  }

  [[nodiscard]] LF_FN Extent extent() const { return extent_; }
  [[nodiscard]] LF_FN Value exec(Position at) const {
    return fold_steps<sizeof...(Steps)>(
        this->steps, [&](const auto& read) { return read.exec(at); }, ComputeNow{});
  }
  /// The batches that use a plane agree on its size.
  [[nodiscard]] Extent plane_extent(int64_t z) const
    requires(HasPlaneExtents<Steps> || ...)
  {
    Extent plane{0, 0, 0};
    this->for_each_part([&]<class Step>(const Step& step) {
      if constexpr (HasPlaneExtents<Step>) plane = plane.depth > 0 ? plane : step.plane_extent(z);
    });
    return plane;
  }

 private:
  Extent extent_;
};

template <class... Steps>
struct WriteChain final : ChainSteps<Steps...> {
  using Stored = ValueOf<Last<Steps...>>;
  using Value = WithChannel<Stored, float>;

  /// Only where it is used as one Write: in a list of steps, it takes whatever comes before.
  static consteval bool check() { return check_chain(TypeList<Value>{}, TypeList<Steps...>{}); }

  [[nodiscard]] LF_FN Extent extent() const { return extent_of(write()); }
  LF_FN void exec(Position at, Value value) const {
    if constexpr (check()) {
      write().exec(at, lanefuse::cast<Stored>(
                           fold_steps<sizeof...(Steps) - 1>(this->steps, NoReads{}, ComputeNow{}, value)));
    }
  }
  [[nodiscard]] Extent plane_extent(int64_t z) const
    requires HasPlaneExtents<Last<Steps...>>
  {
    return write().plane_extent(z);
  }

 private:
  [[nodiscard]] LF_FN const auto& write() const { return std::get<sizeof...(Steps) - 1>(this->steps); }
};

template <class... Steps>
struct ComputeChain final : ChainSteps<Steps...> {
  template <class... Values>
    requires(!Accesses<Steps> && ...) && HasOutput<TypeList<Lane<Values>...>, Steps...>
  [[nodiscard]] LF_FN auto exec(Values... values) const {
    return fold_steps<sizeof...(Steps)>(this->steps, NoReads{}, ComputeNow{}, values...);
  }
};

template <class... Steps>
auto as_one(const std::tuple<Steps...>& steps) {
  if constexpr (HasOutput<TypeList<>, Steps...>) {
    return ReadChain<Steps...>(steps);
  } else if constexpr (WriteOperation<Last<Steps...>> && (int{Accesses<Steps>} + ...) == 1) {
    return WriteChain<Steps...>{{steps}};
  } else {
    return ComputeChain<Steps...>{{steps}};
  }
}

template <class Read>
concept MapsPlanes = requires(const Read& read) { read.map_planes(std::identity{}); };

/// A ReadBack Operation applies to each plane of a batch, which then needs no one size.
template <class Op, class Read>
auto read_back(const Op& op, const Read& read) {
  if constexpr (MapsPlanes<Read>) {
    return read.map_planes([&](const auto& plane) { return read_back(op, plane); });
  } else {
    check_planes_alike(summarize(read));
    return op.over(read);
  }
}

template <class Steps, size_t... kKept, class Step>
auto with_last(const Steps& steps, std::index_sequence<kKept...> /*kept*/, const Step& last) {
  return std::make_tuple(std::get<kKept>(steps)..., last);
}

/// Opened, a later chain that is a Read would have its Operations take the values before it too.
template <class Step>
consteval bool opens(bool is_first) {
  if constexpr (HasSteps<Step>) {
    return is_first || !ReadOperation<Step> || std::tuple_size_v<decltype(Step::steps)> == 1;
  } else {
    return false;
  }
}

template <class... Steps>
auto spliced(const std::tuple<Steps...>& done) {
  return done;
}

/// Opens up the chains among the steps, and joins each ReadBack Operation to the Read before it.
template <class... Steps, class Step, class... Rest>
auto spliced(const std::tuple<Steps...>& done, const Step& step, const Rest&... rest) {
  constexpr size_t kDone = sizeof...(Steps);
  if constexpr (opens<Step>(kDone == 0)) {
    return std::apply([&](const auto&... inner) { return spliced(done, inner..., rest...); }, step.steps);
  } else if constexpr (ReadBackOperation<Step> && ReadOperation<Last<NoReads, Steps...>>) {
    return spliced(
        with_last(done, std::make_index_sequence<kDone - 1>{}, read_back(step, std::get<kDone - 1>(done))),
        rest...);
  } else if constexpr (ReadBackOperation<Step> && HasOutput<TypeList<>, Steps...>) {
    return spliced(std::make_tuple(read_back(step, as_one(done))), rest...);
  } else {
    return spliced(std::tuple_cat(done, std::make_tuple(step)), rest...);
  }
}

/// Calls `run` with the spliced steps.
template <class Run, class... Steps>
void with_spliced(const Run& run, const Steps&... steps) {
  if constexpr (((HasSteps<Steps> || ReadBackOperation<Steps>) || ...)) {
    std::apply(run, spliced(std::tuple<>(), steps...));
  } else {
    run(steps...);
  }
}

}  // namespace detail

template <class... Steps>
auto chain(const Steps&... steps) {
  static_assert(sizeof...(Steps) > 0, "lanefuse: a chain needs at least one step");
  return detail::as_one(detail::spliced(std::tuple<>(), steps...));
}

}  // namespace lanefuse
