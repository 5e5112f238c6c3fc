/* Twins for any kernel that hipkiln has also built for `host`: the same source does the work.
 * MOCK_GPU_HOST_MODULES lists those modules, with a colon between them. */
#define _GNU_SOURCE
#include "twin.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* hipkiln::Launch of hipkiln/host_module.h. */
struct host_launch {
    const void *arguments;
    uint32_t grid[3], block[3], wave_size;
};
typedef const char *entry_point(const struct host_launch *, uint64_t first, uint64_t end);

static void *find(void *module, const char *kind, const char *name)
{
    char symbol[strlen(name) + 32];
    sprintf(symbol, "hipkiln_%s_%s", kind, name);
    return dlsym(module, symbol);
}

/* The host module has its own copy of each global. Returns how many there are. */
static unsigned copy_globals(void *module, const struct mock_gpu_launch *launch, int direction)
{
    unsigned count = 0;
    for (uint32_t i = 0; i < launch->variable_count; i++) {
        const struct mock_gpu_variable *device = &launch->variables[i];
        void *host = find(module, "global", device->name);
        count += host != NULL;
        if (host && direction > 0)
            memcpy(host, device->address, device->bytes);
        else if (host && direction < 0)
            memcpy(device->address, host, device->bytes);
    }
    return count;
}

static void run(void *module, entry_point *entry, const struct mock_gpu_launch *launch)
{
    static pthread_mutex_t globals = PTHREAD_MUTEX_INITIALIZER;
    struct host_launch call = {.arguments = launch->kernarg, .wave_size = launch->wavefront_size};
    memcpy(call.grid, launch->grid, sizeof call.grid);
    memcpy(call.block, launch->block, sizeof call.block);

    bool has_globals = copy_globals(module, launch, 0);
    if (has_globals)
        pthread_mutex_lock(&globals);
    copy_globals(module, launch, +1);
    const char *fault = entry(&call, 0, (uint64_t)call.grid[0] * call.grid[1] * call.grid[2]);
    copy_globals(module, launch, -1);
    if (has_globals)
        pthread_mutex_unlock(&globals);
    if (fault) {
        fprintf(stderr, "mock-gpu: kernel %s failed: %s\n", launch->name, fault);
        abort();
    }
}

bool mock_gpu_run_twin(const struct mock_gpu_launch *launch)
{
    const char *list = getenv("MOCK_GPU_HOST_MODULES");
    for (char *rest = list ? strdupa(list) : NULL, *path; (path = strsep(&rest, ":"));) {
        /* Never closed, so only the first launch pays for loading. */
        void *module = dlopen(path, RTLD_NOW);
        entry_point *entry = module ? find(module, "run", launch->name) : NULL;
        if (entry) {
            run(module, entry, launch);
            return true;
        }
    }
    return false;
}
