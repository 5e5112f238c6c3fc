/* Turns a dispatch packet into a call of the kernel's twin. */
#include "mock.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* The start of what a packet's kernel_object points at. */
struct kernel_descriptor {
    uint32_t static_lds_bytes;
    uint32_t scratch_bytes;
    uint32_t kernarg_bytes;
};

static void run_twin(const struct mock_gpu_launch *launch)
{
    const char *path = getenv("MOCK_GPU_TWINS");
    if (!path || !*path)
        fatal("no twin for kernel %s: MOCK_GPU_TWINS is not set", launch->name);

    /* Never closed, so only the first launch pays for loading. */
    void *library = dlopen(path, RTLD_NOW);
    __typeof__(mock_gpu_run_twin) *run = library ? dlsym(library, "mock_gpu_run_twin") : NULL;
    if (!run)
        fatal("no twin for kernel %s: %s", launch->name, dlerror());
    if (!run(launch))
        fatal("no twin for kernel %s in %s", launch->name, path);
}

static void launch_kernel(const char *name, uint32_t device, const struct dispatch_packet *packet,
                          const struct mock_gpu_variable *variables, uint32_t variable_count)
{
    const struct kernel_descriptor *descriptor = (const void *)packet->kernel_object;
    struct mock_gpu_launch launch = {
        .name = name,
        .kernarg = packet->kernarg,
        .kernarg_bytes = descriptor->kernarg_bytes,
        .dynamic_lds_bytes = packet->lds_bytes - descriptor->static_lds_bytes,
        .device = device,
        .wavefront_size = mock_machine()->devices[device].wavefront_size,
        .variables = variables,
        .variable_count = variable_count,
    };
    for (int axis = 0; axis < 3; axis++) {
        launch.block[axis] = packet->workgroup_size[axis];
        if (launch.block[axis] == 0 || packet->grid_size[axis] % launch.block[axis] != 0)
            fatal("kernel %s: the grid is not a whole number of blocks", name);
        launch.grid[axis] = packet->grid_size[axis] / launch.block[axis];
    }
    log_launch(&launch);
    run_twin(&launch);
}

void dispatch(uint32_t device, const struct dispatch_packet *packet)
{
    /* Code objects are loaded into device memory. Only the HSA layer's own kernels are not. */
    uint64_t allocation_start = vram_allocation_start(packet->kernel_object);
    if (!allocation_start) {
        run_hsa_blit(packet);
        return;
    }

    struct mock_gpu_variable *variables;
    const char *image = loaded_image(packet->kernel_object, allocation_start), *symbol = NULL;
    uint32_t count = image_variables(image, &variables);
    for (uint32_t i = 0; i < count; i++) {
        const char *suffix = strrchr(variables[i].name, '.');
        if ((uint64_t)variables[i].address == packet->kernel_object && suffix &&
            strcmp(suffix, ".kd") == 0)
            symbol = variables[i].name;
    }
    if (!symbol)
        fatal("no loaded code object has a kernel at %#lx", packet->kernel_object);
    char *name = strndup(symbol, strlen(symbol) - strlen(".kd"));
    if (!run_hip_blit(name, packet))
        launch_kernel(name, device, packet, variables, count);
    free(name);
    free(variables);
}
