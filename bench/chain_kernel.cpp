#include <lanefuse/kernel.h>

namespace bench {

namespace lf = lanefuse;

template <class Stream, class T>
void mul_add_mul_add(Stream stream, const lf::View<T>& x, const lf::View<T>& out) {
  lf::execute_operations(stream, lf::PerThreadRead{x}, lf::Mul{1.5F}, lf::Add{2.0F}, lf::Mul{0.75F},
                         lf::Add{-1.0F}, lf::Cast<T>{}, lf::PerThreadWrite{out});
}

template void mul_add_mul_add(lf::Stream, const lf::View<float>&, const lf::View<float>&);
template void mul_add_mul_add(lf::Stream, const lf::View<lf::bf16>&, const lf::View<lf::bf16>&);

}  // namespace bench
