// The maths functions, in the order of the table in src/maths.rs.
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
               erfc##f(x),  cbrt##f(x),     rcbrt##f(x),   sinh##f(x),        cosh##f(x),          \
               asinh##f(x), acosh##f(x),    atanh##f(x),   fmod##f(x, y),     remainder##f(x, y),  \
               fdim##f(x, y), logb##f(x),   exp10##f(x),   ldexp##f(x, -70),  tgamma##f(x),        \
               lgamma##f(x)};                                                                      \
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

// Those that the C library lacks, for a number between 0 and 1.
extern "C" __global__ void beyond_c(double x, double *out)
{
    double all[] = {erf(erfinv(x)),        erfc(erfcinv(x)),       normcdf(normcdfinv(x)),
                    erfcx(5 * x),          sinpi(x + 1),           cospi(x + 2),
                    norm3d(x, 2., 3.),     rhypot(x, 2.),          __saturatef(4 * x - 1),
                    __powf(x, 1.5f),       __fmaf_rn(x, 2.f, 3.f), __frsqrt_rn(x)};
    for (unsigned k = 0; k < sizeof all / sizeof(double); k++)
        out[k] = all[k];
}
