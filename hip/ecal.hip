// ECAL weights reconstruction: 16 samples of a crystal become an amplitude, a jitter and flags.
#include <hip/hip_runtime.h>

constexpr int SAMPLES = 16;
constexpr unsigned ADC_MASK = 0xfff, GAIN_BIT = 1 << 12, GAIN_SWITCHED = 1 << 5;

struct Weights {
    float amplitude[SAMPLES], time[SAMPLES], gains[2];
};

// Two samples a word. A GPU loads a channel as two 16-byte vectors.
struct Channel {
    uint4 early, late;
};

// The grid has exactly one thread for each channel: a guard would keep g++ from vectorising.
extern "C" __global__ void __launch_bounds__(256)
ecal(const Channel *__restrict__ channels, float *__restrict__ amplitude,
     float *__restrict__ jitter, unsigned *__restrict__ flags, Weights weights)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    const uint4 early = channels[i].early, late = channels[i].late;
    const unsigned pairs[] = {early.x, early.y, early.z, early.w, late.x, late.y, late.z, late.w};
    float height = 0, time = 0, normal_gain = weights.gains[0], switched_gain = weights.gains[1];
    unsigned seen = 0;
#pragma unroll
    for (int s = 0; s < SAMPLES; s++) {
        unsigned sample = pairs[s / 2] >> s % 2 * 16;
        float trace = int(sample & ADC_MASK) * (sample & GAIN_BIT ? switched_gain : normal_gain);
        height += weights.amplitude[s] * trace;
        time += weights.time[s] * trace;
        seen |= sample;
    }
    amplitude[i] = height;
    jitter[i] = time;
    flags[i] = seen & GAIN_BIT ? GAIN_SWITCHED : 0;
}
