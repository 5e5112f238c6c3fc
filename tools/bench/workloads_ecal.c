/* The peer of the ECAL kernel on the CPU: a plain loop, for the compiler to vectorise. */
#include <stddef.h>
#include <stdint.h>

void ecal(size_t n, const uint16_t (*restrict samples)[16], const float (*restrict weights)[16],
          float *restrict amplitude, float *restrict jitter, uint32_t *restrict flags)
{
#pragma omp parallel for
    for (size_t i = 0; i < n; i++) {
        float height = 0, time = 0;
        unsigned seen = 0;
        for (int s = 0; s < 16; s++) {
            unsigned sample = samples[i][s];
            float trace = (int)(sample & 0xfff) * (sample & 0x1000 ? 1.0f : 10.0f);
            height += weights[0][s] * trace;
            time += weights[1][s] * trace;
            seen |= sample;
        }
        amplitude[i] = height;
        jitter[i] = time;
        flags[i] = seen & 0x1000 ? 32 : 0;
    }
}
