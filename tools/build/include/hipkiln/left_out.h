// The device functions of HIP that a target lacks. A call of one is an error that says why.
#pragma once

namespace hipkiln {

template <class> constexpr bool never = false;

struct Anything {
    template <class _Tp> constexpr Anything(const _Tp &) {}
};

} // namespace hipkiln

// A source's own function of such a name matches its first argument better.
#define HIPKILN_LEFT_OUT(name, why)                                                                \
    template <class _Tp = float, class... _Ap> HIPKILN_INLINE _Tp name(hipkiln::Anything, _Ap...)  \
    {                                                                                              \
        static_assert(hipkiln::never<_Tp>, "hipkiln leaves out " #name " for this target: " why);  \
        return _Tp();                                                                              \
    }

#define HIPKILN_IMAGE(name)                                                                        \
    HIPKILN_LEFT_OUT(name, "it cannot make textures or surfaces. Read a buffer, or build for gfx* only")
#define HIPKILN_TEXTURE(name) HIPKILN_IMAGE(name) HIPKILN_IMAGE(name##Lod) HIPKILN_IMAGE(name##Grad)
#define HIPKILN_IMAGES(shape)                                                                      \
    HIPKILN_TEXTURE(tex##shape) HIPKILN_IMAGE(surf##shape##read) HIPKILN_IMAGE(surf##shape##write)
HIPKILN_IMAGES(1D) HIPKILN_IMAGES(2D) HIPKILN_IMAGES(3D) HIPKILN_IMAGES(Cubemap)
HIPKILN_IMAGES(1DLayered) HIPKILN_IMAGES(2DLayered) HIPKILN_IMAGES(CubemapLayered)
HIPKILN_IMAGE(tex1Dfetch) HIPKILN_IMAGE(tex2Dgather)
#undef HIPKILN_IMAGES
#undef HIPKILN_TEXTURE
#undef HIPKILN_IMAGE

#ifdef __NVPTX__
#define HIPKILN_BESSEL(name)                                                                       \
    HIPKILN_LEFT_OUT(name, "PTX has no maths library. Build for gfx* or host")                     \
    HIPKILN_LEFT_OUT(name##f, "PTX has no maths library. Build for gfx* or host")
HIPKILN_BESSEL(j0) HIPKILN_BESSEL(j1) HIPKILN_BESSEL(jn) HIPKILN_BESSEL(y0) HIPKILN_BESSEL(y1) HIPKILN_BESSEL(yn)
#undef HIPKILN_BESSEL
#endif

#undef HIPKILN_LEFT_OUT
