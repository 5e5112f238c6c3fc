// What rocPRIM's own headers need for its primitives of blocks and waves to work on the CPU.
#pragma once

#if !defined(HIPKILN_HOST) || defined(HIPKILN_CUDA_SPELLINGS)
#error "rocPRIM works on AMD targets and on `host`, and only without CUDA's spellings"
#endif

// It lies beside rocPRIM, which tests its numbers.
#include <hip/hip_version.h>

// Its templates take the size of a wave. The module then refuses to run on other waves.
constexpr int __hipkiln_warp_size = 64;
#define warpSize __hipkiln_warp_size
#define __AMDGCN_WAVEFRONT_SIZE 64
#define HIPKILN_WAVES_OF_64 "it uses rocPRIM, which is compiled for waves of 64 lanes: ask Device::host_with for those"

// It shuffles among some lanes while the others wait at a barrier.
#define HIPKILN_SHUFFLE(name)                                                                      \
    template <class _Tp> inline _Tp __hipkiln_active##name(_Tp value, int n, int width = 64, int site = __builtin_LINE()) \
    {                                                                                              \
        return name##_sync(hipkiln::_ActiveLanes, value, n, width, -site);                         \
    }
HIPKILN_SHUFFLE(__shfl) HIPKILN_SHUFFLE(__shfl_up) HIPKILN_SHUFFLE(__shfl_down) HIPKILN_SHUFFLE(__shfl_xor)
#undef HIPKILN_SHUFFLE
#define __shfl __hipkiln_active__shfl
#define __shfl_up __hipkiln_active__shfl_up
#define __shfl_down __hipkiln_active__shfl_down
#define __shfl_xor __hipkiln_active__shfl_xor

// Those loads and stores are AMD's assembly.
#define ROCPRIM_THREAD_LOAD_USE_CACHE_MODIFIERS 0
#define ROCPRIM_THREAD_STORE_USE_CACHE_MODIFIERS 0

// Its main header also brings its launch code, and an iterator over textures, which is left out.
#define __HIP_PLATFORM_AMD__ 1
#define ROCPRIM_ITERATOR_TEXTURE_CACHE_ITERATOR_HPP_
