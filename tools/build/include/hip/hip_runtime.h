// The part of HIP that the `host` and `sm_NN` targets accept: see docs/reference/portable-hip.md.
// Names in capitals are reserved or prefixed here, as users' macros come first.
#pragma once

#include <assert.h>
#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

// Sources choose their device code by these.
#define __HIPCC__ 1
#define __HIP_DEVICE_COMPILE__ 1

#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];

#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z

struct hipkiln_spare;
#define HIPKILN_INLINE static __device__ inline
// A template costs little until it is used, and gives way to a source's own or the C library's.
// No argument that a source gives to a template of its own fits this parameter.
#define HIPKILN_SPARE template <hipkiln_spare * = nullptr> __device__ inline
#define HIPKILN_SITE int site = __builtin_LINE()

#ifdef __CUDA__
#include <hipkiln/cuda.h>
#include <hipkiln/cuda_math.h>
#else
#include <hipkiln/host.h>
#endif

#include <hipkiln/maths.h>

#include <hipkiln/atomics.h>
#include <hipkiln/bits.h>
#include <hipkiln/cache_hints.h>
#include <hipkiln/conversions.h>
#include <hipkiln/left_out.h>
#include <hipkiln/runtime_api.h>
#include <hipkiln/waves.h>

#ifdef HIPKILN_HOST
#include <hipkiln/amdgcn.h>
#include <hipkiln/as_clang.h>
#include <hipkiln/matrix_cores.h>
#endif

#undef HIPKILN_SITE
#undef HIPKILN_SPARE
#undef HIPKILN_INLINE
