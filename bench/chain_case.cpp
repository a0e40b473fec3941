#include "case_parts.h"

namespace bench {

/// In chain_kernel.cpp.
template <class Stream, class T>
void mul_add_mul_add(Stream stream, const lf::View<T>& x, const lf::View<T>& out);

Case chain_case(int64_t rows, int64_t width, lf::DType dtype) {
  return named("pipeline/mul_add_mul_add", rows, width, dtype, bytes_of(2 * rows * width, dtype),
               [=]<class T>(T) {
                 const auto values = random<T>(rows * width, 1);
                 const auto prepare = [=](auto& arena) {
                   const auto x = arena.input({rows, width}, values);
                   const auto out = arena.template result<T>({rows, width});
                   return [=, stream = arena.stream] { mul_add_mul_add(stream, x, out); };
                 };
                 return problem<T>(width, prepare, [=] {
                   Values exact = to_doubles(*values);
                   for (double& value : exact) value = (value * 1.5 + 2) * 0.75 - 1;
                   return exact;
                 });
               });
}

}  // namespace bench
