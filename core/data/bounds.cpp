#include <cstdlib>
#include <memory>

#include <cxxabi.h>

#include <lanefuse/core/data/bounds.h>
#include <lanefuse/core/error.h>

namespace lanefuse::detail {

void fail_out_of_bounds(const std::type_info* operation, const Layout& layout, Position at) {
  const std::unique_ptr<char, void (*)(void*)> name(
      operation != nullptr ? abi::__cxa_demangle(operation->name(), nullptr, nullptr, nullptr) : nullptr,
      std::free);
  throw std::out_of_range(join(name ? name.get() : "View", ": position (x ", at.x, ", y ", at.y, ", z ", at.z,
                               ") is outside a view of shape ", layout.shape()));
}

}  // namespace lanefuse::detail
