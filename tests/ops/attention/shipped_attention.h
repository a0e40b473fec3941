#pragma once

#include <lanefuse/ops/attention/attention.h>

#include "attention_support.h"

template <class T>
lf::AttentionArgs args_of(const lf::Attention<T>& call, const lf::Scratch& scratch = {}) {
  return {call.q,          call.k,       call.v,     call.out,     call.causal,     call.scale,
          call.window,     call.softcap, call.sinks, call.lengths, call.page_table, call.query_starts,
          call.key_starts, scratch};
}

inline constexpr auto kShipped = [](auto stream, const lf::Scratch& scratch, const auto& call) {
  lf::attention(stream, args_of(call, scratch));
};
