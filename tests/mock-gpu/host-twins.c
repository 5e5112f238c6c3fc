/* Twins for any kernel that hipkiln has also built for `host`: the same source does the work.
 * MOCK_GPU_HOST_MODULES lists those modules, with a colon between them. */
#define _GNU_SOURCE
#include "twin.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* hipkiln::Launch of hipkiln/host_launch.h. */
struct host_launch {
    const void *arguments;
    uint32_t grid[3], block[3], wave_size, shared_bytes, argument_bytes, buffer_count;
    const void *buffers;
    const char *(*sync_grid)(void *);
    void *grid_block;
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

static void check(const char *fault, const char *kernel)
{
    if (fault) {
        fprintf(stderr, "mock-gpu: kernel %s failed: %s\n", kernel, fault);
        abort();
    }
}

/* A kernel that synchronises its grid has a thread for each block. */
struct grid {
    const char *kernel;
    entry_point *entry;
    struct host_launch call;
    _Atomic uint64_t next_block;
};

static const char *sync_grid(void *barrier)
{
    pthread_barrier_wait(barrier);
    return NULL;
}

static void *run_block(void *pointer)
{
    struct grid *grid = pointer;
    uint64_t block = grid->next_block++;
    check(grid->entry(&grid->call, block, block + 1), grid->kernel);
    return NULL;
}

static void cooperate(struct grid grid, uint64_t blocks)
{
    pthread_barrier_t barrier;
    pthread_t threads[blocks];
    pthread_barrier_init(&barrier, NULL, blocks);
    grid.call.sync_grid = sync_grid;
    grid.call.grid_block = &barrier;
    for (uint64_t i = 0; i < blocks; i++)
        if (pthread_create(&threads[i], NULL, run_block, &grid))
            check("there is no thread for a block", grid.kernel);
    for (uint64_t i = 0; i < blocks; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&barrier);
}

static void run(void *module, entry_point *entry, const struct mock_gpu_launch *launch)
{
    static pthread_mutex_t globals = PTHREAD_MUTEX_INITIALIZER;
    struct host_launch call = {
        .arguments = launch->kernarg,
        .wave_size = launch->wavefront_size,
        .shared_bytes = launch->dynamic_lds_bytes,
        .argument_bytes = launch->kernarg_bytes,
    };
    memcpy(call.grid, launch->grid, sizeof call.grid);
    memcpy(call.block, launch->block, sizeof call.block);

    bool has_globals = copy_globals(module, launch, 0);
    if (has_globals)
        pthread_mutex_lock(&globals);
    copy_globals(module, launch, +1);
    uint64_t blocks = (uint64_t)call.grid[0] * call.grid[1] * call.grid[2];
    if (find(module, "cooperative", launch->name))
        cooperate((struct grid){launch->name, entry, call}, blocks);
    else
        check(entry(&call, 0, blocks), launch->name);
    copy_globals(module, launch, -1);
    if (has_globals)
        pthread_mutex_unlock(&globals);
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
