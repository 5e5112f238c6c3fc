// AMD's built-ins, as they are written for a GPU. No one GPU has them all, and `host` has.
#include <hip/hip_runtime.h>

typedef _Float16 half4v __attribute__((ext_vector_type(4)));
typedef _Float16 half8v __attribute__((ext_vector_type(8)));
typedef _Float16 half16v __attribute__((ext_vector_type(16)));
using float4v = __attribute__((__vector_size__(16))) float;
using float8v = __attribute__((__vector_size__(32))) float;
using float16v = __attribute__((__vector_size__(64))) float;
using double4v = __attribute__((__vector_size__(32))) double;
using int4v = __attribute__((__vector_size__(16))) int;

// Each adds the product of A and B to D. All are of 32 by 32 and stored by rows, and a kernel uses
// the corner that its instruction covers.
#define PRODUCT(name) extern "C" __global__ void name(const float (*A)[32], const float (*B)[32], float (*D)[32])
#define EACH(count) for (int n = 0; n < count; n++)

#if defined(HIPKILN_HOST) || defined(__gfx90a__)
PRODUCT(mfma_f32_32x32x2)
{
    int x = threadIdx.x % 32, y = threadIdx.x / 32;
    float16v d;
    EACH(16) d[n] = D[n / 4 * 8 + y * 4 + n % 4][x];
    d = __builtin_amdgcn_mfma_f32_32x32x2f32(A[x][y], B[y][x], d, 0, 0, 0);
    EACH(16) D[n / 4 * 8 + y * 4 + n % 4][x] = d[n];
}

PRODUCT(mfma_f16_16x16x16)
{
    int x = threadIdx.x % 16, y = threadIdx.x / 16;
    half4v a, b;
    float4v d;
    EACH(4) a[n] = A[x][4 * y + n], b[n] = B[4 * y + n][x], d[n] = D[4 * y + n][x];
    d = __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, d, 0, 0, 0);
    EACH(4) D[4 * y + n][x] = d[n];
}

PRODUCT(mfma_f64_16x16x4)
{
    int x = threadIdx.x % 16, y = threadIdx.x / 16;
    double4v d;
    EACH(4) d[n] = D[4 * n + y][x];
    d = __builtin_amdgcn_mfma_f64_16x16x4f64(A[x][y], B[y][x], d, 0, 0, 0);
    EACH(4) D[4 * n + y][x] = d[n];
}

PRODUCT(mfma_i8_16x16x16)
{
    int x = threadIdx.x % 16, y = threadIdx.x / 16;
    unsigned a = 0, b = 0;
    int4v d;
    EACH(4) a |= (int(A[x][4 * y + n]) & 255u) << 8 * n, b |= (int(B[4 * y + n][x]) & 255u) << 8 * n;
    EACH(4) d[n] = D[4 * y + n][x];
    d = __builtin_amdgcn_mfma_i32_16x16x16i8(a, b, d, 0, 0, 0);
    EACH(4) D[4 * y + n][x] = d[n];
}

// Sixteen blocks of 4 by 4 make a row of four tiles, four times over. Each four share an A.
PRODUCT(mfma_blocks_16x16x1)
{
    int lane = threadIdx.x, x = lane % 16, y = lane / 16;
    float4v d;
    EACH(4) d[n] = D[4 * y + n][x];
    float a = x / 4 == 2 ? A[4 * y + lane % 4][0] : 99, b = y == 1 ? B[0][x] : 99;
    d = __builtin_amdgcn_mfma_f32_4x4x1f32(a, b, d, 2, 2, 5);
    EACH(4) D[4 * y + n][x] = d[n];
}

// The rows are in the order of src/amdgcn.rs.
extern "C" __global__ void moves(int (*out)[64])
{
    int lane = threadIdx.x, word = 100 + lane;
    out[0][lane] = __builtin_amdgcn_readlane(word, 5);
    out[1][lane] = __builtin_amdgcn_ds_bpermute(4 * (lane ^ 3), word);
    out[2][lane] = __builtin_amdgcn_ds_permute(4 * ((lane + 1) % 64), word);
    out[3][lane] = __builtin_amdgcn_ds_swizzle(word, 0x41f);
    out[4][lane] = __builtin_amdgcn_update_dpp(-1, word, 0x112, 15, 15, false);
    out[5][lane] = __builtin_amdgcn_update_dpp(-1, word, 0x142, 10, 15, false);
    out[6][lane] = __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
    if (lane >= 9)
        out[7][lane] = __builtin_amdgcn_readfirstlane(word);
}

__device__ __attribute__((noinline)) double4v twice(double4v x) { return x + x; }

extern "C" __global__ void wide_call(double4v *x) { *x = twice(*x); }
#endif

#if defined(HIPKILN_HOST) || defined(__gfx1100__)
PRODUCT(wmma_gfx11)
{
    int x = threadIdx.x % 16, y = threadIdx.x / 16;
    half16v a, b;
    float8v d;
    EACH(16) a[n] = A[x][n], b[n] = B[n][x];
    EACH(8) d[n] = D[2 * n + y][x];
    d = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, d);
    EACH(8) D[2 * n + y][x] = d[n];
}
#endif

#if defined(HIPKILN_HOST) || defined(__gfx1200__)
PRODUCT(wmma_gfx12)
{
    int x = threadIdx.x % 16, y = threadIdx.x / 16;
    half8v a, b;
    float8v d;
    EACH(8) a[n] = A[x][8 * y + n], b[n] = B[8 * y + n][x], d[n] = D[8 * y + n][x];
    d = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, d);
    EACH(8) D[8 * y + n][x] = d[n];
}
#endif
