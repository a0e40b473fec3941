#pragma once

#include <span>

#include <lanefuse/core/execution_model/call/spec.h>

namespace lanefuse::detail {

/// Holds one call to its op's Spec. A size takes its value from the first argument that has it.
class SpecCheck {
 public:
  /// `options` are numbers: an enumerator's place, or a list's length.
  SpecCheck(const Spec& spec, std::span<const Argument> views, std::span<const double> options)
      : spec_(spec), views_(views), options_(options) {}

  /// Also the options, and the commitments if there are any.
  void check_inputs(const Commitments* commitments);
  void check_outputs();

 private:
  struct Size {
    std::optional<int64_t> value;
    int view = kNone;  // Where it was found.
  };

  [[nodiscard]] const ViewRule& rule(int view) const { return spec_.views.begin()[view]; }
  [[nodiscard]] const Argument& given(int view) const { return views_[static_cast<size_t>(view)]; }
  [[nodiscard]] const Dims& shape(int view) const { return given(view).footprint.layout->shape(); }
  [[nodiscard]] bool is_in_range(size_t option) const;
  [[nodiscard]] std::optional<int64_t> value_of(const Length& length) const;
  [[nodiscard]] std::string text_of(const Length& length) const;

  void check_view(int view);
  void check_dtype(int view) const;
  void check_shape(int view);
  bool fits_lengths(int view, const Dims& dims);
  [[noreturn]] void refuse_shape(int view) const;
  void check_commitments(const Commitments& commitments, int view) const;
  void check_option(size_t option) const;

  const Spec& spec_;
  std::span<const Argument> views_;
  std::span<const double> options_;
  std::array<Size, kMaxSizes> sizes_{};
  std::optional<int> axis_;
  int leading_view_ = kNone;
  Dims leading_;
};

}  // namespace lanefuse::detail
