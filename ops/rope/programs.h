#pragma once

#include <lanefuse/ops/norm/parts.h>

namespace lanefuse::detail {

/// Stores a head turned, given each column's cosine and sine.
struct Turn {
  int32_t rotary_dim;
  bool interleaved;
  bool goes_back = false;

  LF_FN void operator()(auto& row, const auto& h, const auto& cosines, const auto& sines,
                        const auto& out) const {
    if (!cosines) return row.store(out, +kNan);
    const auto partner = interleaved ? row.neighbour(h) : row.other_half(h, rotary_dim);
    // To go back, the two of each pair trade roles.
    const int32_t least = interleaved ? 1 : goes_back ? -rotary_dim / 2 : rotary_dim / 2;
    const auto is_second = ((row.columns() ^ (goes_back ? -1 : 0)) & (interleaved ? 1 : -1)) >= least;
    row.store(
        out, lanefuse::select(row.columns() < rotary_dim,
                              lanefuse::fma(h, row.load(cosines),
                                            lanefuse::select(is_second, partner, -partner) * row.load(sines)),
                              h));
  }
};

struct Rope {
  static constexpr RowKind kKind = RowKind::kShort;
  Turn turn;
  float eps;

  LF_FN void exec(auto& row, auto x, auto positions, auto cosines, auto sines, auto weight, auto out) const {
    const auto head = row.keep(row.load(x));
    const int64_t position = positions[0];
    auto h = row.keep(lanefuse::cast<float>(head));
    if (weight) row.update(h, over_rms(row, h, eps) * row.load(weight));
    turn(row, h, cosines[position], sines[position], out);
  }
};

/// The usual case, where a row is both halves of a head side by side and nothing moves between columns. If
/// their length is a power of two, each is a node, and the bits are Rope's.
struct RopeOfHalves {
  static constexpr RowKind kKind = RowKind::kShort;
  float eps;

  template <class In, class Angles, class Weight, class Out>
  LF_FN void exec(auto& row, In first, In second, auto positions, Angles cosines, Angles sines,
                  Weight first_weight, Weight second_weight, Out first_out, Out second_out) const {
    const auto both = [&](const auto& a, const auto& b) {
      return lanefuse::apply(JoinChannels{}, row.load(a), row.load(b));
    };
    auto h = row.keep(both(first, second));
    const int64_t position = positions[0];
    if (first_weight) row.update(h, over_rms(row, h, eps) * both(first_weight, second_weight));
    cosines.contains(position)
        ? row.update(h, lanefuse::apply(TurnPair{}, h, both(cosines[position], sines[position])))
        : row.update(h, Pixel<float, 2>(+kNan));
    row.store(first_out, lanefuse::apply(PickChannel{0}, h));
    row.store(second_out, lanefuse::apply(PickChannel{1}, h));
  }

  struct TurnPair {
    template <class V>
    [[nodiscard]] LF_FN Pixel<V, 2> exec(Pixel<V, 2> pair, Pixel<V, 2> angle) const {
      return {lanefuse::fma(pair[0], angle[0], -pair[1] * angle[1]),
              lanefuse::fma(pair[1], angle[0], pair[0] * angle[1])};
    }
  };
};

/// A token's rows are its heads of q, then of k, then of v.
template <class T>
struct RopeAndCache {
  static constexpr RowKind kKind = RowKind::kShort;
  Turn turn;
  float eps;
  int64_t heads;
  int64_t kv_heads;
  bool rounds_norm;

  template <class Indices, class Angles, class Weight, class Target>
  LF_FN void exec(auto& row, auto qkv, Indices positions, Indices slots, Angles cosines, Angles sines,
                  Weight q_weight, Weight k_weight, Target q, Target k_cache, Target v_cache) const {
    const auto head = row.keep(row.load(qkv));
    const int64_t slot = slots[0];
    const int64_t position = slot == -1 || k_cache.contains(slot) ? positions[0] : -1;
    const Position at = row.position();
    const bool is_q = at.y < heads;
    const bool is_v = at.y >= heads + kv_heads;
    auto h = row.keep(lanefuse::cast<float>(head));
    if (is_v) return row.store(v_cache[slot][at.y - heads - kv_heads], h);
    const Weight weight = is_q ? q_weight : k_weight;
    if (weight) row.update(h, over_rms(row, h, eps) * row.load(weight));
    if (HalfFloat<T> && weight && rounds_norm) row.update(h, lanefuse::cast<float>(lanefuse::cast<T>(h)));
    turn(row, h, cosines[position], sines[position], is_q ? q[at.z][at.y] : k_cache[slot][at.y - heads]);
  }
};

}  // namespace lanefuse::detail
