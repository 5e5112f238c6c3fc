// What clang gives a HIP source and a C++ compiler for the CPU does not.
#pragma once

// The atomics with a scope. Every scope is the whole machine here.
#ifndef __HIP_MEMORY_SCOPE_SINGLETHREAD
#define __HIP_MEMORY_SCOPE_SINGLETHREAD 1
#define __HIP_MEMORY_SCOPE_WAVEFRONT 2
#define __HIP_MEMORY_SCOPE_WORKGROUP 3
#define __HIP_MEMORY_SCOPE_AGENT 4
#define __HIP_MEMORY_SCOPE_SYSTEM 5
#endif

#ifndef __clang__

#define HIPKILN_VALUE typename hipkiln::Just<_Tp>::Type

template <class _Tp> inline _Tp __hip_atomic_load(const _Tp *address, int order, int)
{
    _Tp value;
    __atomic_load(address, &value, order);
    return value;
}

template <class _Tp> inline void __hip_atomic_store(_Tp *address, HIPKILN_VALUE value, int order, int)
{
    __atomic_store(address, &value, order);
}

template <class _Tp>
inline bool __hip_atomic_compare_exchange_strong(_Tp *address, _Tp *old, HIPKILN_VALUE now, int order, int otherwise, int)
{
    return __atomic_compare_exchange(address, old, &now, false, order, otherwise);
}
#define __hip_atomic_compare_exchange_weak __hip_atomic_compare_exchange_strong

#define HIPKILN_CHANGE(name, result)                                                               \
    template <class _Tp> inline _Tp __hip_atomic_##name(_Tp *address, HIPKILN_VALUE value, int order, int) \
    {                                                                                              \
        _Tp old = __hip_atomic_load(address, __ATOMIC_RELAXED, 0);                                 \
        while (!__hip_atomic_compare_exchange_weak(address, &old, result, order, __ATOMIC_RELAXED, 0)) { \
        }                                                                                          \
        return old;                                                                                \
    }
HIPKILN_CHANGE(exchange, value) HIPKILN_CHANGE(fetch_add, old + value) HIPKILN_CHANGE(fetch_sub, old - value)
HIPKILN_CHANGE(fetch_and, old & value) HIPKILN_CHANGE(fetch_or, old | value) HIPKILN_CHANGE(fetch_xor, old ^ value)
HIPKILN_CHANGE(fetch_min, min(old, value)) HIPKILN_CHANGE(fetch_max, max(old, value))
#undef HIPKILN_CHANGE

template <class _Tp> inline _Tp __builtin_nontemporal_load(const _Tp *address) { return *address; }
template <class _Tp> inline void __builtin_nontemporal_store(HIPKILN_VALUE value, _Tp *address) { *address = value; }
#undef HIPKILN_VALUE

#define __builtin_assume(condition) ((void)0)

// g++ would ignore this attribute. Now it is an error, unless translate.rs finds the typedef that
// it stands in and makes that an ExtVector.
#define ext_vector_type(count) vector_size(ext_vector_type_needs_a_plain_typedef(count))
#define __ext_vector_type__ ext_vector_type

namespace hipkiln {

template <class _Tp, unsigned _Np, bool = (sizeof(_Tp) * _Np > 8)> struct ExtVectorOf {
    typedef _Tp Type __attribute__((vector_size(sizeof(_Tp) * _Np)));
};

// A cast of an integer to a small vector would take its bits, where clang fills the vector with it.
template <class _Tp, unsigned _Np> struct ExtVectorOf<_Tp, _Np, false> {
    struct alignas(sizeof(_Tp) * _Np) Type {
        _Tp elements[_Np];
        constexpr _Tp &operator[](size_t i) { return elements[i]; }
        constexpr const _Tp &operator[](size_t i) const { return elements[i]; }
    };
};

template <class _Tp, unsigned _Np> using ExtVector = typename ExtVectorOf<_Tp, _Np>::Type;

} // namespace hipkiln

#endif

// A kernel's copy for AVX2 would pass a wide vector in a register, to a function that looks for it
// on the stack. So a source that declares a vector type defines this, and gets no such copy.
#define HIPKILN_HAS_VECTORS 1
#pragma push_macro("HIPKILN_HAS_VECTORS")
#undef HIPKILN_HAS_VECTORS
#define HIPKILN_NOTE_VECTORS _Pragma("pop_macro(\"HIPKILN_HAS_VECTORS\")") _Pragma("push_macro(\"HIPKILN_HAS_VECTORS\")")
#define vector_size(...) HIPKILN_NOTE_VECTORS vector_size(__VA_ARGS__)
#define __vector_size__(...) HIPKILN_NOTE_VECTORS __vector_size__(__VA_ARGS__)
#ifdef __clang__
#define ext_vector_type(...) HIPKILN_NOTE_VECTORS ext_vector_type(__VA_ARGS__)
#define __ext_vector_type__ ext_vector_type
#endif

#ifdef HIPKILN_TRANSLATED
// HIP's own header brings these, and sources count on it. A small kernel should not pay for them.
#include <algorithm>
#include <array>
#include <chrono>
#include <complex>
#include <cstring>
#include <functional>
#include <limits>
#include <string>
#include <thread>
#include <tuple>

// g++ rejects `inline __forceinline__`. Every kernel's calls are inlined anyway.
#undef __forceinline__
#define __forceinline__
#endif
