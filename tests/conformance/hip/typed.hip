// Kernels whose arguments cover what the generated bindings map. build.rs instantiates the templates.
#include <hip/hip_runtime.h>
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>

enum class Mode : signed char { Negate = -1, Keep = 1 };

struct Range {
    int first, end;
};

// It has padding inside and at its end.
struct Options {
    bool on;
    double scale;
    Range ranges[2];
    Mode mode;
    float4 shift;
    short tail[3];
};

extern "C" __global__ void unpack(char tag, Options options, bool last, double* out)
{
    const double all[] = {double(tag), double(options.on), options.scale,
                          double(options.ranges[0].first), double(options.ranges[1].end),
                          double(int(options.mode)), options.shift.x, options.shift.w,
                          double(options.tail[2]), double(last)};
    for (int at = 0; at < 10; at++)
        out[at] = all[at];
}

struct Marked {
    bool seen;
};

struct Particle : Marked {
    float2 place;
    unsigned short kind;
};

struct __attribute__((packed)) Step {
    char kinds;
    float by;
};

struct Nothing {};

__global__ void move(Particle* particles, char, Nothing, Step step)
{
    Particle& particle = particles[threadIdx.x];
    particle.place.y += step.by;
    particle.kind += step.kinds;
    particle.seen = true;
}

template <class T> struct Operands {
    const T* inputs[2];
    T* output;
    unsigned rounds;
};

// It takes long enough that work on another stream would overtake it.
template <class T> __global__ void slow_sum(Operands<T> operands)
{
    T value = *operands.inputs[0];
    for (unsigned round = 0; round < operands.rounds; round++)
        value = value * 1664525 + 1013904223;
    *operands.output = value + (operands.inputs[1] ? *operands.inputs[1] : 0);
}

// Compilers may pass this as the pointer itself.
struct Handle {
    int* to;
};

namespace ops {

__global__ void set(Handle handle, int value) { *handle.to = value; }
__global__ void set(Handle handle, float value) { *handle.to = int(value * 10); }

} // namespace ops

template <class T, unsigned FACTOR>
__global__ void scale(const T* __restrict__ in, const T* bias, T* type, T self)
{
    type[threadIdx.x] = in[threadIdx.x] * FACTOR + (bias ? bias[threadIdx.x] : self);
}

static __device__ float as_float(__half value) { return __half2float(value); }
static __device__ float as_float(__hip_bfloat16 value) { return __bfloat162float(value); }

template <class T> __global__ void widen(const T* in, T last, __half2 pair, float* out)
{
    out[0] = as_float(in[1]), out[1] = as_float(last), out[2] = __high2float(pair);
}
