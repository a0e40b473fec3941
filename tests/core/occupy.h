#pragma once

#include <lanefuse/core/data/stream.h>

/// Fills all of the GPU's SMs but one, and returns how many that is. `flags` is pinned host memory: each
/// block sets its own from flags[1] on, and then stays until flags[0] is set, or about ten seconds.
int occupy_all_but_one_sm(lanefuse::CudaStream stream, volatile int* flags);
