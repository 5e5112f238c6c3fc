/* The twins of kernels.hip and variables.hip. They use the variables of the code object that runs. */
#include "../mock-gpu/twin.h"

#include <stdlib.h>
#include <string.h>

static void *variable(const struct mock_gpu_launch *launch, const char *name)
{
    for (uint32_t at = 0; at < launch->variable_count; at++)
        if (strstr(launch->variables[at].name, name))
            return launch->variables[at].address;
    abort();
}

/* A static variable has no symbol. So this byte, of which each code object has one, stands for it. */
static char *kept(const struct mock_gpu_launch *launch)
{
    return variable(launch, "__hip_cuid_");
}

bool mock_gpu_run_twin(const struct mock_gpu_launch *launch)
{
    int *value = *(int *const *)launch->kernarg;
    const char *number = strstr(launch->name, "numberedILi");
    if (number)
        *value = atoi(number + strlen("numberedILi"));
    else if (strstr(launch->name, "keep"))
        *kept(launch) = *value;
    else if (strstr(launch->name, "recall"))
        *value = *kept(launch);
    else if (strstr(launch->name, "take"))
        *value = *(int *)variable(launch, "given");
    else
        return false;
    return true;
}
