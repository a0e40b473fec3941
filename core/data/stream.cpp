#include <ostream>

#include <lanefuse/core/data/stream.h>

namespace lanefuse {

std::ostream& operator<<(std::ostream& out, Device device) {
  return device.is_cuda() ? out << "cuda:" << device.index() : out << "cpu";
}

#if !LANEFUSE_HAS_CUDA
int cuda_device_count() { return 0; }
#endif

}  // namespace lanefuse
