#pragma once

#include <initializer_list>
#include <optional>
#include <tuple>

#include <lanefuse/core/data/checks.h>

// A shipped op's manifest entry as C++ sees it. The tables themselves are generated.

namespace lanefuse {

/// A size or dtype that an op object may be told in advance. A call that differs is then refused.
template <class T>
using Commitment = std::optional<T>;

namespace detail {

/// Views and sizes are named by their places in a Spec's lists, or by one of these.
inline constexpr int kNone = -1;
inline constexpr int kRows = -2;  ///< The product of the dimensions that "..." stands for.

inline constexpr size_t kMaxSizes = 16;

/// One dimension: factor * size * times + plus.
struct Length {
  int factor;
  int size;
  int times;
  int plus;
};

enum class ShapeForm : uint8_t {
  kExact,      ///< The lengths alone.
  kLeading,    ///< Any dimensions come before them, the same in each view of this form.
  kBroadcast,  ///< It broadcasts to the first view of that form.
  kPerRow,     ///< It has one value for each row of that view.
  kAny,        ///< The Definition checks it.
};

struct ViewRule {
  const char* name;
  int dtype_of = kNone;                   ///< It may have this view's dtype,
  std::initializer_list<DType> dtypes{};  ///< or one of these,
  bool widens = false;                    ///< or i64 where that view has i32.
  ShapeForm form = ShapeForm::kExact;
  std::initializer_list<Length> lengths{};
  bool optional = false;
  int goes_with = kNone;  ///< Both are given, or neither.
  InPlace in_place = InPlace::kRefused;
};

struct OptionRule {
  const char* name;
  std::initializer_list<const char*> choices{};  ///< An enum's names, in order.
  int size = kNone;                              ///< The size that it gives.
  std::optional<int> least{};
  std::optional<int> most{};
  bool is_axis = false;  ///< It names the dimension that kLeading shapes show last.
};

struct CommitmentRule {
  const char* name;
  int size;
};

struct Spec {
  const char* name;
  std::initializer_list<const char*> sizes;
  std::initializer_list<ViewRule> views;  ///< Inputs come first.
  std::initializer_list<OptionRule> options;
  int typed_view;  ///< The one whose dtype picks the kernel.
  const char* object = nullptr;
  std::initializer_list<CommitmentRule> commitments{};
};

/// Each op's header specialises this for its arguments, with:
///   kSpec
///   Types                       a DTypeSet of the typed view's dtypes
///   views(args), options(args)  tuples of references to the fields, in the Spec's order
///   call(stream, args)          the op's function
template <class Args>
struct Signature;

template <class Args>
const char* name_of(const Args& /*args*/) {
  return Signature<Args>::kSpec.name;
}

template <class Args>
concept TakesScratch = requires(const Args& args) { args.scratch; };

/// What an op object was told, in the order of its Spec's commitments.
struct Commitments {
  std::array<Commitment<int64_t>, kMaxSizes> sizes{};
  Commitment<DType> dtype{};
};

}  // namespace detail
}  // namespace lanefuse
