#include <lanefuse/core/execution_model/operations/sampled_read.h>

namespace lanefuse::detail {

void check_sampled_sizes(const char* op, const Extent& source, int64_t width, int64_t height) {
  if (std::min(source.width, source.height) < 1 || std::max(source.width, source.height) > kMaxSampledSize)
    refuse(op, "the source's width and height must be from 1 to ", kMaxSampledSize, ", but it has extent ",
           source);
  if (std::min(width, height) < 0 || std::max(width, height) > kMaxSampledSize)
    refuse(op, "width and height must be from 0 to ", kMaxSampledSize, ", but are ", width, " and ", height);
}

}  // namespace lanefuse::detail
