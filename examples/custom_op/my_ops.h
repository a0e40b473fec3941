#pragma once

#include <lanefuse/core/data/dtype.h>
#include <lanefuse/core/data/view.h>

namespace lf = lanefuse;

// Host code includes only this, and is compiled once.

void leaky_relu(lf::CpuStream stream, lf::View<const float> x, float slope, lf::View<lf::bf16> y);
void leaky_relu(lf::CudaStream stream, lf::View<const float> x, float slope, lf::View<lf::bf16> y);

/// The softmax of each row of x / temperature.
void softmax(lf::CpuStream stream, lf::View<const lf::bf16> x, float temperature, lf::View<lf::bf16> y);
void softmax(lf::CudaStream stream, lf::View<const lf::bf16> x, float temperature, lf::View<lf::bf16> y);
