// CUDA's spellings of HIP, for every target: see docs/portable-hip.md.
#pragma once

#include <hip/hip_runtime.h>

#define HIPKILN_CUDA_SPELLINGS 1
