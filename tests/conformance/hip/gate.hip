#include <hip/hip_runtime.h>

// Holds its stream up until the host sets a word of pinned memory.
extern "C" __global__ void gate(const volatile unsigned *is_open)
{
    while (!*is_open) {
    }
}
