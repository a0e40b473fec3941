#include <array>
#include <ostream>

#include <lanefuse/core/data/dtype.h>

namespace lanefuse {
namespace {

struct Description {
  const char* name;
  size_t size;
};

// In the order of DType.
constexpr auto kDescriptions = std::to_array<Description>({{"f32", 4},
                                                           {"f16", 2},
                                                           {"bf16", 2},
                                                           {"i8", 1},
                                                           {"u8", 1},
                                                           {"i16", 2},
                                                           {"u16", 2},
                                                           {"i32", 4},
                                                           {"u32", 4},
                                                           {"i64", 8},
                                                           {"e4m3", 1}});

}  // namespace

std::ostream& operator<<(std::ostream& out, DType dtype) {
  return out << kDescriptions.at(static_cast<size_t>(dtype)).name;
}

size_t size_of(DType dtype) { return kDescriptions.at(static_cast<size_t>(dtype)).size; }

}  // namespace lanefuse
