// dim3 and the vector types, with HIP's names and layouts so that kernels mangle alike.
// The functions are constexpr, which makes them callable from device code too.
#pragma once

template <class _Tp, unsigned _Np> struct HIP_vector_type;

namespace hipkiln {
template <class _Tp, class... _Up> using IfNumbers = decltype((static_cast<_Tp>(*(_Up *)nullptr), ...));
}

// Each element's type is its own parameter, so that braces may narrow, as they may in HIP.
#define HIPKILN_VECTOR(pick, ...)                                                                  \
    using value_type = _Tp;                                                                        \
    HIP_vector_type() = default;                                                                   \
    constexpr explicit HIP_vector_type(_Tp all) : __VA_ARGS__ {}                                   \
    constexpr _Tp &operator[]([[maybe_unused]] size_t i) { return pick; }                          \
    constexpr const _Tp &operator[]([[maybe_unused]] size_t i) const { return pick; }

template <class _Tp> struct HIP_vector_type<_Tp, 1> {
    _Tp x;
    HIPKILN_VECTOR(x, x(all))
};

template <class _Tp> struct alignas(2 * sizeof(_Tp)) HIP_vector_type<_Tp, 2> {
    _Tp x, y;
    HIPKILN_VECTOR(i == 0 ? x : y, x(all), y(all))
    template <class _Xp = _Tp, class _Yp = _Tp, class = hipkiln::IfNumbers<_Tp, _Xp, _Yp>>
    constexpr HIP_vector_type(_Xp x, _Yp y) : x(x), y(y) {}
};

template <class _Tp> struct HIP_vector_type<_Tp, 3> {
    _Tp x, y, z;
    HIPKILN_VECTOR(i == 0 ? x : i == 1 ? y : z, x(all), y(all), z(all))
    template <class _Xp = _Tp, class _Yp = _Tp, class _Zp = _Tp, class = hipkiln::IfNumbers<_Tp, _Xp, _Yp, _Zp>>
    constexpr HIP_vector_type(_Xp x, _Yp y, _Zp z) : x(x), y(y), z(z) {}
};

template <class _Tp> struct alignas(4 * sizeof(_Tp)) HIP_vector_type<_Tp, 4> {
    _Tp x, y, z, w;
    HIPKILN_VECTOR(i == 0 ? x : i == 1 ? y : i == 2 ? z : w, x(all), y(all), z(all), w(all))
    template <class _Xp = _Tp, class _Yp = _Tp, class _Zp = _Tp, class _Wp = _Tp,
              class = hipkiln::IfNumbers<_Tp, _Xp, _Yp, _Zp, _Wp>>
    constexpr HIP_vector_type(_Xp x, _Yp y, _Zp z, _Wp w) : x(x), y(y), z(z), w(w) {}
};
#undef HIPKILN_VECTOR

namespace hipkiln {

// Combines two vectors element by element. It has no loop, so that it costs none unoptimised.
template <class _Tp, unsigned _Np, class _Fp>
constexpr HIP_vector_type<_Tp, _Np> zip(HIP_vector_type<_Tp, _Np> a, HIP_vector_type<_Tp, _Np> b, _Fp f)
{
    a.x = f(a.x, b.x);
    if constexpr (_Np > 1)
        a.y = f(a.y, b.y);
    if constexpr (_Np > 2)
        a.z = f(a.z, b.z);
    if constexpr (_Np > 3)
        a.w = f(a.w, b.w);
    return a;
}

} // namespace hipkiln

// Element-wise arithmetic, with another vector or with a number on either side.
#define HIPKILN_OPERATOR(op)                                                                       \
    template <class _Tp, unsigned _Np, class _Up, class = decltype(HIP_vector_type<_Tp, _Np>(_Up()))> \
    constexpr HIP_vector_type<_Tp, _Np> operator op(HIP_vector_type<_Tp, _Np> a, _Up b)            \
    {                                                                                              \
        return hipkiln::zip(a, HIP_vector_type<_Tp, _Np>(b), [](_Tp a, _Tp b) { return _Tp(a op b); }); \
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
HIPKILN_OPERATOR(+) HIPKILN_OPERATOR(-) HIPKILN_OPERATOR(*) HIPKILN_OPERATOR(/) HIPKILN_OPERATOR(%)
HIPKILN_OPERATOR(&) HIPKILN_OPERATOR(|) HIPKILN_OPERATOR(^) HIPKILN_OPERATOR(<<) HIPKILN_OPERATOR(>>)
#undef HIPKILN_OPERATOR

#define HIPKILN_OPERATOR(op)                                                                       \
    template <class _Tp, unsigned _Np> constexpr HIP_vector_type<_Tp, _Np> operator op(HIP_vector_type<_Tp, _Np> a) \
    {                                                                                              \
        return hipkiln::zip(a, a, [](_Tp a, _Tp) { return _Tp(op a); });                           \
    }
HIPKILN_OPERATOR(-) HIPKILN_OPERATOR(~)
#undef HIPKILN_OPERATOR

template <class _Tp, unsigned _Np> constexpr bool operator==(HIP_vector_type<_Tp, _Np> a, HIP_vector_type<_Tp, _Np> b)
{
    for (unsigned i = 0; i < _Np; i++)
        if (a[i] != b[i])
            return false;
    return true;
}

template <class _Tp, unsigned _Np> constexpr bool operator!=(HIP_vector_type<_Tp, _Np> a, HIP_vector_type<_Tp, _Np> b)
{
    return !(a == b);
}

#define HIPKILN_VECTORS(name, _Tp)                                                                 \
    using name##1 = HIP_vector_type<_Tp, 1>;                                                       \
    using name##2 = HIP_vector_type<_Tp, 2>;                                                       \
    using name##3 = HIP_vector_type<_Tp, 3>;                                                       \
    using name##4 = HIP_vector_type<_Tp, 4>;                                                       \
    template <class = void> constexpr name##1 make_##name##1(_Tp x) { return name##1(x); }         \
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

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;
typedef unsigned long long ullong;

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
