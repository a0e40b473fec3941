#pragma once

#include <mutex>

namespace lanefuse::detail {

/// One of a few mutexes that are locked around each fork, so that a child never finds one held by a thread
/// that it lacks. Others may be given the same one: hold it briefly, and never two at once.
std::mutex& fork_safe_mutex() noexcept;

}  // namespace lanefuse::detail
