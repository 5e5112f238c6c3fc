// Follows the source in the second pass, and exports its kernels with their descriptions.
// hipkiln-object reads the descriptions, and the runtime calls the entry points.
#pragma once

#include <type_traits>
#include <utility>

#include <hipkiln/host_launch.h>
#ifndef HIPKILN_CHECKED
#include <hipkiln/host_block.h>
#endif

#define HIPKILN_EXPORT extern "C" __attribute__((visibility("default")))

// Any change to the structures or names here needs a new version. An even one is a checked module.
#if defined(HIPKILN_CHECKED) && !defined(HIPKILN_WATCHED)
HIPKILN_EXPORT const uint32_t hipkiln_version = 4;
#else
HIPKILN_EXPORT const uint32_t hipkiln_version = 3;
#endif

// Each kernel has a second copy for newer CPUs. Nothing is fused, so the results are the same.
#if defined(__x86_64__) && !defined(HIPKILN_HAS_VECTORS)
#define HIPKILN_VECTOR_CPU gnu::target("avx2,bmi,bmi2,fma,popcnt")
#define HIPKILN_IS_VECTOR_CPU                                                                      \
    (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&                            \
     __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("fma"))
#else
#define HIPKILN_VECTOR_CPU
#define HIPKILN_IS_VECTOR_CPU true
#endif

namespace hipkiln {

// The launch that this CPU thread works for.
static thread_local const Launch *launched;

template <size_t COUNT> struct Description {
    uint32_t max_block, shared_bytes, count;
    struct {
        uint32_t offset, size, is_pointer;
    } arguments[COUNT + 1];
};

template <class... A> constexpr auto describe(void (*)(A...), uint32_t max_block, uint32_t shared)
{
    static_assert((!std::is_reference_v<A> && ...), "a kernel cannot take a reference");
    Description<sizeof...(A)> all{max_block, shared, 0, {}};
    [[maybe_unused]] uint32_t end = 0;
    ((end = (end + alignof(A) - 1) / alignof(A) * alignof(A),
      all.arguments[all.count++] = {end, sizeof(A), std::is_pointer_v<A>}, end += sizeof(A)),
     ...);
    return all;
}

// Picks a kernel among functions of one name.
template <class F> constexpr F *overload(F *kernel) { return kernel; }

template <class T> [[gnu::always_inline]] inline T read_argument(const char *bytes)
{
    alignas(T) char copy[sizeof(T)];
    __builtin_memcpy(copy, bytes, sizeof(T));
    return *__builtin_launder((T *)copy);
}

// Calls `use` with a function that runs one thread of the kernel.
template <auto KERNEL, class Use, class... A, size_t... I>
[[gnu::always_inline]] inline void bind(void (*)(A...), std::index_sequence<I...>,
                                        [[maybe_unused]] const char *bytes, Use use)
{
    [[maybe_unused]] constexpr auto layout = describe(KERNEL, 0, 0);
    [&](A... values) {
        use([=] { KERNEL(values...); });
    }(read_argument<A>(bytes + layout.arguments[I].offset)...);
}

template <auto KERNEL, class Use>
[[gnu::always_inline]] inline void bind(const char *bytes, Use use)
{
    bind<KERNEL>(KERNEL, std::make_index_sequence<describe(KERNEL, 0, 0).count>(), bytes, use);
}

#ifdef HIPKILN_CHECKED

template <auto KERNEL, bool> const char *run(const Launch &launch, uint64_t first, uint64_t end)
{
    return run_checked(launch, first, end, [](const char *arguments) {
        bind<KERNEL>(arguments, [](auto thread) { thread(); });
    });
}

#else

// Below this many blocks, a thread's index in the grid fits an int.
constexpr unsigned FEW_BLOCKS = 1 << 20;

// The masks change nothing, but show that no index wraps, without which no loop is vectorised.
template <auto KERNEL, unsigned BLOCK_MASK> static void plain_block(const char *arguments)
{
    bind<KERNEL>(arguments, [](auto thread) {
        unsigned width = ((blockDim.x - 1) & 1023) + 1;
        blockDim.x = width;
        blockIdx.x &= BLOCK_MASK;
        for (unsigned z = 0; z < blockDim.z; z++)
            for (unsigned y = 0; y < blockDim.y; y++)
                for (unsigned x = 0; x < width; x++) {
                    threadIdx = {x, y, z};
                    thread();
                }
    });
}

template <auto KERNEL, bool MEETS, unsigned BLOCK_MASK> static void unit(const char *arguments)
{
    if constexpr (MEETS)
        bind<KERNEL>(arguments, [](auto thread) { thread(); });
    else
        plain_block<KERNEL, BLOCK_MASK>(arguments);
}

// A unit of work is one thread of a kernel whose threads meet, and else a whole block.
template <auto KERNEL, bool MEETS> [[gnu::flatten]] static void portable_unit(const char *arguments)
{
    unit<KERNEL, MEETS, ~0u>(arguments);
}

template <auto KERNEL, bool MEETS>
[[gnu::flatten, HIPKILN_VECTOR_CPU]] static void vector_unit(const char *arguments)
{
    unit<KERNEL, MEETS, FEW_BLOCKS - 1>(arguments);
}

// Runs the blocks from `first` up to `end`. Returns what went wrong, or null.
template <auto KERNEL, bool MEETS>
const char *run(const Launch &launch, uint64_t first, uint64_t end)
{
    begin_launch(launch);
    bool vector = HIPKILN_IS_VECTOR_CPU && (MEETS || gridDim.x <= FEW_BLOCKS);
    auto unit = vector ? vector_unit<KERNEL, MEETS> : portable_unit<KERNEL, MEETS>;
    if constexpr (MEETS) {
        BlockRunner runner(unit, launch.arguments);
        for_each_block(first, end, [&] { runner.run(); });
        return runner.fault();
    } else {
        for_each_block(first, end, [&] { unit(launch.arguments); });
        return nullptr;
    }
}

#endif

template <auto KERNEL, bool MEETS>
const char *enter(const Launch &launch, uint64_t first, uint64_t end)
{
#ifdef HIPKILN_WAVES_OF_64
    // A header has fixed the size of a wave, and this is its message.
    if (launch.wave_size != 64)
        return HIPKILN_WAVES_OF_64;
#endif
    launched = &launch;
    return run<KERNEL, MEETS>(launch, first, end);
}

} // namespace hipkiln

#ifndef HIPKILN_CHECKED
extern "C" [[noreturn]] void hipkiln_stop(const char *cause) { hipkiln::fail(*hipkiln::running, cause); }
#endif

// The checker is not to see these reads.
extern "C" [[gnu::noinline]] __attribute__((no_sanitize("thread"))) void hipkiln_sync_grid()
{
    const hipkiln::Launch &launch = *hipkiln::launched;
    if (!launch.sync_grid)
        hipkiln_stop("it has reached the grid's barrier, although `assume_no_grid_sync` was called");
    if (const char *cause = launch.sync_grid(launch.grid_block))
        hipkiln_stop(cause);
}

#define HIPKILN_KERNEL(symbol, meets, max_block, shared_bytes, ...)                                \
    HIPKILN_EXPORT constexpr auto hipkiln_kernel_##symbol =                                        \
        hipkiln::describe(__VA_ARGS__, max_block, shared_bytes);                                   \
    HIPKILN_EXPORT const char *hipkiln_run_##symbol(const hipkiln::Launch *launch, uint64_t first, \
                                                    uint64_t end)                                  \
    {                                                                                              \
        return hipkiln::enter<__VA_ARGS__, meets>(*launch, first, end);                            \
    }

// The kernel can reach hipkiln_sync_grid.
#define HIPKILN_COOPERATIVE(symbol) HIPKILN_EXPORT const char hipkiln_cooperative_##symbol = 1;

#define HIPKILN_GLOBAL(symbol)                                                                     \
    asm(".globl hipkiln_global_" #symbol "\n.set hipkiln_global_" #symbol ", " #symbol);

// Every `extern __shared__` array is this one, as large as an AMD GPU's shared memory.
#ifdef HIPKILN_CHECKED
extern "C" {
__shared__ char hipkiln_shared[65536];
}
#else
asm(".pushsection .tbss, \"awT\", %nobits\n.balign 64\nhipkiln_shared: .zero 65536\n.popsection");
#endif
#define HIPKILN_SHARED(symbol)                                                                     \
    asm(".globl " #symbol "\n.hidden " #symbol "\n.set " #symbol ", hipkiln_shared");

// Such an array has none, but in a template g++ calls it without testing whether it exists.
#define HIPKILN_SHARED_CONSTRUCTOR(symbol)                                                         \
    asm(".pushsection .text\n.weak " #symbol "\n.hidden " #symbol "\n.balign 4\n" #symbol ": ret\n.popsection");
