// Loads and stores with a hint for the caches. They are templates, so that a source's own win.
#pragma once

namespace hipkiln {

// `Streaming` data is used once. `Shared` data passes the caches that other blocks cannot see.
enum class Hint { Cached, Streaming, Shared };

template <class _Tp> struct Just {
    using Type = _Tp;
};

#ifdef HIPKILN_HOST
template <Hint, class _Tp> inline _Tp load(const _Tp *address) { return *address; }
template <Hint, class _Tp> inline void store(_Tp *address, _Tp value) { *address = value; }
#else
// The widest piece in which a type can be moved.
template <unsigned _Align> struct Piece {
    typedef unsigned Type __attribute__((vector_size(_Align < 16 ? _Align : 16), may_alias));
};
template <> struct Piece<1> {
    typedef unsigned char Type;
};
template <> struct Piece<2> {
    typedef unsigned short Type __attribute__((may_alias));
};
template <> struct Piece<4> {
    typedef unsigned Type __attribute__((may_alias));
};

template <Hint _Hint, class _Tp> __device__ inline _Tp load(const _Tp *address)
{
    typedef typename Piece<alignof(_Tp)>::Type _Piece;
    _Piece pieces[sizeof *address / sizeof(_Piece)];
    const _Piece *from = (const _Piece *)address;
    for (_Piece &piece : pieces) {
        if (_Hint == Hint::Shared)
            piece = *(const volatile _Piece *)from++;
        else if (_Hint == Hint::Streaming)
            piece = __builtin_nontemporal_load(from++);
        else
            piece = *from++;
    }
    return __builtin_bit_cast(_Tp, pieces);
}

template <Hint _Hint, class _Tp> __device__ inline void store(_Tp *address, _Tp value)
{
    typedef typename Piece<alignof(_Tp)>::Type _Piece;
    _Piece pieces[sizeof value / sizeof(_Piece)], *to = (_Piece *)address;
    __builtin_memcpy(pieces, &value, sizeof value);
    for (_Piece piece : pieces) {
        if (_Hint == Hint::Shared)
            *(volatile _Piece *)to++ = piece;
        else if (_Hint == Hint::Streaming)
            __builtin_nontemporal_store(piece, to++);
        else
            *to++ = piece;
    }
}
#endif

} // namespace hipkiln

#define HIPKILN_LOAD(name, hint)                                                                   \
    template <class _Tp> __device__ inline _Tp name(const _Tp *address)                            \
    {                                                                                              \
        return hipkiln::load<hipkiln::Hint::hint>(address);                                        \
    }
HIPKILN_LOAD(__ldca, Cached) HIPKILN_LOAD(__ldcs, Streaming) HIPKILN_LOAD(__ldlu, Streaming)
HIPKILN_LOAD(__ldcg, Shared) HIPKILN_LOAD(__ldcv, Shared)
#undef HIPKILN_LOAD

#define HIPKILN_STORE(name, hint)                                                                  \
    template <class _Tp> __device__ inline void name(_Tp *address, typename hipkiln::Just<_Tp>::Type value) \
    {                                                                                              \
        hipkiln::store<hipkiln::Hint::hint>(address, value);                                       \
    }
HIPKILN_STORE(__stwb, Cached) HIPKILN_STORE(__stcs, Streaming)
HIPKILN_STORE(__stcg, Shared) HIPKILN_STORE(__stwt, Shared)
#undef HIPKILN_STORE

#ifndef __AMDGPU__
template <class _Tp> __device__ inline _Tp __ldg(const _Tp *address) { return *address; }
#endif
