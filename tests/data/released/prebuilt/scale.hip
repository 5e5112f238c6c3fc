#include <hip/hip_runtime.h>

enum class Sign { Keep, Flip };
struct Factor { float value; };
template <class T> struct Operands { const T *x; T *y; };

template <class T> __global__ void scale(Operands<T> operands, Factor factor, Sign sign)
{
    T product = operands.x[threadIdx.x] * factor.value;
    operands.y[threadIdx.x] = sign == Sign::Flip ? -product : product;
}
template __global__ void scale(Operands<float>, Factor, Sign);
