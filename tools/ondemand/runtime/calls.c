/* HIP's functions that take a kernel or a device variable, and what must happen before each. */
#include "runtime.h"

/* A test holds this list against HIP's headers. */
const struct call calls[] = {
    {"__hipRegisterFatBinary", REGISTER_BINARY, 0},
    {"__hipRegisterFunction", REGISTER_SYMBOL, 0},
    {"__hipRegisterVar", REGISTER_SYMBOL, 0},
    {"__hipUnregisterFatBinary", UNREGISTER_BINARY, 0},
    {"hipGetDeviceCount", HELPER, 0},
    {"hipGetDeviceProperties", HELPER, 0},
    {"hipGetDevice", HELPER, 0},
    {"hipSetDevice", HELPER, 0},
    {"hipModuleLoad", LOAD, 1},
    {"hipModuleLoadData", LOAD_DATA, 1},
    {"hipModuleGetFunction", NAME, 2},
    {"hipModuleUnload", UNLOAD, 0},

    {"hipLaunchKernel", ADDRESS, 0},
    {"hipLaunchKernel_spt", ADDRESS, 0},
    {"hipLaunchKernelExC", ADDRESS, 1},
    {"hipLaunchByPtr", ADDRESS, 0},
    {"hipExtLaunchKernel", ADDRESS, 0},
    {"hipLaunchCooperativeKernel", ADDRESS, 0},
    {"hipLaunchCooperativeKernel_spt", ADDRESS, 0},
    {"hipLaunchCooperativeKernelMultiDevice", LAUNCHES, 0},
    {"hipExtLaunchMultiKernelMultiDevice", LAUNCHES, 0},

    {"hipFuncGetAttributes", ADDRESS, 1},
    {"hipFuncSetAttribute", ADDRESS, 0},
    {"hipFuncSetCacheConfig", ADDRESS, 0},
    {"hipFuncSetSharedMemConfig", ADDRESS, 0},
    {"hipGetFuncBySymbol", ADDRESS, 1},
    {"hipKernelNameRefByPtr", ADDRESS, 0},
    {"hipOccupancyAvailableDynamicSMemPerBlock", ADDRESS, 1},
    {"hipOccupancyMaxActiveBlocksPerMultiprocessor", ADDRESS, 1},
    {"hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags", ADDRESS, 1},
    {"hipOccupancyMaxPotentialBlockSize", ADDRESS, 2},

    {"hipGetSymbolAddress", ADDRESS, 1},
    {"hipGetSymbolSize", ADDRESS, 1},
    {"hipGetTextureReference", ADDRESS, 1},
    {"hipMemcpyFromSymbol", ADDRESS, 1},
    {"hipMemcpyFromSymbol_spt", ADDRESS, 1},
    {"hipMemcpyFromSymbolAsync", ADDRESS, 1},
    {"hipMemcpyFromSymbolAsync_spt", ADDRESS, 1},
    {"hipMemcpyToSymbol", ADDRESS, 0},
    {"hipMemcpyToSymbol_spt", ADDRESS, 0},
    {"hipMemcpyToSymbolAsync", ADDRESS, 0},
    {"hipMemcpyToSymbolAsync_spt", ADDRESS, 0},

    {"hipGraphAddKernelNode", KERNEL_NODE, 4},
    {"hipGraphKernelNodeSetParams", KERNEL_NODE, 1},
    {"hipGraphExecKernelNodeSetParams", KERNEL_NODE, 2},
    {"hipGraphAddNode", ANY_NODE, 4},
    {"hipGraphNodeSetParams", ANY_NODE, 1},
    {"hipGraphExecNodeSetParams", ANY_NODE, 2},
    {"hipGraphAddMemcpyNodeFromSymbol", ADDRESS, 5},
    {"hipGraphAddMemcpyNodeToSymbol", ADDRESS, 4},
    {"hipGraphMemcpyNodeSetParamsFromSymbol", ADDRESS, 2},
    {"hipGraphMemcpyNodeSetParamsToSymbol", ADDRESS, 1},
    {"hipGraphExecMemcpyNodeSetParamsFromSymbol", ADDRESS, 3},
    {"hipGraphExecMemcpyNodeSetParamsToSymbol", ADDRESS, 2},
    {0},
};

struct kernel_node {
    unsigned block[3];
    void *extra, *function;
};

struct any_node {
    int type, reserved[3];
    struct kernel_node kernel;
};
#define KERNEL_NODE_TYPE 0

struct launch {
    void *function;
    unsigned grid[3], block[3];
    void *arguments, *shared_bytes, *stream;
};

/* Takes the place of a function whose work has been done here. */
static void *first_argument(void *value)
{
    return value;
}

static void use_symbols(const struct call *call, const struct frame *frame)
{
    const void *argument = frame->registers[call->argument];
    if (!argument)
        return;
    if (call->role == ADDRESS) {
        use_symbol(argument);
    } else if (call->role == KERNEL_NODE) {
        use_symbol(((const struct kernel_node *)argument)->function);
    } else if (call->role == ANY_NODE) {
        const struct any_node *node = argument;
        if (node->type == KERNEL_NODE_TYPE)
            use_symbol(node->kernel.function);
    } else if (call->role == LAUNCHES) {
        int count = (int)(intptr_t)frame->registers[call->argument + 1];
        for (int number = 0; number < count; number++)
            use_symbol(((const struct launch *)argument)[number].function);
    }
}

static void *use_module(const struct hook *hook, void **arguments)
{
    int status;
    enum role role = hook->call->role;
    if (role == NAME && arguments[2]) {
        record(arguments[2]);
        arguments[1] = module_with(arguments[1], arguments[2]);
    }
    bool loads = role == LOAD || role == LOAD_DATA;
    bool is_done = (loads && load_module(role, arguments[0], arguments[1], &status)) ||
                   (role == UNLOAD && unload_module(hook, arguments[0], &status));
    if (!is_done)
        return hook->real;
    arguments[0] = (void *)(intptr_t)status;
    return first_argument;
}

/* Returns the function with which the call goes on. */
void *before_call(const struct hook *hook, struct frame *frame)
{
    if (hook->call->role >= LOAD)
        return use_module(hook, frame->registers);
    if (hook->call->role > UNREGISTER_BINARY) {
        use_symbols(hook->call, frame);
        return hook->real;
    }
    /* A profiler's function has been called from here, and now calls HIP's. */
    if (is_calling_hip)
        return hook->real;
    if (hook->call->role == REGISTER_BINARY)
        frame->registers[0] = register_binary(hook, frame->registers[0]);
    else if (hook->call->role == REGISTER_SYMBOL)
        register_symbol(hook, frame);
    else
        unregister_binary(hook, frame->registers[0]);
    return first_argument;
}
