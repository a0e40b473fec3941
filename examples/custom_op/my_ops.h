#pragma once

#include <lanefuse/core/data/dtype.h>
#include <lanefuse/core/data/scratch.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

namespace lf = lanefuse;

// Host code includes only this, and is compiled once.

void leaky_relu(lf::CpuStream stream, lf::View<const float> x, float slope, lf::View<lf::bf16> y);
void leaky_relu(lf::CudaStream stream, lf::View<const float> x, float slope, lf::View<lf::bf16> y);

/// The softmax of each row of x / temperature.
void softmax(lf::CpuStream stream, lf::View<const lf::bf16> x, float temperature, lf::View<lf::bf16> y);
void softmax(lf::CudaStream stream, lf::View<const lf::bf16> x, float temperature, lf::View<lf::bf16> y);

/// h[t] = a[t] * h[t - 1] + b[t], from h = 0, on views of shape [batch, time, channels]. The scratch has
/// lf::column_scan_scratch_bytes<Step>(a.extent()) bytes.
using Step = lf::Pixel<float, 2>;
void recur(lf::CpuStream stream, lf::Scratch scratch, lf::View<const float> a, lf::View<const float> b,
           lf::View<float> h);
void recur(lf::CudaStream stream, lf::Scratch scratch, lf::View<const float> a, lf::View<const float> b,
           lf::View<float> h);
