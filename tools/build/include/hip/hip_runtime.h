// The part of HIP that the `host` and `sm_NN` targets accept: see docs/reference/portable-hip.md.
// Names in capitals are reserved or prefixed here, as users' macros come first.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Sources choose their device code by these.
#define __HIPCC__ 1
#define __HIP_DEVICE_COMPILE__ 1

#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];

#ifdef __CUDA__
#include <hipkiln/cuda.h>
#include <hipkiln/cuda_math.h>
#else
#include <hipkiln/host.h>
#endif

#include <hipkiln/intrinsics.h>
