// Atomics. They order nothing else, as on a GPU, and return the old value.
#pragma once

namespace hipkiln {

template <class _Tp, class _Fp> HIPKILN_INLINE _Tp update(_Tp *address, _Fp change)
{
    _Tp old, now;
    __atomic_load(address, &old, __ATOMIC_RELAXED);
    do
        now = change(old);
    while (!__atomic_compare_exchange(address, &old, &now, true, __ATOMIC_RELAXED,
                                      __ATOMIC_RELAXED));
    return old;
}

} // namespace hipkiln

#define HIPKILN_FETCH(name, _Tp, builtin)                                                          \
    HIPKILN_INLINE _Tp name(_Tp *address, _Tp value) { return builtin(address, value, __ATOMIC_RELAXED); }
#define HIPKILN_UPDATE(name, _Tp, result)                                                          \
    HIPKILN_INLINE _Tp name(_Tp *address, _Tp value)                                               \
    {                                                                                              \
        return hipkiln::update(address, [value](_Tp old) { return (void)old, result; });           \
    }
// g++ lacks some of clang's built-ins.
#ifdef __clang__
#define HIPKILN_EITHER(name, _Tp, builtin, result) HIPKILN_FETCH(name, _Tp, builtin)
#else
#define HIPKILN_EITHER(name, _Tp, builtin, result) HIPKILN_UPDATE(name, _Tp, result)
#endif

#define HIPKILN_SWAP(_Tp)                                                                          \
    _Tp atomicCAS(_Tp *address, _Tp old, _Tp now)                                                  \
    {                                                                                              \
        __atomic_compare_exchange_n(address, &old, now, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED); \
        return old;                                                                                \
    }
HIPKILN_SPARE HIPKILN_SWAP(unsigned short)

#define HIPKILN_INTEGER_ATOMICS(_Tp)                                                               \
    HIPKILN_FETCH(atomicAdd, _Tp, __atomic_fetch_add)                                              \
    HIPKILN_FETCH(atomicSub, _Tp, __atomic_fetch_sub)                                              \
    HIPKILN_FETCH(atomicAnd, _Tp, __atomic_fetch_and)                                              \
    HIPKILN_FETCH(atomicOr, _Tp, __atomic_fetch_or)                                                \
    HIPKILN_FETCH(atomicXor, _Tp, __atomic_fetch_xor)                                              \
    HIPKILN_FETCH(atomicExch, _Tp, __atomic_exchange_n)                                            \
    HIPKILN_EITHER(atomicMin, _Tp, __atomic_fetch_min, min(old, value))                            \
    HIPKILN_EITHER(atomicMax, _Tp, __atomic_fetch_max, max(old, value))                            \
    HIPKILN_INLINE HIPKILN_SWAP(_Tp)
HIPKILN_INTEGER_ATOMICS(int)
HIPKILN_INTEGER_ATOMICS(unsigned)
HIPKILN_INTEGER_ATOMICS(unsigned long)
HIPKILN_INTEGER_ATOMICS(unsigned long long)
HIPKILN_EITHER(atomicMin, long long, __atomic_fetch_min, min(old, value))
HIPKILN_EITHER(atomicMax, long long, __atomic_fetch_max, max(old, value))

#define HIPKILN_REAL_ATOMICS(_Tp)                                                                  \
    HIPKILN_EITHER(atomicAdd, _Tp, __atomic_fetch_add, old + value)                                \
    HIPKILN_UPDATE(atomicExch, _Tp, value)                                                         \
    HIPKILN_UPDATE(atomicMin, _Tp, min(old, value))                                                \
    HIPKILN_UPDATE(atomicMax, _Tp, max(old, value))
HIPKILN_REAL_ATOMICS(float)
HIPKILN_REAL_ATOMICS(double)

#undef HIPKILN_REAL_ATOMICS
#undef HIPKILN_INTEGER_ATOMICS
#undef HIPKILN_SWAP
#undef HIPKILN_EITHER
#undef HIPKILN_UPDATE
#undef HIPKILN_FETCH

// The counters go round: up from `limit` to 0, or down from 0 to `limit`.
HIPKILN_SPARE unsigned atomicInc(unsigned *address, unsigned limit)
{
    return hipkiln::update(address, [limit](unsigned old) { return old >= limit ? 0 : old + 1; });
}
HIPKILN_SPARE unsigned atomicDec(unsigned *address, unsigned limit)
{
    return hipkiln::update(address, [limit](unsigned old) { return old == 0 || old > limit ? limit : old - 1; });
}

// HIP's two forms differ in the memory that they work on, which here is all alike.
#define HIPKILN_FORMS(_Tp, name)                                                                   \
    HIPKILN_SPARE _Tp safeAtomic##name(_Tp *address, _Tp value) { return atomic##name(address, value); } \
    HIPKILN_SPARE _Tp unsafeAtomic##name(_Tp *address, _Tp value) { return atomic##name(address, value); }
#define HIPKILN_REALS(_Tp, _Bits)                                                                  \
    HIPKILN_FORMS(_Tp, Add) HIPKILN_FORMS(_Tp, Min) HIPKILN_FORMS(_Tp, Max)                        \
    HIPKILN_SPARE _Tp atomicSub(_Tp *address, _Tp value) { return atomicAdd(address, -value); }    \
    HIPKILN_SPARE _Tp atomicCAS(_Tp *address, _Tp old, _Tp now)                                    \
    {                                                                                              \
        return __builtin_bit_cast(_Tp, atomicCAS((_Bits *)address, __builtin_bit_cast(_Bits, old), \
                                                 __builtin_bit_cast(_Bits, now)));                 \
    }
HIPKILN_REALS(float, unsigned) HIPKILN_REALS(double, unsigned long long)
#undef HIPKILN_REALS
#undef HIPKILN_FORMS

HIPKILN_SPARE void atomicAddNoRet(float *address, float value) { atomicAdd(address, value); }

// These are also atomic for the CPU and for other GPUs.
#ifdef __NVPTX__
template <class _Tp> HIPKILN_INLINE _Tp atomicCAS_system(_Tp *address, decltype(_Tp()) old, decltype(_Tp()) now)
{
    if constexpr (sizeof old == 2) {
        asm volatile("atom.sys.cas.b16 %0, [%1], %0, %2;" : "+h"(old) : "l"(address), "h"(now) : "memory");
        return old;
    } else if constexpr (sizeof old == 4)
        return __builtin_bit_cast(_Tp, __nvvm_atom_sys_cas_gen_i((int *)address, __builtin_bit_cast(int, old),
                                                                 __builtin_bit_cast(int, now)));
    else
        return __builtin_bit_cast(_Tp, __nvvm_atom_sys_cas_gen_ll((long long *)address, __builtin_bit_cast(long long, old),
                                                                  __builtin_bit_cast(long long, now)));
}
#define HIPKILN_SYSTEM(name, result)                                                               \
    template <class _Tp> HIPKILN_INLINE _Tp name##_system(_Tp *address, decltype(_Tp()) value)     \
    {                                                                                              \
        for (_Tp old = *(volatile _Tp *)address, found;; old = found) {                            \
            found = atomicCAS_system(address, old, result);                                        \
            if (hipkiln::same_bits(found, old))                                                    \
                return old;                                                                        \
        }                                                                                          \
    }
#else
template <class _Tp> HIPKILN_INLINE _Tp atomicCAS_system(_Tp *address, decltype(_Tp()) old, decltype(_Tp()) now)
{
    return atomicCAS(address, old, now);
}
#define HIPKILN_SYSTEM(name, result)                                                               \
    template <class _Tp> HIPKILN_INLINE _Tp name##_system(_Tp *address, decltype(_Tp()) value)     \
    {                                                                                              \
        return name(address, value);                                                               \
    }
#endif
HIPKILN_SYSTEM(atomicAdd, old + value) HIPKILN_SYSTEM(atomicSub, old - value) HIPKILN_SYSTEM(atomicExch, value)
HIPKILN_SYSTEM(atomicMin, min(old, value)) HIPKILN_SYSTEM(atomicMax, max(old, value))
HIPKILN_SYSTEM(atomicAnd, old & value) HIPKILN_SYSTEM(atomicOr, old | value) HIPKILN_SYSTEM(atomicXor, old ^ value)
#undef HIPKILN_SYSTEM
