#include <cub/block/block_scan.cuh>
#include <cuda_bf16.h>

#include <lanefuse/backends/cuda/runtime/launch.h>
#include <lanefuse/core/with_indices.h>

#include "twins.h"

namespace bench {
namespace {

namespace cuda = lanefuse::detail::cuda;
using lanefuse::bf16;

constexpr int kThreads = 256;
constexpr int kEach = kTwinWidth / kThreads;
using Part = std::array<float, kEach>;

/// A thread's two runs of eight: half a row apart, or for a scan side by side.
template <bool kTogether>
LF_DEVICE unsigned run_at(int run) {
  return kTogether ? 2 * threadIdx.x + run : threadIdx.x + run * kThreads;
}

template <bool kTogether = false>
LF_DEVICE Part load(const bf16* row) {
  Part part;
  for (int run = 0; run < 2; ++run) {
    const auto words = std::bit_cast<std::array<uint32_t, 4>>(
        __ldg(reinterpret_cast<const uint4*>(row) + run_at<kTogether>(run)));
    for (int i = 0; i < 8; ++i)
      part[8 * run + i] = __uint_as_float(i % 2 == 0 ? words[i / 2] << 16 : words[i / 2] & 0xffff0000);
  }
  return part;
}

template <bool kTogether = false>
LF_DEVICE void store(bf16* row, const auto& value_at) {
  for (int run = 0; run < 2; ++run) {
    const auto pair = [&](int i) {
      const __nv_bfloat162_raw raw = __floats2bfloat162_rn(value_at(8 * run + i), value_at(8 * run + i + 1));
      return raw.x | uint32_t{raw.y} << 16;
    };
    reinterpret_cast<uint4*>(row)[run_at<kTogether>(run)] = {pair(0), pair(2), pair(4), pair(6)};
  }
}

/// Each use has its own shared memory, through the type of `combine`.
LF_DEVICE float over_block(float own, const auto& combine) {
  __shared__ float of_warps[kThreads / 32];
  for (int step = 16; step > 0; step /= 2) own = combine(own, __shfl_xor_sync(~0U, own, step));
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = own;
  __syncthreads();
  own = of_warps[0];
  for (int warp = 1; warp < kThreads / 32; ++warp) own = combine(own, of_warps[warp]);
  return own;
}

template <Twin kTwin>
__global__ void __launch_bounds__(kThreads) twin_kernel(TwinRows rows) {
  const bf16* const in = rows.x + int64_t{blockIdx.x} * kTwinWidth * (kTwin == Twin::kSiluAndMul ? 2 : 1);
  bf16* const out = rows.out + int64_t{blockIdx.x} * kTwinWidth;
  cuda::wait_for_earlier_kernels();
  Part x = load < kTwin == Twin::kCumsum > (in);
  float total = 0;
  if constexpr (kTwin == Twin::kRmsNorm) {
    const Part weight = load(rows.weight);
    for (const float value : x) total = fmaf(value, value, total);
    const float scale = rsqrtf(over_block(total, std::plus<>()) / kTwinWidth + 1e-6F);
    store(out, [&](int i) { return x[i] * scale * weight[i]; });
  } else if constexpr (kTwin == Twin::kSoftmax) {
    float top = x[0];
    for (const float value : x) top = fmaxf(top, value);
    top = over_block(top, [](float a, float b) { return fmaxf(a, b); });
    for (float& value : x) total += value = __expf(value - top);
    const float scale = __fdividef(1, over_block(total, std::plus<>()));
    store(out, [&](int i) { return x[i] * scale; });
  } else if constexpr (kTwin == Twin::kSiluAndMul) {
    const Part up = load(in + kTwinWidth);
    store(out, [&](int i) { return __fdividef(x[i], 1 + __expf(-x[i])) * up[i]; });
  } else {
    for (float& value : x) value = total += value;
    cub::BlockScan<float, kThreads, cub::BLOCK_SCAN_WARP_SCANS>().ExclusiveSum(total, total);
    store<true>(out, [&](int i) { return total + x[i]; });
  }
}

}  // namespace

void run_twin(lanefuse::CudaStream stream, Twin twin, const TwinRows& rows) {
  lanefuse::detail::with_indices<4>([&](auto... each) {
    ((twin == Twin(each.value)
          ? cuda::launch<twin_kernel<Twin(each.value)>>(stream, rows.count, {kThreads}, rows)
          : void()),
     ...);
  });
}

}  // namespace bench
