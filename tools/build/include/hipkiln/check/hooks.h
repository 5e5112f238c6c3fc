// What the compiler's instrumentation calls. These stand in for the sanitizers' own libraries.
#pragma once

#include <hipkiln/check/checker.h>

#define HIPKILN_HOOK extern "C" [[gnu::noinline]]

using hipkiln::check::checker;
using hipkiln::check::Kind;

#define HIPKILN_ACCESS(address, size, kind, is_scalar)                                             \
    if (checker)                                                                                   \
    checker->access((const void *)(address), size, Kind::kind, HIPKILN_CALLER, is_scalar)

// Plain accesses.

#define HIPKILN_PLAIN(prefix, size)                                                                \
    HIPKILN_HOOK void prefix##read##size(void *at) { HIPKILN_ACCESS(at, size, READ, size <= 8); }  \
    HIPKILN_HOOK void prefix##write##size(void *at) { HIPKILN_ACCESS(at, size, WRITE, true); }
#define HIPKILN_SIZES(prefix)                                                                      \
    HIPKILN_PLAIN(prefix, 1)                                                                       \
    HIPKILN_PLAIN(prefix, 2)                                                                       \
    HIPKILN_PLAIN(prefix, 4)                                                                       \
    HIPKILN_PLAIN(prefix, 8) HIPKILN_PLAIN(prefix, 16)
HIPKILN_SIZES(__tsan_)
HIPKILN_SIZES(__tsan_unaligned_)

HIPKILN_HOOK void __tsan_read_range(void *at, size_t size) { HIPKILN_ACCESS(at, size, READ, false); }
HIPKILN_HOOK void __tsan_write_range(void *at, size_t size) { HIPKILN_ACCESS(at, size, WRITE, false); }
HIPKILN_HOOK void __tsan_vptr_update(void **at, void *) { HIPKILN_ACCESS(at, 8, WRITE, true); }
HIPKILN_HOOK void __tsan_vptr_read(void **at) { HIPKILN_ACCESS(at, 8, READ, true); }
HIPKILN_HOOK void __tsan_init() {}
HIPKILN_HOOK void __tsan_func_entry(void *) {}
HIPKILN_HOOK void __tsan_func_exit(void *) {}

// The build sends calls of the C library's functions, and of hipkiln_meet, to these.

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

HIPKILN_HOOK const hipkiln::Meeting &hipkiln_check_meet(int site, uint64_t value, uint64_t mask)
{
    checker->arrive(HIPKILN_CALLER);
    const hipkiln::Meeting &meeting = hipkiln_meet(site, value, mask);
    checker->depart(site == HIPKILN_BARRIER);
    return meeting;
}

// Begins the message about a mistake. Outside a launch there is nobody to tell.
#define HIPKILN_MISTAKE                                                                            \
    (checker ? checker : (abort(), checker))->begin(hipkiln::check::site_of(HIPKILN_CALLER))

HIPKILN_HOOK void hipkiln_check_assert(const char *condition)
{
    HIPKILN_MISTAKE.add(" fails the assertion `%s`", condition);
    checker->stop();
}

// Atomics and fences. Their memory orders are HIP's: an atomic orders nothing without a fence.

#define HIPKILN_CHANGE(bits, name, builtin, before)                                                \
    HIPKILN_HOOK uint##bits##_t __tsan_atomic##bits##_##name(volatile void *at,                    \
                                                             uint##bits##_t value, int order)      \
    {                                                                                              \
        if (checker && order >= __ATOMIC_RELEASE)                                                  \
            checker->fence(true);                                                                  \
        before;                                                                                    \
        HIPKILN_ACCESS(at, bits / 8, ATOMIC_WRITE, true);                                          \
        return builtin((uint##bits##_t *)at, value, __ATOMIC_SEQ_CST);                             \
    }
#define HIPKILN_SWAP(bits, name)                                                                   \
    HIPKILN_HOOK bool __tsan_atomic##bits##_compare_exchange_##name(                               \
        volatile void *at, void *old, uint##bits##_t value, int order, int)                        \
    {                                                                                              \
        if (checker && order >= __ATOMIC_RELEASE)                                                  \
            checker->fence(true);                                                                  \
        if (checker)                                                                               \
            checker->expect_swap();                                                                \
        HIPKILN_ACCESS(at, bits / 8, ATOMIC_WRITE, true);                                          \
        return __atomic_compare_exchange_n((uint##bits##_t *)at, (uint##bits##_t *)old, value,     \
                                           false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);             \
    }
#define HIPKILN_ATOMICS(bits)                                                                      \
    HIPKILN_CHANGE(bits, fetch_add, __atomic_fetch_add, )                                          \
    HIPKILN_CHANGE(bits, fetch_sub, __atomic_fetch_sub, )                                          \
    HIPKILN_CHANGE(bits, fetch_and, __atomic_fetch_and, )                                          \
    HIPKILN_CHANGE(bits, fetch_or, __atomic_fetch_or, )                                            \
    HIPKILN_CHANGE(bits, fetch_xor, __atomic_fetch_xor, )                                          \
    HIPKILN_CHANGE(bits, fetch_nand, __atomic_fetch_nand, )                                        \
    HIPKILN_CHANGE(bits, exchange, __atomic_exchange_n, if (checker) checker->expect_overwrite())  \
    HIPKILN_SWAP(bits, strong)                                                                     \
    HIPKILN_SWAP(bits, weak)                                                                       \
    HIPKILN_HOOK void __tsan_atomic##bits##_store(volatile void *at, uint##bits##_t value, int o)  \
    {                                                                                              \
        __tsan_atomic##bits##_exchange(at, value, o);                                              \
        asm volatile("");                                                                          \
    }                                                                                              \
    HIPKILN_HOOK uint##bits##_t __tsan_atomic##bits##_load(const volatile void *at, int)           \
    {                                                                                              \
        HIPKILN_ACCESS(at, bits / 8, ATOMIC_READ, true);                                           \
        return __atomic_load_n((uint##bits##_t *)at, __ATOMIC_SEQ_CST);                            \
    }
HIPKILN_ATOMICS(8)
HIPKILN_ATOMICS(16)
HIPKILN_ATOMICS(32)
HIPKILN_ATOMICS(64)

HIPKILN_HOOK void __tsan_atomic_thread_fence(int)
{
    if (checker)
        checker->fence(true);
}

HIPKILN_HOOK void __tsan_atomic_signal_fence(int)
{
    if (checker)
        checker->fence(false);
}

// What the undefined behaviour sanitizer finds. These structures are its interface.

namespace hipkiln::check {

struct SourceLocation {
    const char *file;
    uint32_t line, column;
};

struct Type {
    // For an integer, `info` holds whether it is signed, and above that the logarithm of its bits.
    uint16_t kind, info;
    char name[1];
};

struct TypeMismatch {
    SourceLocation location;
    const Type *type;
    unsigned char alignment_log;
};

struct OutOfBounds {
    SourceLocation location;
    const Type *array, *index;
};

} // namespace hipkiln::check

HIPKILN_HOOK void __ubsan_handle_type_mismatch_v1(void *data, void *address)
{
    auto *mismatch = (const hipkiln::check::TypeMismatch *)data;
    HIPKILN_MISTAKE.add(" uses a misaligned %s, whose address must be a multiple of %u",
                        mismatch->type->name, 1u << mismatch->alignment_log);
    checker->locate((const char *)address);
    checker->stop();
}

HIPKILN_HOOK void __ubsan_handle_out_of_bounds(void *data, void *value)
{
    auto *bounds = (const hipkiln::check::OutOfBounds *)data;
    // The value comes widened with zeros.
    unsigned unused = bounds->index->info & 1 ? 64 - min(1 << (bounds->index->info >> 1), 64) : 0;
    long long index = (long long)(uintptr_t(value) << unused) >> unused;
    HIPKILN_MISTAKE.add(" uses index %lld of an array of type %s", index, bounds->array->name);
    checker->stop();
}

HIPKILN_HOOK void __ubsan_handle_divrem_overflow(void *, void *, void *divisor)
{
    HIPKILN_MISTAKE.add(divisor ? " divides the lowest integer by -1" : " divides an integer by zero");
    checker->stop();
}

HIPKILN_HOOK void __ubsan_handle_add_overflow(void *, void *, void *) {}
HIPKILN_HOOK void __ubsan_handle_sub_overflow(void *, void *, void *) {}
HIPKILN_HOOK void __ubsan_handle_mul_overflow(void *, void *, void *) {}
HIPKILN_HOOK void __ubsan_handle_negate_overflow(void *, void *) {}
