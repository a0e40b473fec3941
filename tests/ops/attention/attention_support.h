#pragma once

#include <bit>

#include <lanefuse/core/execution_model/attention.h>

#include "../../../fixtures/reference/attention.h"
#include "../../support.h"

/// Some neighbouring queries of a text, as a sequence of a call. They see its keys up to `end`.
struct Chunk {
  int64_t begin;
  int64_t end;
};

/// How a call's keys lie in memory. Every slot that no query may see holds NaN.
struct Storage {
  int64_t page_size = 0;  ///< 0 for none.
  int64_t padding = 0;    ///< The i-th sequence starts after i + 1 times this many slots.
  Placement placement{};
};

/// The queries, keys and values of each position of one text.
template <class T>
struct Text {
  reference::Attention options;
  int64_t length;
  Values q = drawn(options.heads, 1);
  Values k = drawn(options.kv_heads, 2);
  Values v = drawn(options.kv_heads, 3);

  [[nodiscard]] int64_t query_size() const { return options.heads * options.size; }
  [[nodiscard]] int64_t key_size() const { return options.kv_heads * options.size; }

  /// Queries before position 0 are the text's last ones.
  [[nodiscard]] const double* query(int64_t position) const {
    return &q[(position + length) % length * query_size()];
  }

  [[nodiscard]] Values exact(const std::vector<Chunk>& chunks) const {
    Values out;
    for (const auto& [begin, end] : chunks) {
      for (int64_t position = begin; position < end; ++position) {
        std::ranges::copy(options.of_query(query(position), position, k.data(), v.data(), end),
                          std::back_inserter(out));
      }
    }
    return out;
  }

  /// With packed queries.
  lf::Attention<T> call(Trial& trial, const std::vector<Chunk>& chunks, Storage storage = {}) const {
    const int64_t count = std::ssize(chunks);
    const int64_t slots = std::ranges::max(chunks, {}, &Chunk::end).end + count * storage.padding + 3;
    const int64_t page_size = storage.page_size > 0 ? storage.page_size : slots;
    const int64_t pages = lf::detail::ceil_div(slots, page_size);
    Values queries;
    Values keys(count * pages * page_size * key_size(), NAN);
    Values values = keys;
    std::vector<int32_t> query_starts{0};
    std::vector<int64_t> lengths;
    std::vector<int32_t> key_starts;
    std::vector<int32_t> table(count * pages, -1);
    for (int64_t index = 0; index < count; ++index) {
      const auto [begin, end] = chunks[index];
      for (int64_t position = begin; position < end; ++position)
        queries.insert(queries.end(), query(position), query(position) + query_size());
      query_starts.push_back(static_cast<int32_t>(query_starts.back() + end - begin));
      lengths.push_back(end);
      key_starts.push_back(static_cast<int32_t>((index + 1) * storage.padding));
      for (int64_t key = std::max<int64_t>(0, begin + 1 - options.window.value_or(INT32_MAX)); key < end;
           ++key) {
        const int64_t slot = key_starts.back() + key;
        const int64_t entry = index * pages + slot / page_size;
        const int64_t page = storage.page_size > 0 ? (pages - 1 - slot / page_size) * count + index : index;
        table[entry] = static_cast<int32_t>(page);
        const int64_t to = (page * page_size + slot % page_size) * key_size();
        std::copy_n(&k[key * key_size()], key_size(), &keys[to]);
        std::copy_n(&v[key * key_size()], key_size(), &values[to]);
      }
    }
    const lf::Dims q_shape{query_starts.back(), options.heads, options.size};
    const lf::Dims k_shape{count * pages, page_size, options.kv_heads, options.size};
    lf::Attention<T> result{trial.input(q_shape, as<T>(queries), storage.placement),
                            trial.input(k_shape, as<T>(keys), storage.placement),
                            trial.input(k_shape, as<T>(values), storage.placement),
                            trial.output<T>(q_shape, storage.placement),
                            options.causal,
                            options.scale,
                            options.window,
                            options.softcap};
    if (!options.sinks.empty()) result.sinks = trial.input({options.heads}, as<float>(options.sinks));
    result.lengths = trial.input({count}, lengths);
    result.query_starts = trial.input({count + 1}, query_starts);
    if (storage.page_size > 0) result.page_table = trial.input({count, pages}, table);
    if (storage.padding > 0) result.key_starts = trial.input({count}, key_starts);
    return result;
  }

  /// What `whole`, which has each position's results, holds for these chunks.
  [[nodiscard]] Values part_of(const Values& whole, const std::vector<Chunk>& chunks) const {
    Values part;
    for (const auto& [begin, end] : chunks)
      part.insert(part.end(), whole.begin() + begin * query_size(), whole.begin() + end * query_size());
    return part;
  }

 private:
  [[nodiscard]] Values drawn(int64_t heads, unsigned seed) const {
    return to_doubles(random_values<T>(length * heads * options.size, seed));
  }
};

/// Zeros differ by their sign, and any NaN equals any other.
inline testing::AssertionResult have_same_bits(const Values& a, const Values& b) {
  if (a.size() != b.size()) return testing::AssertionFailure() << a.size() << " values, not " << b.size();
  for (size_t i = 0; i < a.size(); ++i) {
    if (std::bit_cast<uint64_t>(a[i]) != std::bit_cast<uint64_t>(b[i]) &&
        !(std::isnan(a[i]) && std::isnan(b[i])))
      return testing::AssertionFailure() << "element " << i << " is " << a[i] << ", not " << b[i];
  }
  return testing::AssertionSuccess();
}

/// Runs `launch(stream, scratch, call)`, and gives the results.
template <class T>
Values results_of(Trial& trial, const lf::Attention<T>& call, const auto& launch, int threads = 0) {
  const lf::Scratch scratch = trial.scratch(lf::attention_scratch_bytes(call));
  trial.run([&]<class Stream>(Stream stream) {
    if constexpr (std::same_as<Stream, lf::CpuStream>) stream.threads = threads;
    launch(stream, scratch, call);
  });
  return to_doubles(trial.values(call.out));
}

/// The same call without query_starts, if each sequence has so many queries.
template <class T>
lf::Attention<T> unpacked(lf::Attention<T> call, int64_t queries) {
  const lf::Dims shape{call.q.shape()[0] / queries, queries, call.q.shape()[1], call.q.shape()[2]};
  call.q = call.q.reshape(shape);
  call.out = call.out.reshape(shape);
  call.query_starts = {};
  return call;
}

/// Holds a whole text to float64, and then other ways to cut and to store it to the same bits.
template <class T>
void expect_any_cut_alike(Trial& trial, const Text<T>& text, const auto& launch) {
  const int64_t length = text.length;
  const lf::Attention<T> at_once = text.call(trial, {{0, length}});
  const Values whole = results_of(trial, at_once, launch);
  std::vector<Chunk> singles;
  for (const int64_t end : {1, 2, 31, 32, 33, 127, 128, 129, 511, 512, 513, 1024, 1025}) {
    if (end < length && (!wants_few_lengths() || end == 513)) singles.push_back({end - 1, end});
  }
  singles.push_back({length - 1, length});
  const Values exact = text.exact(singles);
  if (std::ranges::all_of(exact, [](double value) { return std::isfinite(value); })) {
    EXPECT_LE(
        lf::detail::worst_gemm_error<T>(text.part_of(whole, singles), exact, text.options.size).over_bound,
        1);
  }
  const std::vector<Chunk> mixed{
      {length - 5, length}, {3, 3}, {length / 2 - 30, length / 2 + 47}, {length - 16, length - 7}, {0, 17}};
  const std::vector<Chunk> pairs{{length - 2, length}, {299, 301}};
  int threads = 0;
  std::vector storages{Storage{}, Storage{16}, Storage{1}, Storage{200, 7}, Storage{0, 45}};
  if (wants_few_lengths()) storages = {Storage{200, 7}};
  for (const Storage storage : storages) {
    for (const auto& chunks : {singles, mixed}) {
      EXPECT_TRUE(
          have_same_bits(results_of(trial, text.call(trial, chunks, storage), launch, 1 + threads++ % 3),
                         text.part_of(whole, chunks)))
          << chunks.size() << " chunks in pages of " << storage.page_size << " after " << storage.padding
          << ", in " << lf::kDTypeOf<T>;
    }
    for (const auto& [chunks, queries] : {std::pair{singles, 1}, {pairs, 2}}) {
      EXPECT_TRUE(
          have_same_bits(results_of(trial, unpacked(text.call(trial, chunks, storage), queries), launch),
                         text.part_of(whole, chunks)))
          << queries << " unpacked queries in pages of " << storage.page_size << ", in " << lf::kDTypeOf<T>;
    }
  }
}
