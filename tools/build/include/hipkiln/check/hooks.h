// What the compiler's instrumentation calls. These stand in for the sanitizers' own libraries.
#pragma once

#include <hipkiln/check/run.h>

#define HIPKILN_HOOK extern "C" [[gnu::noinline]]

using hipkiln::check::inspector;
using hipkiln::check::Kind;

#define HIPKILN_ACCESS(address, size, kind, is_scalar)                                             \
    if (auto *it = inspector)                                                                      \
    it->access((const void *)(address), size, Kind::kind, HIPKILN_CALLER, is_scalar)

// An access by which a thread may be waiting for another.
#define HIPKILN_POLL(address, size, kind, is_scalar)                                               \
    HIPKILN_ACCESS(address, size, kind, is_scalar),                                                \
        it->poll((const void *)(address), size, HIPKILN_CALLER)

// Plain accesses.

#define HIPKILN_PLAIN(prefix, size, READ_BY)                                                       \
    HIPKILN_HOOK void prefix##read##size(void *at) { READ_BY(at, size, READ, size <= 8); }         \
    HIPKILN_HOOK void prefix##write##size(void *at) { HIPKILN_ACCESS(at, size, WRITE, true); }
#define HIPKILN_SIZES(prefix, READ_BY)                                                             \
    HIPKILN_PLAIN(prefix, 1, READ_BY)                                                              \
    HIPKILN_PLAIN(prefix, 2, READ_BY)                                                              \
    HIPKILN_PLAIN(prefix, 4, READ_BY)                                                              \
    HIPKILN_PLAIN(prefix, 8, READ_BY) HIPKILN_PLAIN(prefix, 16, READ_BY)
HIPKILN_SIZES(__tsan_, HIPKILN_ACCESS)
HIPKILN_SIZES(__tsan_unaligned_, HIPKILN_ACCESS)
HIPKILN_SIZES(__tsan_volatile_, HIPKILN_POLL)
HIPKILN_SIZES(__tsan_unaligned_volatile_, HIPKILN_POLL)

HIPKILN_HOOK void __tsan_read_range(void *at, size_t size) { HIPKILN_ACCESS(at, size, READ, false); }
HIPKILN_HOOK void __tsan_write_range(void *at, size_t size) { HIPKILN_ACCESS(at, size, WRITE, false); }
HIPKILN_HOOK void __tsan_vptr_update(void **at, void *) { HIPKILN_ACCESS(at, 8, WRITE, true); }
HIPKILN_HOOK void __tsan_vptr_read(void **at) { HIPKILN_ACCESS(at, 8, READ, true); }
HIPKILN_HOOK void __tsan_init() {}
HIPKILN_HOOK void __tsan_func_entry(void *) {}
HIPKILN_HOOK void __tsan_func_exit(void *) {}

// The build sends calls of the C library's functions, and of hipkiln's own, to these.

HIPKILN_HOOK void *hipkiln_check_memmove(void *to, const void *from, size_t size)
{
    HIPKILN_ACCESS(from, size, READ, false);
    HIPKILN_ACCESS(to, size, WRITE, false);
    return memmove(to, from, size);
}

HIPKILN_HOOK void *hipkiln_check_memset(void *to, int byte, size_t size)
{
    HIPKILN_ACCESS(to, size, WRITE, false);
    return memset(to, byte, size);
}

HIPKILN_HOOK const hipkiln::Meeting &hipkiln_check_meet(int site, uint64_t value, uint64_t mask, bool orders)
{
    using namespace hipkiln;
    inspector->settle();
    Thread &thread = running->threads[running->current];
    thread.call_site = check::site_of(HIPKILN_CALLER);
    thread.path = check::path_of(HIPKILN_CALLER);
    const Meeting &meeting = hipkiln_meet(site, value, mask, orders);
    inspector->depart(site == HIPKILN_BARRIER, orders);
    return meeting;
}

namespace hipkiln::check {

// Outside a launch there is nobody to tell of a mistake.
static Inspector &current() { return inspector ? *inspector : (abort(), *inspector); }

} // namespace hipkiln::check

HIPKILN_HOOK void hipkiln_check_assert(const char *condition, const char *file, unsigned line, const char *function)
{
    if (!inspector)
        __assert_fail(condition, file, line, function);
    inspector->stop(HIPKILN_CALLER, " fails the assertion `%s`", condition);
}

HIPKILN_HOOK void hipkiln_check_stop(const char *cause)
{
    hipkiln::check::current().stop(HIPKILN_CALLER, ": %s", cause);
}

// Atomics and fences. Their memory orders are HIP's: an atomic orders nothing without a fence.

#define HIPKILN_CHANGE(bits, name, builtin, before)                                                \
    HIPKILN_HOOK uint##bits##_t __tsan_atomic##bits##_##name(volatile void *at,                    \
                                                             uint##bits##_t value, int order)      \
    {                                                                                              \
        if (inspector && order >= __ATOMIC_RELEASE)                                                \
            inspector->fence(true);                                                                \
        before;                                                                                    \
        HIPKILN_POLL(at, bits / 8, ATOMIC_WRITE, true);                                            \
        return builtin((uint##bits##_t *)at, value, __ATOMIC_SEQ_CST);                             \
    }
#define HIPKILN_SWAP(bits, name)                                                                   \
    HIPKILN_HOOK bool __tsan_atomic##bits##_compare_exchange_##name(                               \
        volatile void *at, void *old, uint##bits##_t value, int order, int)                        \
    {                                                                                              \
        if (inspector && order >= __ATOMIC_RELEASE)                                                \
            inspector->fence(true);                                                                \
        if (inspector)                                                                             \
            inspector->expect_swap();                                                              \
        HIPKILN_POLL(at, bits / 8, ATOMIC_WRITE, true);                                            \
        return __atomic_compare_exchange_n((uint##bits##_t *)at, (uint##bits##_t *)old, value,     \
                                           false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);             \
    }
#define HIPKILN_OVERWRITES if (inspector) inspector->expect_overwrite()
#define HIPKILN_ATOMICS(bits)                                                                      \
    HIPKILN_CHANGE(bits, fetch_add, __atomic_fetch_add, )                                          \
    HIPKILN_CHANGE(bits, fetch_sub, __atomic_fetch_sub, )                                          \
    HIPKILN_CHANGE(bits, fetch_and, __atomic_fetch_and, )                                          \
    HIPKILN_CHANGE(bits, fetch_or, __atomic_fetch_or, )                                            \
    HIPKILN_CHANGE(bits, fetch_xor, __atomic_fetch_xor, )                                          \
    HIPKILN_CHANGE(bits, fetch_nand, __atomic_fetch_nand, )                                        \
    HIPKILN_CHANGE(bits, exchange, __atomic_exchange_n, HIPKILN_OVERWRITES)                        \
    HIPKILN_SWAP(bits, strong)                                                                     \
    HIPKILN_SWAP(bits, weak)                                                                       \
    HIPKILN_HOOK uint##bits##_t __tsan_atomic##bits##_compare_exchange_val(                        \
        volatile void *at, uint##bits##_t old, uint##bits##_t value, int order, int)               \
    {                                                                                              \
        __tsan_atomic##bits##_compare_exchange_strong(at, &old, value, order, 0);                  \
        return old;                                                                                \
    }                                                                                              \
    HIPKILN_HOOK void __tsan_atomic##bits##_store(volatile void *at, uint##bits##_t value, int o)  \
    {                                                                                              \
        __tsan_atomic##bits##_exchange(at, value, o);                                              \
        asm volatile("");                                                                          \
    }                                                                                              \
    HIPKILN_HOOK uint##bits##_t __tsan_atomic##bits##_load(const volatile void *at, int)           \
    {                                                                                              \
        HIPKILN_POLL(at, bits / 8, ATOMIC_READ, true);                                             \
        return __atomic_load_n((uint##bits##_t *)at, __ATOMIC_SEQ_CST);                            \
    }
HIPKILN_ATOMICS(8)
HIPKILN_ATOMICS(16)
HIPKILN_ATOMICS(32)
HIPKILN_ATOMICS(64)

HIPKILN_HOOK void __tsan_atomic_thread_fence(int)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (inspector)
        inspector->fence(true);
}

HIPKILN_HOOK void __tsan_atomic_signal_fence(int)
{
    if (inspector)
        inspector->fence(false);
}

#ifndef HIPKILN_WATCHED
#include <hipkiln/check/undefined.h>
#endif
