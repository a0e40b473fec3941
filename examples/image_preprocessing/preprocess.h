#pragma once

#include <lanefuse/core/data/dtype.h>
#include <lanefuse/core/data/view.h>

namespace lf = lanefuse;
using Bgr = lf::Pixel<uint8_t, 3>;

/// Fits a frame into a detector's input of shape [1, 3, height, width]: RGB from 0 to 1, over grey.
void letterbox(lf::CpuStream stream, lf::View<const Bgr> frame, lf::View<lf::fp16> input);
void letterbox(lf::CudaStream stream, lf::View<const Bgr> frame, lf::View<lf::fp16> input);
