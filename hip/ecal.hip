// ECAL weights reconstruction: 16 samples of a crystal become an amplitude, a jitter and flags.
#include <hip/hip_runtime.h>

constexpr int SAMPLES = 16;
constexpr unsigned ADC_MASK = 0xfff, GAIN_BIT = 1 << 12, GAIN_SWITCHED = 1 << 5;

struct Weights {
    float amplitude[SAMPLES], time[SAMPLES], gains[2];
};

// Two samples a word. The alignment lets a GPU load a channel as two 16-byte vectors.
struct alignas(16) Channel {
    unsigned pairs[SAMPLES / 2];
};

extern "C" __global__ void __launch_bounds__(256)
ecal(const Channel *__restrict__ channels, float *__restrict__ amplitude,
     float *__restrict__ jitter, unsigned *__restrict__ flags, unsigned n, Weights weights)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    float height = 0, time = 0;
    unsigned seen = 0;
#pragma unroll
    for (int s = 0; s < SAMPLES; s++) {
        unsigned sample = channels[i].pairs[s / 2] >> s % 2 * 16;
        float gain = sample & GAIN_BIT ? weights.gains[1] : weights.gains[0];
        float trace = int(sample & ADC_MASK) * gain;
        height += weights.amplitude[s] * trace;
        time += weights.time[s] * trace;
        seen |= sample;
    }
    amplitude[i] = height;
    jitter[i] = time;
    flags[i] = seen & GAIN_BIT ? GAIN_SWITCHED : 0;
}
