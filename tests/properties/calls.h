#pragma once

#include "../ops/norm/norm_support.h"
#include "scene.h"

// Each draws an op's options and arrays, runs it, and holds the results to float64.

/// `shape` is the result's.
void call_norm(Scene& scene, const TestedNorm& norm, lf::DType dtype, const lf::Dims& shape);

/// `options` has a bit for each of: a product, exclusive, reverse and segments.
void call_scan(Scene& scene, lf::DType dtype, const lf::Dims& shape, int dim, int64_t options);

void call_topk(Scene& scene, lf::DType dtype, int64_t tokens, int64_t experts);
void call_permute(Scene& scene, lf::DType dtype, int64_t tokens, int64_t width);
void call_unpermute(Scene& scene, lf::DType dtype, int64_t tokens, int64_t width);
void call_crops(Scene& scene, lf::DType dtype);
void call_grouped_gemm(Scene& scene, lf::DType dtype);
void call_linear(Scene& scene, lf::DType dtype);
void call_layer(Scene& scene, lf::DType dtype);
