// The least of HIP that a generated case needs. The real headers take fifty times as long to parse.
#pragma once

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __constant__ __attribute__((constant))
#define __shared__ __attribute__((shared))
#define HIP_SYMBOL(name) name

extern "C" {
__attribute__((visibility("default"), weak, noreturn)) __device__ void __cxa_pure_virtual() { __builtin_trap(); }
__attribute__((visibility("default"), weak, noreturn)) __device__ void __cxa_deleted_virtual() { __builtin_trap(); }
}

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

typedef struct ihipStream_t *hipStream_t;

extern "C" {
int __hipPushCallConfiguration(dim3 grid, dim3 block, __SIZE_TYPE__ shared = 0, hipStream_t stream = 0);
int hipLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, __SIZE_TYPE__ shared,
                    hipStream_t stream);
int hipMemcpyToSymbol(const void *symbol, const void *from, __SIZE_TYPE__ bytes);
}

template <class T> int hipMemcpyToSymbol(const T &symbol, const void *from, __SIZE_TYPE__ bytes)
{
    return hipMemcpyToSymbol((const void *)&symbol, from, bytes);
}
