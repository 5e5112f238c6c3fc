/* The interface between the mock GPU and the library of twins named by MOCK_GPU_TWINS.
 * A twin is host code that does the work of one GPU kernel. */
#ifndef MOCK_GPU_TWIN_H
#define MOCK_GPU_TWIN_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A data symbol of the kernel's code object, in device memory. */
struct mock_gpu_variable {
    const char *name;
    void *address;
    uint64_t bytes;
};

/* One dispatch, as the runtime queued it. The pointers are valid during the call only. */
struct mock_gpu_launch {
    const char *name;           /* the kernel's symbol: mangled unless it is extern "C" */
    const void *kernarg;        /* the arguments in order, each at its natural alignment */
    uint32_t kernarg_bytes;     /* counts the hidden arguments that follow the declared ones */
    uint32_t grid[3];           /* in blocks, like gridDim */
    uint32_t block[3];          /* in threads, like blockDim */
    uint32_t dynamic_lds_bytes; /* the launch's shared memory, without the kernel's static part */
    uint32_t device;            /* position in MOCK_GPU */
    uint32_t wavefront_size;    /* the device's: 64 on gfx9, 32 on later targets */
    const struct mock_gpu_variable *variables;
    uint32_t variable_count;
};

/* Runs the whole grid and returns true, or returns false if the kernel has no twin, which aborts
 * the process. Every hardware queue has its own thread, so calls can overlap. Must not call HIP. */
bool mock_gpu_run_twin(const struct mock_gpu_launch *launch);

#ifdef __cplusplus
}
#endif

#endif
