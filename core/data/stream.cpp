#include <ostream>

#include <lanefuse/core/data/stream.h>

namespace lanefuse {

std::ostream& operator<<(std::ostream& out, Device device) {
  return device.is_cuda() ? out << "cuda:" << device.index() : out << "cpu";
}

}  // namespace lanefuse
