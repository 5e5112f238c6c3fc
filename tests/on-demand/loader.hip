// Loads files of code and launches kernels by name, as Tensile's host library does:
//     loader FILE... -- KERNEL...
// With READS it gives HIP each file's bytes, as rocBLAS does. With CLOSES it first closes the file.
#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <thread>
#include <vector>

static void check(hipError_t status, const char *what)
{
    if (status != hipSuccess) {
        std::fprintf(stderr, "%s: %s\n", what, hipGetErrorName(status));
        std::_Exit(3);
    }
}

static hipError_t load(hipModule_t *module, const char *path)
{
#ifdef READS
    static std::vector<std::vector<char>> images;
    std::ifstream file(path, std::ifstream::binary);
    images.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
    if (std::getenv("CLOSES"))
        file.close();
    return hipModuleLoadData(module, images.back().data());
#else
    return hipModuleLoad(module, path);
#endif
}

static void launch(const std::vector<hipModule_t> &modules, const char *name)
{
    hipFunction_t function;
    hipError_t status = hipErrorNotFound;
    for (size_t at = 0; at < modules.size() && status == hipErrorNotFound; at++)
        status = hipModuleGetFunction(&function, modules[at], name);
    check(status, name);
    size_t bytes = 0;
    void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &bytes, HIP_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                     HIP_LAUNCH_PARAM_END};
    check(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, nullptr, nullptr, extra), name);
    check(hipDeviceSynchronize(), name);
}

int main(int count, char **words)
{
    std::vector<hipModule_t> modules;
    int at = 1;
    for (; std::strcmp(words[at], "--"); at++)
        check(load(&modules.emplace_back(), words[at]), words[at]);
    // Two threads want each kernel at once.
    for (at++; at < count; at++) {
        std::thread other(launch, modules, words[at]);
        launch(modules, words[at]);
        other.join();
    }
    for (hipModule_t module : modules)
        check(hipModuleUnload(module), "unloading");
}
