#include <algorithm>
#include <cstdlib>
#include <numeric>

#include <lanefuse/core/data/overlap.h>

namespace lanefuse::detail {
namespace {

/// Decides whether some sum of stride * i, each i from 0 to its own limit, equals a target.
class StrideSum {
 public:
  void add(int64_t stride, int64_t limit) {
    if (stride == 0 || limit == 0) return;
    size_t at = 0;
    while (at < count_ && terms_[at].stride > stride) ++at;
    if (at == count_ || terms_[at].stride != stride) {
      for (size_t later = count_++; later > at; --later) terms_[later] = terms_[later - 1];
      terms_[at] = {stride, 0};
    }
    terms_[at].limit += limit;
  }

  bool provably_reaches(int64_t target) { return search(0, target); }

 private:
  struct Term {
    int64_t stride;
    int64_t limit;
  };

  // Largest stride first: nested strides then leave one or two choices at each step.
  bool search(size_t first, int64_t target) {
    if (first == count_) return target == 0;
    const auto [stride, limit] = terms_[first];
    int64_t reach_of_rest = 0;
    int64_t divisor = stride;
    for (size_t i = first + 1; i < count_; ++i) {
      reach_of_rest += terms_[i].stride * terms_[i].limit;
      divisor = std::gcd(divisor, terms_[i].stride);
    }
    if (target < 0 || target % divisor != 0) return false;
    for (int64_t i = std::min(limit, target / stride); i >= 0 && target - i * stride <= reach_of_rest; --i) {
      if (--steps_left_ < 0) return false;
      if (search(first + 1, target - i * stride)) return true;
    }
    return false;
  }

  std::array<Term, 2 * kMaxRank + 1> terms_{};
  size_t count_ = 0;
  int steps_left_ = 4096;
};

int64_t element_size(const Footprint& view) { return view.unit_size * view.layout->channels(); }

/// The addresses of the lowest and the highest byte.
std::pair<int64_t, int64_t> bounds(const Footprint& view) {
  auto low = static_cast<int64_t>(reinterpret_cast<intptr_t>(view.data));
  int64_t high = low + element_size(view) - 1;
  for (int dim = 0; dim < view.layout->shape().rank(); ++dim) {
    const int64_t span = (view.layout->shape()[dim] - 1) * view.layout->strides()[dim] * view.unit_size;
    (span < 0 ? low : high) += span;
  }
  return {low, high};
}

}  // namespace

bool same_elements(const Footprint& a, const Footprint& b) {
  if (a.data != b.data || a.unit_size != b.unit_size || a.layout->channels() != b.layout->channels() ||
      a.layout->shape() != b.layout->shape())
    return false;
  for (int dim = 0; dim < a.layout->shape().rank(); ++dim) {
    if (a.layout->shape()[dim] > 1 && a.layout->strides()[dim] != b.layout->strides()[dim]) return false;
  }
  return true;
}

bool provably_overlap(const Footprint& a, const Footprint& b) {
  if (a.layout->extent().elements() == 0 || b.layout->extent().elements() == 0) return false;
  const auto [a_low, a_high] = bounds(a);
  const auto [b_low, b_high] = bounds(b);
  if (a_high < b_low || b_high < a_low) return false;
  // A shared byte is some steps up from a's lowest and some steps down from b's highest.
  StrideSum steps;
  for (const Footprint* view : {&a, &b}) {
    steps.add(1, element_size(*view) - 1);
    for (int dim = 0; dim < view->layout->shape().rank(); ++dim) {
      const int64_t limit = view->layout->shape()[dim] - 1;
      if (limit > 0) steps.add(std::abs(view->layout->strides()[dim]) * view->unit_size, limit);
    }
  }
  return steps.provably_reaches(b_high - a_low);
}

bool provably_overlaps_itself(const Layout& layout) {
  if (layout.is_dense() || layout.extent().elements() == 0) return false;
  // Two positions first differ in some dim, by 1 or more; each later dim may then differ either way.
  const Dims& shape = layout.shape();
  for (int first = 0; first < shape.rank(); ++first) {
    if (shape[first] == 1) continue;
    StrideSum steps;
    steps.add(std::abs(layout.strides()[first]), shape[first] - 2);
    steps.add(1, 2 * (layout.channels() - 1));
    int64_t target = layout.channels() - 1 - std::abs(layout.strides()[first]);
    for (int dim = first + 1; dim < shape.rank(); ++dim) {
      steps.add(std::abs(layout.strides()[dim]), 2 * (shape[dim] - 1));
      target += std::abs(layout.strides()[dim]) * (shape[dim] - 1);
    }
    if (steps.provably_reaches(target)) return true;
  }
  return false;
}

}  // namespace lanefuse::detail
