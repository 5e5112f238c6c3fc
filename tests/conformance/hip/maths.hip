// Every function of the portable subset, in the order of the table in src/maths.rs.
#include <hip/hip_runtime.h>

#define EVALUATE(T, f)                                                                             \
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;                                            \
    if (i >= n)                                                                                    \
        return;                                                                                    \
    T x = in[2 * i], y = in[2 * i + 1];                                                            \
    T all[] = {sqrt##f(x),  rsqrt##f(x),    fabs##f(x),    floor##f(x),       ceil##f(x),          \
               trunc##f(x), rint##f(x),     round##f(x),   fmin##f(x, y),     fmax##f(x, y),       \
               exp##f(x),   exp2##f(x),     expm1##f(x),   copysign##f(x, y), fma##f(x, y, x),     \
               log##f(x),   log2##f(x),     log10##f(x),   log1p##f(x),       pow##f(x, y),        \
               sin##f(x),   cos##f(x),      tan##f(x),     asin##f(x),        acos##f(x),          \
               atan##f(x),  atan2##f(x, y), tanh##f(x),    hypot##f(x, y),    erf##f(x),           \
               erfc##f(x)};                                                                        \
    for (unsigned k = 0; k < sizeof all / sizeof(T); k++)                                          \
        out[k * n + i] = all[k];

extern "C" __global__ void in_double(const double *in, double *out, unsigned n)
{
    EVALUATE(double, )
}

extern "C" __global__ void in_float(const double *in, double *out, unsigned n) { EVALUATE(float, f) }

extern "C" __global__ void fast(float x, float *out)
{
    out[0] = __expf(x), out[1] = __logf(x), out[2] = __sinf(x), out[3] = __cosf(x);
    out[6] = normcdff(x);
    out[4] = __fdividef(1, x), out[5] = isfinite(x) + 2 * isnan(x) + 4 * isinf(x) + 8 * signbit(x);
}
