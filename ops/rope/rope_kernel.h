#pragma once

#include <lanefuse/core/execution_model/transform/execute_operations.h>
#include <lanefuse/ops/elementwise/arithmetic.h>
#include <lanefuse/ops/memory/repeat.h>
#include <lanefuse/ops/rope/programs.h>
#include <lanefuse/ops/rope/rope.h>
#include <lanefuse/ops/rope/rope_and_cache.h>
#include <lanefuse/ops/rope/rope_backward.h>
#include <lanefuse/ops/rope/rope_table.h>
#include <lanefuse/ops/rope/table.h>

namespace lanefuse::detail {

inline void check_head(const char* op, const ConstAnyView& table, int64_t head_size) {
  if (head_size > kPieceLength)
    refuse(op, "a head may have at most ", kPieceLength, " columns, but has ", head_size);
  if (table.extent().width == 0 || table.extent().width > head_size) {
    refuse(op, "table's rotary_dim must be from 2 to the head's ", head_size, " columns, but it has shape ",
           table.shape());
  }
}

/// The first or the second half of each row, if the view is given.
template <class T>
View<T> half_of(const View<T>& view, int64_t half) {
  const int64_t count = view.extent().width / 2;
  return view.shape().rank() > 0 ? view.slice(-1, half * count, (half + 1) * count) : view;
}

/// A table's cosines or sines, with an entry for each column of a head.
inline auto angles_of(const auto& args, int64_t half, int64_t head_size) {
  const PerThreadRead part{half_of(args.table.template as<float>(), half)};
  return Table{RepeatRead(part, args.interleaved ? 2 : 1, head_size)};
}

inline Turn turn_of(const auto& args) {
  check_values(name_of(args), "positions", args.positions, {0, args.table.extent().height - 1});
  return {static_cast<int32_t>(args.table.extent().width), args.interleaved};
}

template <TF kFusion, class T>
void turn_heads(auto stream, const RopeArgs& args, const Turn& turn) {
  const int64_t size = args.x.extent().width;
  with_parameter_type<T>(holds_floats(args.norm_weight), [&]<class Weight>(Weight) {
    const PerRow positions{read_indices(with_unit_dims(args.positions, 2))};
    if (turn.interleaved || turn.rotary_dim != size || !std::has_single_bit(static_cast<uint64_t>(size))) {
      return execute_rows<kFusion>(stream, Rope{turn, args.eps}, read_as<T>(args.x), positions,
                                   angles_of(args, 0, size), angles_of(args, 1, size),
                                   read_if_given<Weight>(args.norm_weight), write_as<T>(args.out));
    }
    const int traded = turn.goes_back ? 1 : 0;
    with_indices<2>([&](auto... half) {
      execute_rows<kFusion>(stream, RopeOfHalves{args.eps},
                            PerThreadRead{half_of(args.x.as<T>(), half ^ traded)}..., positions,
                            Table{PerThreadRead{half_of(args.table.as<float>(), half)}}...,
                            Optional{PerThreadRead{half_of(read_as<Weight>(args.norm_weight).view, half)},
                                     args.norm_weight.is_given()}...,
                            PerThreadWrite{half_of(args.out.as<T>(), half ^ traded)}...);
    });
  });
}

template <>
struct Definition<RopeArgs> {
  static void check(const RopeArgs& args) { check_head(name_of(args), args.table, args.x.extent().width); }

  template <TF kFusion, class T>
  static void launch(auto stream, const RopeArgs& args) {
    turn_heads<kFusion, T>(stream, args, turn_of(args));
  }
};

template <>
struct Definition<RopeBackwardArgs> {
  static void check(const RopeBackwardArgs& args) {
    check_head(name_of(args), args.table, args.dy.extent().width);
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const RopeBackwardArgs& args) {
    Turn turn = turn_of(args);
    turn.goes_back = true;
    turn_heads<kFusion, T>(stream, {args.dy, args.positions, args.table, args.dx, args.interleaved}, turn);
  }
};

template <>
struct Definition<RopeAndCacheArgs> {
  static void check(const RopeAndCacheArgs& args) {
    const char* const op = name_of(args);
    check_rank(op, "k_cache", args.k_cache, 4, "[pages, page size, kv heads, D]");
    const Extent cache = args.k_cache.extent();
    check_head(op, args.table, cache.width);
    const int64_t width = args.qkv.extent().width;
    if (width % cache.width != 0 || width / cache.width < 2 * cache.height) {
      refuse(op, "qkv's rows must hold whole heads of q, and then k and v for k_cache of shape ",
             args.k_cache.shape(), ", but it has shape ", args.qkv.shape());
    }
    check_view(op, "q", args.q,
               with_last(with_last(args.slots.shape(), width / cache.width - 2 * cache.height), cache.width),
               {args.qkv.dtype()});
    if (args.q_norm_weight.is_given() && args.k_norm_weight.is_given())
      check_dtype(op, "k_norm_weight", args.k_norm_weight, {args.q_norm_weight.dtype()});
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const RopeAndCacheArgs& args) {
    const Extent cache = args.k_cache.extent();
    const int64_t size = cache.width;
    check_values(name_of(args), "slots", args.slots, {0, cache.depth - 1, -1});
    const RopeAndCache<T> program{turn_of(args), args.eps, args.q.extent().height, cache.height,
                                  args.round_norm};
    const auto heads = args.qkv.as<T>().reshape(
        with_last(with_last(args.slots.shape(), program.heads + 2 * cache.height), size));
    const bool has_floats = holds_floats(args.q_norm_weight) || holds_floats(args.k_norm_weight);
    with_parameter_type<T>(has_floats, [&]<class Weight>(Weight) {
      execute_rows<kFusion>(stream, program, PerThreadRead{heads},
                            PerRow{read_indices(with_unit_dims(args.positions, 2))},
                            PerRow{read_indices(with_unit_dims(args.slots, 2))}, angles_of(args, 0, size),
                            angles_of(args, 1, size), read_if_given<Weight>(args.q_norm_weight),
                            read_if_given<Weight>(args.k_norm_weight), Tables{write_as<T>(args.q)},
                            Tables{write_as<T>(args.k_cache)}, Tables{write_as<T>(args.v_cache)});
    });
  }
};

template <>
struct Definition<RopeTableArgs> {
  static void check(const RopeTableArgs& args) {
    if (args.base <= 0 || !std::isfinite(args.base))
      refuse(name_of(args), "base must be positive and finite, but is ", args.base);
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const RopeTableArgs& args) {
    const Extent size = args.table.extent();
    const RopeAngles angles{read_if_given<float>(args.frequencies),
                            frequency_ratio(args.base, size.width / 2), size};
    execute_operations<kFusion>(stream, angles, Sin{}, Mul{args.scale}, write_as<float>(args.table));
  }
};

}  // namespace lanefuse::detail
