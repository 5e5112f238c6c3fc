// dim3 and the vector types, with HIP's names and layouts so that kernels mangle alike.
// The functions are constexpr, which makes them callable from device code too.
#pragma once

template <class _Tp, unsigned _Np> struct HIP_vector_type;

template <class _Tp> struct alignas(2 * sizeof(_Tp)) HIP_vector_type<_Tp, 2> {
    _Tp x, y;
    HIP_vector_type() = default;
    constexpr explicit HIP_vector_type(_Tp all) : x(all), y(all) {}
    constexpr HIP_vector_type(_Tp x, _Tp y) : x(x), y(y) {}
    template <class _Fp> constexpr HIP_vector_type zip(HIP_vector_type b, _Fp f) const
    {
        return {f(x, b.x), f(y, b.y)};
    }
};

template <class _Tp> struct HIP_vector_type<_Tp, 3> {
    _Tp x, y, z;
    HIP_vector_type() = default;
    constexpr explicit HIP_vector_type(_Tp all) : x(all), y(all), z(all) {}
    constexpr HIP_vector_type(_Tp x, _Tp y, _Tp z) : x(x), y(y), z(z) {}
    template <class _Fp> constexpr HIP_vector_type zip(HIP_vector_type b, _Fp f) const
    {
        return {f(x, b.x), f(y, b.y), f(z, b.z)};
    }
};

template <class _Tp> struct alignas(4 * sizeof(_Tp)) HIP_vector_type<_Tp, 4> {
    _Tp x, y, z, w;
    HIP_vector_type() = default;
    constexpr explicit HIP_vector_type(_Tp all) : x(all), y(all), z(all), w(all) {}
    constexpr HIP_vector_type(_Tp x, _Tp y, _Tp z, _Tp w) : x(x), y(y), z(z), w(w) {}
    template <class _Fp> constexpr HIP_vector_type zip(HIP_vector_type b, _Fp f) const
    {
        return {f(x, b.x), f(y, b.y), f(z, b.z), f(w, b.w)};
    }
};

// Element-wise arithmetic, with another vector or with a number on either side.
#define HIPKILN_OPERATOR(op)                                                                       \
    template <class _Tp, unsigned _Np, class _Up, class = decltype(HIP_vector_type<_Tp, _Np>(_Up()))> \
    constexpr HIP_vector_type<_Tp, _Np> operator op(HIP_vector_type<_Tp, _Np> a, _Up b)            \
    {                                                                                              \
        return a.zip(HIP_vector_type<_Tp, _Np>(b), [](_Tp a, _Tp b) { return _Tp(a op b); });      \
    }                                                                                              \
    template <class _Tp, unsigned _Np>                                                             \
    constexpr HIP_vector_type<_Tp, _Np> operator op(decltype(_Tp()) a, HIP_vector_type<_Tp, _Np> b) \
    {                                                                                              \
        return HIP_vector_type<_Tp, _Np>(a) op b;                                                  \
    }                                                                                              \
    template <class _Tp, unsigned _Np, class _Up>                                                  \
    constexpr HIP_vector_type<_Tp, _Np> &operator op##=(HIP_vector_type<_Tp, _Np> &a, _Up b)       \
    {                                                                                              \
        return a = a op b;                                                                         \
    }
HIPKILN_OPERATOR(+)
HIPKILN_OPERATOR(-)
HIPKILN_OPERATOR(*)
HIPKILN_OPERATOR(/)
#undef HIPKILN_OPERATOR

#define HIPKILN_VECTORS(name, _Tp)                                                                 \
    using name##2 = HIP_vector_type<_Tp, 2>;                                                       \
    using name##3 = HIP_vector_type<_Tp, 3>;                                                       \
    using name##4 = HIP_vector_type<_Tp, 4>;                                                       \
    constexpr name##2 make_##name##2(_Tp x, _Tp y) { return {x, y}; }                              \
    constexpr name##3 make_##name##3(_Tp x, _Tp y, _Tp z) { return {x, y, z}; }                    \
    constexpr name##4 make_##name##4(_Tp x, _Tp y, _Tp z, _Tp w) { return {x, y, z, w}; }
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
