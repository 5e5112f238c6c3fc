// The kernels of a decoder layer. They store T and compute in float, and are written to be read:
// a fast matrix product would work in tiles.
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

// Combines one value from each thread, and gives all of them the result. The block's size must be a
// power of two.
template <class Combine> __device__ float reduce(float value, Combine combine)
{
    __shared__ float values[1024];
    values[threadIdx.x] = value;
    for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            values[threadIdx.x] = combine(values[threadIdx.x], values[threadIdx.x + half]);
    }
    __syncthreads();
    float result = values[0];
    __syncthreads();
    return result;
}

__device__ float block_sum(float value)
{
    return reduce(value, [](float a, float b) { return a + b; });
}

// A block scales one row to a root mean square of 1, and then by the weights.
template <class T> __global__ void rmsnorm(const T *x, const T *weights, T *y, unsigned width)
{
    x += blockIdx.x * width, y += blockIdx.x * width;
    float squares = 0;
    for (unsigned i = threadIdx.x; i < width; i += blockDim.x)
        squares += float(x[i]) * float(x[i]);
    float scale = rsqrtf(block_sum(squares) / width + 1e-5f);
    for (unsigned i = threadIdx.x; i < width; i += blockDim.x)
        y[i] = T(float(x[i]) * scale * float(weights[i]));
}

struct Shape {
    unsigned rows, inner, columns;
};

// c = a b, plus `addend` unless that is null. A thread computes one element.
template <class T> __global__ void matmul(const T *a, const T *b, const T *addend, T *c, Shape shape)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= shape.rows * shape.columns)
        return;
    unsigned row = i / shape.columns, column = i % shape.columns;
    float sum = addend ? float(addend[i]) : 0;
    for (unsigned k = 0; k < shape.inner; k++)
        sum += float(a[row * shape.inner + k]) * float(b[k * shape.columns + column]);
    c[i] = T(sum);
}

// A block turns one row into probabilities.
template <class T> __global__ void softmax(const T *x, T *y, unsigned width)
{
    x += blockIdx.x * width, y += blockIdx.x * width;
    float largest = -INFINITY, sum = 0;
    for (unsigned i = threadIdx.x; i < width; i += blockDim.x)
        largest = fmaxf(largest, float(x[i]));
    largest = reduce(largest, [](float a, float b) { return fmaxf(a, b); });
    for (unsigned i = threadIdx.x; i < width; i += blockDim.x)
        sum += expf(float(x[i]) - largest);
    sum = block_sum(sum);
    for (unsigned i = threadIdx.x; i < width; i += blockDim.x)
        y[i] = T(expf(float(x[i]) - largest) / sum);
}
