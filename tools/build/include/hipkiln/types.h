// dim3 and the vector types, with HIP's names and layouts so that kernels mangle alike.
// The functions are constexpr, which makes them callable from device code too.
#pragma once

template <class T, unsigned N> struct HIP_vector_type;

template <class T> struct alignas(2 * sizeof(T)) HIP_vector_type<T, 2> {
    T x, y;
    HIP_vector_type() = default;
    constexpr explicit HIP_vector_type(T all) : x(all), y(all) {}
    constexpr HIP_vector_type(T x, T y) : x(x), y(y) {}
    template <class F> constexpr HIP_vector_type zip(HIP_vector_type b, F f) const
    {
        return {f(x, b.x), f(y, b.y)};
    }
};

template <class T> struct HIP_vector_type<T, 3> {
    T x, y, z;
    HIP_vector_type() = default;
    constexpr explicit HIP_vector_type(T all) : x(all), y(all), z(all) {}
    constexpr HIP_vector_type(T x, T y, T z) : x(x), y(y), z(z) {}
    template <class F> constexpr HIP_vector_type zip(HIP_vector_type b, F f) const
    {
        return {f(x, b.x), f(y, b.y), f(z, b.z)};
    }
};

template <class T> struct alignas(4 * sizeof(T)) HIP_vector_type<T, 4> {
    T x, y, z, w;
    HIP_vector_type() = default;
    constexpr explicit HIP_vector_type(T all) : x(all), y(all), z(all), w(all) {}
    constexpr HIP_vector_type(T x, T y, T z, T w) : x(x), y(y), z(z), w(w) {}
    template <class F> constexpr HIP_vector_type zip(HIP_vector_type b, F f) const
    {
        return {f(x, b.x), f(y, b.y), f(z, b.z), f(w, b.w)};
    }
};

// Element-wise arithmetic, with another vector or with a number on either side.
#define HIPKILN_OPERATOR(op)                                                                       \
    template <class T, unsigned N, class U, class = decltype(HIP_vector_type<T, N>(U()))>          \
    constexpr HIP_vector_type<T, N> operator op(HIP_vector_type<T, N> a, U b)                      \
    {                                                                                              \
        return a.zip(HIP_vector_type<T, N>(b), [](T a, T b) { return T(a op b); });                \
    }                                                                                              \
    template <class T, unsigned N>                                                                 \
    constexpr HIP_vector_type<T, N> operator op(decltype(T()) a, HIP_vector_type<T, N> b)          \
    {                                                                                              \
        return HIP_vector_type<T, N>(a) op b;                                                      \
    }                                                                                              \
    template <class T, unsigned N, class U>                                                        \
    constexpr HIP_vector_type<T, N> &operator op##=(HIP_vector_type<T, N> &a, U b)                 \
    {                                                                                              \
        return a = a op b;                                                                         \
    }
HIPKILN_OPERATOR(+)
HIPKILN_OPERATOR(-)
HIPKILN_OPERATOR(*)
HIPKILN_OPERATOR(/)
#undef HIPKILN_OPERATOR

#define HIPKILN_VECTORS(name, T)                                                                   \
    using name##2 = HIP_vector_type<T, 2>;                                                         \
    using name##3 = HIP_vector_type<T, 3>;                                                         \
    using name##4 = HIP_vector_type<T, 4>;                                                         \
    constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                                  \
    constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                          \
    constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
HIPKILN_VECTORS(char, char)
HIPKILN_VECTORS(uchar, unsigned char)
HIPKILN_VECTORS(short, short)
HIPKILN_VECTORS(ushort, unsigned short)
HIPKILN_VECTORS(int, int)
HIPKILN_VECTORS(uint, unsigned)
HIPKILN_VECTORS(long, long)
HIPKILN_VECTORS(ulong, unsigned long)
HIPKILN_VECTORS(longlong, long long)
HIPKILN_VECTORS(ulonglong, unsigned long long)
HIPKILN_VECTORS(float, float)
HIPKILN_VECTORS(double, double)
#undef HIPKILN_VECTORS

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
