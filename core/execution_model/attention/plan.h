#pragma once

#include <lanefuse/core/data/scratch.h>
#include <lanefuse/core/execution_model/attention/batch.h>
#include <lanefuse/core/execution_model/partition/execute_partition.h>

// Cuts a call into tasks, where its lengths are: on the device. No result depends on how it is cut.
//
// A row is one head of one query. The rows that share a head of keys are numbered by query and then by head,
// and a tile is a run of them. A sequence with few queries is split, so that each segment of its keys is a
// task of its own. Those leave partials, which a second pass joins.

namespace lanefuse::detail {

struct PlannedSequence : Sequence {
  int32_t first_partial;  ///< −1 unless it is split.
  int64_t first_task;
};
static_assert(sizeof(PlannedSequence) <= kPlannedSequenceBytes);

/// A row's sums over one segment, and then its RunningSoftmax.
struct Partial {
  float* sums;
  int size;

  [[nodiscard]] LF_FN RunningSoftmax softmax() const { return {sums[size], sums[size + 1]}; }
  LF_FN void set(const RunningSoftmax& softmax) const {
    sums[size] = softmax.top;
    sums[size + 1] = softmax.total;
    for (int x = size + 2; x % 4 != 0; ++x) sums[x] = 0;  // It is copied in whole 16 bytes.
  }
};

/// A tile, and the keys that it is to meet.
struct AttentionTask {
  const AttentionBatch* batch;
  PlannedSequence sequence;
  int32_t index;  ///< Of the sequence.
  int32_t kv_head;
  int32_t group;
  Group rows;
  KeyRange keys;
  float* partials;  ///< Those of this head's row 0, if the sequence is split.

  /// These take a row's place in the tile.
  [[nodiscard]] LF_FN Query query(int y) const {
    const int32_t row = rows.start + y;
    const int32_t token = batch->token_of(row);
    return {index, (kv_head - token) * group + row, sequence.length - sequence.queries + token};
  }
  /// A row past the tile's end stands in for its last.
  [[nodiscard]] LF_FN Query nearest_query(int y) const { return query(lanefuse::min(y, rows.size - 1)); }
  [[nodiscard]] LF_FN KeyRange seen_from(Query query) const {
    return batch->seen_from(sequence, query.position).within(keys);
  }
  template <class T>
  [[nodiscard]] LF_FN T* row_in(const Heads<T>& heads, Query query) const {
    return heads.row(index, sequence.first_query + (query.position - sequence.length + sequence.queries),
                     query.head);
  }
  [[nodiscard]] LF_FN Partial partial(int y) const {
    return {partials + (rows.start + y) * batch->partial_floats(), static_cast<int>(batch->size)};
  }

  /// Each of these is in some row's range, and no other key is read.
  [[nodiscard]] LF_FN KeyRange span() const {
    return {seen_from(query(0)).begin, seen_from(query(rows.size - 1)).end};
  }

  template <class T>
  [[nodiscard]] LF_FN float last_factor(const AttentionOperands<T>& operands, Query query,
                                        const RunningSoftmax& softmax) const {
    return sequence.is_wrong ? +kNan : softmax.last_factor<T>(operands.sink(query.head), operands.scale.rate);
  }

  /// A value that is not finite reaches all rows of a tile, as 0 · ∞ where its key is hidden. So a row whose
  /// sums are out of range without a spoilt softmax is done again alone, as in decoding.
  [[nodiscard]] LF_FN AttentionTask alone(int y) const {
    AttentionTask task = *this;
    task.rows = {rows.start + y, 1};
    return task;
  }
  /// Then nothing but its own keys and values can have put its sums out of range.
  [[nodiscard]] LF_FN bool is_one_whole_row() const { return rows.size == 1 && partials == nullptr; }
};

struct AttentionTiling {
  int32_t rows;
  int32_t tiles_in_band;  ///< Heads of keys take turns in bands, with no more tiles than this if they can.
  bool may_split;
  /// Then each segment that a sequence has slots for is a task, if maybe an empty one, and nobody has to make
  /// the plan. It takes queries that aren't packed and make one tile, and room for all partials.
  bool is_fixed = false;
};

/// It lies in the call's scratch.
class AttentionPlan {
 public:
  AttentionPlan(const AttentionBatch& batch, const Scratch& scratch, AttentionTiling tiling)
      : batch_(batch),
        tickets_(reinterpret_cast<uint64_t*>(scratch.data())),
        sequences_(reinterpret_cast<PlannedSequence*>(scratch.data() + kPlannedSequenceBytes)),
        partials_(reinterpret_cast<float*>(scratch.data() + batch.plan_bytes())),
        room_(tiling.may_split ? batch.most_partials() : 0),
        tile_rows_(tiling.rows),
        tiles_in_band_(tiling.tiles_in_band),
        fixed_segments_(tiling.is_fixed ? static_cast<int32_t>(std::max<int64_t>(batch.most_segments(), 1))
                                        : 0),
        group_(static_cast<int32_t>(batch.heads / batch.kv_heads)) {}

  /// A Team has kSize threads, all of which call this. It has lane(), all(flag), and take(counter, count),
  /// which adds each lane's count to the counter in turn and gives its value before this lane's.
  template <class Team>
  LF_FN void make(const Team& team) const {
    const int32_t count = batch_.count();
    bool in_order = true;
    for (int32_t index = team.lane(); index < count; index += Team::kSize)
      in_order = in_order && batch_.starts_in_order(index);
    in_order = team.all(in_order);
    int64_t partials = 0;
    int64_t tasks = 0;
    for (int32_t first = 0; first <= count; first += Team::kSize) {
      const int32_t index = first + team.lane();
      const Sequence own = index < count ? batch_.sequence(index, in_order) : Sequence{};
      const int32_t segments = segments_of(own).size;
      const int64_t wanted = segments > 1 && own.queries <= batch_.most_split_queries()
                                 ? own.queries * batch_.heads * segments
                                 : 0;
      const int64_t first_partial = team.take(partials, wanted);
      const bool is_split = wanted > 0 && first_partial + wanted <= room_;
      const int64_t first_task =
          team.take(tasks, tiles_of(own) * batch_.kv_heads * (is_split ? segments : 1));
      if (index <= count)
        sequences_[index] = {own, is_split ? static_cast<int32_t>(first_partial) : -1, first_task};
    }
    if (team.lane() == 0) *tickets_ = 0;
  }

  [[nodiscard]] LF_FN const AttentionBatch& batch() const { return batch_; }
  [[nodiscard]] LF_FN bool is_fixed() const { return fixed_segments_ > 0; }
  /// Of a plan that is made.
  [[nodiscard]] LF_FN int64_t tasks() const { return sequences_[batch_.count()].first_task; }
  /// A counter that starts at 0, for those who take the tasks.
  [[nodiscard]] LF_FN uint64_t* tickets() const { return tickets_; }

  /// What the host can tell without the lengths.
  [[nodiscard]] bool may_have_partials() const { return room_ > 0; }
  [[nodiscard]] int64_t most_tasks() const {
    if (is_fixed()) return batch_.sequences * fixed_segments_ * batch_.kv_heads;
    return (batch_.all_tokens() * group_ / tile_rows_ + batch_.count()) * batch_.kv_heads + room_ / group_;
  }

  /// A band's last tiles come first, as they have the most keys. A segment's heads lie together in memory.
  LF_FN AttentionTask operator[](int64_t number) const {
    int32_t index = 0;
    for (int32_t end = batch_.count(); end - index > 1;) {
      const int32_t middle = index + (end - index) / 2;
      (sequences_[middle].first_task <= number ? index : end) = middle;
    }
    const PlannedSequence& own = sequences_[index];
    const int32_t tiles = tiles_of(own);
    const auto kv_heads = static_cast<int32_t>(batch_.kv_heads);
    const auto in_sequence = static_cast<int32_t>(number - own.first_task);
    const int32_t segment = in_sequence / (tiles * kv_heads);
    const int32_t place = in_sequence - segment * tiles * kv_heads;
    const int32_t band = std::max(tiles_in_band_ / tiles, 1);
    const int32_t first_head = place / (band * tiles) * band;
    const int32_t heads = std::min(band, kv_heads - first_head);
    const int32_t in_band = place - first_head * tiles;
    return task(own, index, first_head + in_band % heads, tile_of(own, tiles - 1 - in_band / heads), segment);
  }

  /// A task of a fixed plan, which may have no rows. Those that are likely to be empty come last.
  [[nodiscard]] LF_FN AttentionTask fixed_task(uint32_t number) const {
    const uint32_t rest = number / by_kv_heads_;
    const auto kv_head = static_cast<int32_t>(number - rest * batch_.kv_heads);
    const auto segment = static_cast<int32_t>(rest / by_sequences_);
    const auto index = static_cast<int32_t>(rest - segment * batch_.sequences);
    const PlannedSequence own = fixed_sequence(index);
    const bool exists = segment < (own.first_partial < 0 ? 1 : segments_of(own).size);
    return task(own, index, kv_head, exists ? tile_of(own, 0) : Group{}, segment);
  }

  /// Calls `finish(task of one row, its partials' count, a function that gives each)` for each query of a
  /// sequence's head, if that is split. Items count through the heads of all sequences.
  LF_FN void for_each_split_row(int64_t item, const auto& finish) const {
    const auto index = static_cast<int32_t>(item / batch_.heads);
    const auto head = static_cast<int32_t>(item - index * batch_.heads);
    const PlannedSequence own = is_fixed() ? fixed_sequence(index) : sequences_[index];
    if (own.first_partial < 0) return;
    const auto pitch = static_cast<int32_t>(own.queries * batch_.heads * batch_.partial_floats());
    for (int32_t query = 0; query < own.queries; ++query) {
      const AttentionTask row = task(own, index, head / group_, {query * group_ + head % group_, 1}, 0);
      const Partial first = row.partial(0);
      finish(row, segments_of(own).size,
             [&](int32_t segment) { return Partial{first.sums + segment * pitch, first.size}; });
    }
  }

 private:
  [[nodiscard]] LF_FN int32_t tiles_of(const Sequence& own) const {
    return ceil_div(own.queries * group_, tile_rows_);
  }

  [[nodiscard]] LF_FN Group segments_of(const Sequence& own) const {
    const KeyRange seen = batch_.seen_by_any(own);
    return {seen.begin / kKeySegment, ceil_div(seen.end, +kKeySegment) - seen.begin / kKeySegment};
  }

  [[nodiscard]] LF_FN Group tile_of(const Sequence& own, int32_t tile) const {
    return {tile * tile_rows_, std::min(tile_rows_, own.queries * group_ - tile * tile_rows_)};
  }

  [[nodiscard]] LF_FN PlannedSequence fixed_sequence(int32_t index) const {
    const Sequence own = batch_.sequence(index, true);
    const int32_t segments = segments_of(own).size;
    const bool is_split = segments > 1 && segments <= fixed_segments_;
    return {own, is_split ? static_cast<int32_t>(index * own.queries * batch_.heads * fixed_segments_) : -1,
            0};
  }

  [[nodiscard]] LF_FN AttentionTask task(const PlannedSequence& own, int32_t index, int32_t kv_head,
                                         Group rows, int32_t segment) const {
    if (own.first_partial < 0) return {&batch_, own, index, kv_head, group_, rows, {0, own.length}, nullptr};
    const int32_t first_key = (segments_of(own).start + segment) * kKeySegment;
    const int64_t first = own.first_partial + (segment * batch_.kv_heads + kv_head) * own.queries * group_;
    return {&batch_,
            own,
            index,
            kv_head,
            group_,
            rows,
            {first_key, first_key + kKeySegment},
            partials_ + first * batch_.partial_floats()};
  }

  AttentionBatch batch_;
  uint64_t* tickets_;
  PlannedSequence* sequences_;
  float* partials_;
  int64_t room_;
  int32_t tile_rows_;
  int32_t tiles_in_band_;
  int32_t fixed_segments_;
  int32_t group_;
  Divisor by_kv_heads_{batch_.kv_heads};
  Divisor by_sequences_{batch_.sequences};
};

}  // namespace lanefuse::detail
