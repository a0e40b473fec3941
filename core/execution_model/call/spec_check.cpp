#include <cmath>
#include <functional>
#include <iomanip>
#include <numeric>
#include <vector>

#include <lanefuse/core/execution_model/call/spec_check.h>

namespace lanefuse::detail {

void SpecCheck::check_inputs(const Commitments* commitments) {
  for (size_t i = 0; i < options_.size(); ++i) {
    const OptionRule& option = spec_.options.begin()[i];
    if (option.is_axis) axis_ = static_cast<int>(options_[i]);
    if (option.size != kNone && is_in_range(i)) sizes_[option.size].value = static_cast<int64_t>(options_[i]);
  }
  for (int view = 0; view < std::ssize(spec_.views); ++view) {
    if (given(view).written) continue;
    check_view(view);
    // At once, or a later input would be blamed for differing from this one.
    if (commitments != nullptr) check_commitments(*commitments, view);
  }
  for (size_t i = 0; i < options_.size(); ++i) check_option(i);
}

void SpecCheck::check_outputs() {
  for (int view = 0; view < std::ssize(spec_.views); ++view) {
    if (given(view).written) check_view(view);
  }
}

void SpecCheck::check_view(int view) {
  const int partner = rule(view).goes_with;
  if (partner != kNone && given(view).is_given() != given(partner).is_given()) {
    const auto [absent, present] =
        given(view).is_given() ? std::pair(partner, view) : std::pair(view, partner);
    refuse(spec_.name, rule(absent).name, " is required with ", rule(present).name, ", but was not given");
  }
  if (rule(view).optional && !given(view).is_given()) return;
  if (!given(view).is_quantized) check_dtype(view);
  check_shape(view);
}

void SpecCheck::check_dtype(int view) const {
  std::array<DType, 16> allowed{};
  auto* end = allowed.data();
  if (rule(view).dtype_of != kNone) {
    const DType own = *end++ = given(rule(view).dtype_of).dtype.value_or(DType{});
    if (rule(view).widens && own == DType::i32) *end++ = DType::i64;
  }
  end = std::ranges::copy(rule(view).dtypes, end).out;
  detail::check_dtype(spec_.name, given(view), {allowed.data(), end});
}

void SpecCheck::check_shape(int view) {
  const Layout& layout = *given(view).footprint.layout;
  const ShapeForm form = rule(view).form;
  if (form == ShapeForm::kAny) return;
  if (form == ShapeForm::kBroadcast) {
    if (layout.broadcasts_to(shape(leading_view_))) return;
    refuse(spec_.name, rule(view).name, " must broadcast to ", rule(leading_view_).name, "'s shape ",
           shape(leading_view_), ", but has ", layout.shape());
  }
  if (form == ShapeForm::kPerRow) {
    (void)as_column(spec_.name, rule(leading_view_).name, shape(leading_view_), rule(view).name, layout);
    return;
  }
  Dims dims = layout.shape();
  const int extra = dims.rank() - static_cast<int>(rule(view).lengths.size());
  if (form == ShapeForm::kLeading && leading_view_ == kNone) {
    if (axis_) axis_ = layout.checked_dim(spec_.name, *axis_);
    if (extra < 0) refuse_shape(view);
  } else if (extra != (form == ShapeForm::kLeading ? leading_.rank() : 0)) {
    refuse_shape(view);
  }
  if (form == ShapeForm::kLeading && axis_) std::swap(dims[*axis_], dims[dims.rank() - 1]);
  if (!fits_lengths(view, dims)) refuse_shape(view);
  if (form != ShapeForm::kLeading) return;
  const Dims leading(std::span(dims.begin(), static_cast<size_t>(extra)));
  if (leading_view_ == kNone) {
    leading_view_ = view;
    leading_ = leading;
  } else if (leading != leading_) {
    refuse_shape(view);
  }
}

/// It goes on after a misfit, so that the message has all the sizes that the view gives.
bool SpecCheck::fits_lengths(int view, const Dims& dims) {
  bool fits = true;
  const int64_t* dim = dims.end() - rule(view).lengths.size();
  for (const Length& length : rule(view).lengths) {
    if (length.size != kNone && length.factor == 1 && length.times == kNone && length.plus == 0) {
      Size& size = sizes_[length.size];  // Most lengths are a size alone, which takes no arithmetic.
      if (!size.value) size = {*dim, view};
      fits = size.value == *dim++ && fits;
      continue;
    }
    const int64_t product = *dim - length.plus;
    if (!value_of(length) && length.times == kNone && product >= 0 && product % length.factor == 0)
      sizes_[length.size] = {product / length.factor, view};
    fits = value_of(length) == *dim++ && fits;
  }
  return fits;
}

std::optional<int64_t> SpecCheck::value_of(const Length& length) const {
  int64_t product = length.factor;
  for (const int size : {length.size, length.times}) {
    if (size == kNone) continue;
    const std::optional<int64_t> value = sizes_[size].value;
    if (!value || __builtin_mul_overflow(product, *value, &product)) return std::nullopt;
  }
  return product + length.plus;
}

std::string SpecCheck::text_of(const Length& length) const {
  if (const auto value = value_of(length)) return join(*value);
  std::string text = length.factor == 1 ? "" : join(length.factor, " * ");
  text += spec_.sizes.begin()[length.size];
  if (length.times != kNone) text += join(" * ", spec_.sizes.begin()[length.times]);
  return length.plus == 0 ? text : join(text, " + ", length.plus);
}

void SpecCheck::refuse_shape(int view) const {
  const bool leads = rule(view).form == ShapeForm::kLeading;
  std::vector<std::string> dims;
  if (leads && leading_view_ == kNone) dims.emplace_back("...");
  if (leads) std::ranges::transform(leading_, std::back_inserter(dims), join<int64_t>);
  for (const Length& length : rule(view).lengths) dims.push_back(text_of(length));
  if (leads && leading_view_ != kNone && axis_) std::swap(dims[*axis_], dims.back());
  std::string text;
  for (const std::string& dim : dims) text += join(text.empty() ? "" : ", ", dim);
  refuse(spec_.name, rule(view).name, " must have shape [", text, "], but has ", shape(view));
}

/// Those that this view has just given a value.
void SpecCheck::check_commitments(const Commitments& commitments, int view) const {
  const auto expect = [&](const char* what, const auto& committed, const auto& found, int source) {
    if (source != view || !committed || !found || *committed == *found) return;
    refuse(spec_.object, what, " is committed to ", *committed, ", but is ", *found, " for ", rule(view).name,
           " of shape ", shape(view));
  };
  const Size rows{std::reduce(leading_.begin(), leading_.end(), int64_t{1}, std::multiplies<>()),
                  leading_view_};
  const auto* committed = commitments.sizes.data();
  for (const auto& [name, size] : spec_.commitments) {
    const Size& found = size == kRows ? rows : sizes_[size];
    expect(name, *committed++, found.value, found.view);
  }
  expect("dtype", commitments.dtype, given(spec_.typed_view).dtype, spec_.typed_view);
}

bool SpecCheck::is_in_range(size_t option) const {
  const OptionRule& limits = spec_.options.begin()[option];
  const double value = options_[option];
  return (!limits.least || value >= *limits.least) && (!limits.most || value <= *limits.most);
}

void SpecCheck::check_option(size_t option) const {
  const OptionRule& limits = spec_.options.begin()[option];
  const double value = options_[option];
  if (limits.choices.size() > 0 && value >= static_cast<double>(limits.choices.size()))
    refuse(spec_.name, limits.name, " must be one of its enum's values, but is ", value);
  if (is_in_range(option)) return;
  const int least = limits.least.value_or(0);
  refuse(spec_.name, limits.name, " must be ",
         limits.most ? join("from ", least, " to ", *limits.most) : join(least, " or more"), ", but is ",
         std::setprecision(value == std::trunc(value) ? 10 : 6), value);
}

}  // namespace lanefuse::detail
