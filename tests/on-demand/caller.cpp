// Plain C++, built without hipkiln, that uses the kernels of kernels.hip in the ways that its
// arguments name. With PLUGIN set, it loads them from that library. It exits with 0 if all went well.
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#define CHECK(condition)                                                      \
    do {                                                                      \
        if (!(condition)) {                                                   \
            std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition);      \
            _exit(1);                                                         \
        }                                                                     \
    } while (0)
#define HIP(call) CHECK((call) == hipSuccess)

static void *library = RTLD_DEFAULT;

template <typename Function> static Function *find(const char *name) {
    void *found = dlsym(library, name);
    CHECK(found);
    return (Function *)found;
}

static const void *kernel(int number) { return find<const void *(int)>("kernel")(number); }

static int *cell(int value = -1) {
    int *memory;
    HIP(hipMalloc((void **)&memory, sizeof value));
    HIP(hipMemcpy(memory, &value, sizeof value, hipMemcpyHostToDevice));
    return memory;
}

static int value_of(int *memory) {
    int value;
    HIP(hipDeviceSynchronize());
    HIP(hipMemcpy(&value, memory, sizeof value, hipMemcpyDeviceToHost));
    return value;
}

static void by_address(int number, decltype(&hipLaunchKernel) launch = hipLaunchKernel) {
    int *out = cell();
    void *arguments[] = {&out};
    HIP(launch(kernel(number), 1, 1, arguments, 0, nullptr));
    CHECK(value_of(out) == number);
}

static void first() {
    int *out = cell();
    find<void(int *, hipStream_t)>("launch_first")(out, nullptr);
    CHECK(value_of(out) == 0);
}

static void run_graph(hipGraph_t graph) {
    hipGraphExec_t instance;
    hipStream_t stream;
    HIP(hipStreamCreate(&stream));
    HIP(hipGraphInstantiate(&instance, graph, nullptr, nullptr, 0));
    HIP(hipGraphLaunch(instance, stream));
    HIP(hipStreamSynchronize(stream));
}

static void captured() {
    int *out = cell();
    void *arguments[] = {&out};
    hipStream_t stream;
    hipGraph_t graph;
    HIP(hipStreamCreate(&stream));
    HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    HIP(hipLaunchKernel(kernel(2), 1, 1, arguments, 0, stream));
    HIP(hipStreamEndCapture(stream, &graph));
    CHECK(value_of(out) == -1);
    run_graph(graph);
    CHECK(value_of(out) == 2);
}

static void graph_node() {
    int *out = cell();
    void *arguments[] = {&out};
    hipKernelNodeParams launch = {};
    launch.func = (void *)kernel(3);
    launch.kernelParams = arguments;
    launch.gridDim = launch.blockDim = 1;
    hipGraph_t graph;
    hipGraphNode_t node;
    HIP(hipGraphCreate(&graph, 0));
    HIP(hipGraphAddKernelNode(&node, graph, nullptr, 0, &launch));
    run_graph(graph);
    CHECK(value_of(out) == 3);
}

static void questions() {
    hipFuncAttributes attributes;
    HIP(hipFuncGetAttributes(&attributes, kernel(4)));
    int blocks = 0;
    HIP(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel(5), 64, 0));
    CHECK(attributes.maxThreadsPerBlock > 0 && blocks > 0);
}

static void threads() {
    std::vector<std::thread> all;
    for (int number = 0; number < 8; number++)
        all.emplace_back([=] { by_address(6 + number % 2); });
    for (auto &thread : all)
        thread.join();
}

static void devices() {
    int count;
    HIP(hipGetDeviceCount(&count));
    CHECK(count > 1);
    while (count--) {
        HIP(hipSetDevice(count));
        by_address(1);
    }
}

static void variables() {
    int *from = cell(42), *to = cell();
    find<void(int *, int *)>("through_variable")(from, to);
    CHECK(value_of(to) == 42);
}

// HIP does not survive a fork once it has started, so this must come first.
static void forked() {
    if (pid_t child = fork()) {
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    } else {
        first();
        std::exit(0);
    }
}

static void load() {
    library = dlopen(std::getenv("PLUGIN"), RTLD_NOW | RTLD_LOCAL);
    CHECK(library);
}

static void reload() {
    CHECK(!dlclose(library) && !dlopen(std::getenv("PLUGIN"), RTLD_NOW | RTLD_NOLOAD));
    load();
}

int main(int count, char **arguments) {
    if (std::getenv("PLUGIN"))
        load();
    CHECK(!chdir("/"));
    for (int at = 1; at < count; at++) {
        std::string way = arguments[at];
        if (way == "first") first();
        else if (way == "address") by_address(1);
        else if (way == "dlsym") by_address(1, (decltype(&hipLaunchKernel))dlsym(RTLD_DEFAULT, "hipLaunchKernel"));
        else if (way == "captured") captured();
        else if (way == "node") graph_node();
        else if (way == "questions") questions();
        else if (way == "threads") threads();
        else if (way == "devices") devices();
        else if (way == "variables") variables();
        else if (way == "fork") forked();
        else if (way == "reload") reload();
        else CHECK(!"a known way");
    }
}
