#include <lanefuse/gemm_kernel.h>

namespace lf = lanefuse;

/// @tensors x[M, K]; weight[N, K]; y[M, N]
template <class T>
void project(lf::Stream stream, const lf::View<const T>& x, const lf::View<const T>& weight,
             const lf::View<float>& y) {
  lf::execute_gemm(stream, lf::Gemm<T>{.rows = x, .weights = weight}, lf::PerThreadWrite{y});
}
