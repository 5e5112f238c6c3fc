// Names and types that are legal in C++, and that a generator of Rust could stumble over.
#include "shared.h"

#include <type_traits>

namespace lib {

struct Twice {
    static const int UNUSED = 1;
    template <class T> __device__ T operator()(T x) const { return x + x; }
};

template <class T> struct Wider { using type = double; };
template <> struct Wider<short> { using type = int; };

template <class T, class F>
__global__ void apply(const T* x, typename Wider<T>::type* total, F function)
{
    *total = function(*x);
}

} // namespace lib

// Rust has one type for these two instances.
template <class T> __global__ void wide(T* out) { *out = std::is_same<T, long>::value ? 1 : 2; }

template <class... A> __global__ void sum(float* out, A... terms) { *out = (terms + ...); }

template <bool ON, int N> __global__ void flag(int* out) { *out = ON ? N : -10 * N; }

// g++ and clang mangle this differently.
template <class T, std::enable_if_t<std::is_floating_point<T>::value, int> = 0>
__global__ void only(T* out)
{
    *out = 9;
}

typedef enum { None, Some = 200, match } Option;

typedef struct {
    struct {
        bool fn[2];
    } self;
    struct {
        Option Self;
    };
    char _pad0;
} Kernels;

extern "C" __global__ void loop(int* stream, Kernels grid, Option Option, const void* Ok,
                                const float (*rows)[2], bool* crate, Shared)
{
    *stream = grid.self.fn[1] + grid.Self + Option + *(const char*)Ok + rows[1][0];
    *crate = true;
}

extern "C" __global__ void f() {}

#define TEN(p) int p##0, int p##1, int p##2, int p##3, int p##4, int p##5, int p##6, int p##7, int p##8, int p##9
__global__ void many(int* out, TEN(a), TEN(b), TEN(c)) { *out = a0 + c9; }
