// Half precision in CUDA's spelling. The type is hipkiln's own on AMD GPUs too, as HIP's differs
// from CUDA's in ways that would compile: it truncates in __half2int_rn, for one.
#pragma once

#include "hip/hip_fp16.h"

using __nv_half = __half;
using __nv_half2 = __half2;
using nv_half = __half;
using nv_half2 = __half2;
