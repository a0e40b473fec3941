#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace lanefuse::detail {

template <class... Parts>
std::string join(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

/// Refuses a wrong call. Out of line, so that a correct one pays nothing for the formatting.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const char* op, const Parts&... parts) {
  throw std::invalid_argument(join(op, ": ", parts...));
}

/// Delays a static_assert until its template is used.
template <class...>
inline constexpr bool kNever = false;

}  // namespace lanefuse::detail
