#pragma once

#include <lanefuse/core/execution_model/scan/scanned.h>
#include <lanefuse/core/math/carried.h>

// A chain's scan within one window. Each function calls `use(results)` with a row value.

namespace lanefuse::detail {

template <class Op, class Expr>
LF_FN void scan_window(auto& tile, const Op& op, bool exclusive, const Expr& elements, auto& link,
                       const auto& use) {
  using Prefixes = PackPrefixes<Op, decltype(tile.pack_prefixes(op, elements, link))>;
  const Prefixes prefixes{op, exclusive, tile.pack_prefixes(op, elements, link)};
  use(Scanned<Expr, Prefixes>{{}, elements, &prefixes});
}

template <class Expr>
LF_FN void scan_window(auto& tile, const Product<float>& /*op*/, bool exclusive, const Expr& elements,
                       auto& link, const auto& use) {
  const auto products = tile.running_products(elements, exclusive, link);
  use(Scanned<Expr, decltype(products)>{{}, elements, &products});
}

/// The link of a window without huge terms. It keeps the sum of those before the window.
template <class Link>
struct WithoutHugeTerms {
  Link* link;
  float huge_before = -0.0F;

  LF_FN float carry(const PlainSum& /*op*/, float node) {
    const Split before = link->carry(Sum<Split>{}, Split{node, -0.0F});
    huge_before = before[1];
    return before[0];
  }
};

struct AddHugeTerms {
  float huge;

  template <class V>
  [[nodiscard]] LF_FN V exec(V sum) const {
    return FromSplit{}.exec(Pixel<V, 2>{sum, V(huge)});
  }
};

template <class Expr, class Link>
LF_FN void scan_window(auto& tile, const Sum<float>& /*op*/, bool exclusive, const Expr& elements, Link& link,
                       const auto& use) {
  if (tile.may_reach(elements, kHugeTerm)) [[unlikely]] {
    return scan_window(tile, Sum<Split>{}, exclusive, applied(ToSplit{}, elements), link,
                       [&](const auto& sums) LANEFUSE_DETAIL_INLINE { use(applied(FromSplit{}, sums)); });
  }
  WithoutHugeTerms<Link> plain{&link};
  scan_window(tile, PlainSum{}, exclusive, elements, plain, [&](const auto& sums) LANEFUSE_DETAIL_INLINE {
    use(applied(AddHugeTerms{plain.huge_before}, sums));
  });
}

}  // namespace lanefuse::detail
