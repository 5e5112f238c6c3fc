// The MFMA and WMMA built-ins on the CPU. Each gives D = A * B + C, and each lane of a wave holds
// the elements that it holds on AMD's GPUs. Every matrix here is square or `_Depth` wide.
#pragma once

#include <hipkiln/float_format.h>

namespace hipkiln {

// An element of 16 bits.
template <int _Exponent> struct Short {
    using Of = Format<_Exponent, 15 - _Exponent>;
    unsigned short bits;
    Short() = default;
    Short(float x) : bits(Of::nearest(x)) {}
    operator float() const { return Of::widen(bits); }
};
using Half = Short<5>;
using Brain = Short<8>;

// The elements that one lane holds. Like clang, this takes any vector of the right size, and
// converts a number.
template <class _Tp, int _Count> struct Fragment {
    _Tp at[_Count];
    Fragment() = default;
    template <class _Vp> Fragment(_Vp given) { take(given, 0); }

    template <class _Vp> _Vp as() const { return __builtin_bit_cast(_Vp, at); }

  private:
    template <class _Vp> auto take(_Vp vector, int) -> decltype(void(vector[0]))
    {
        static_assert(sizeof vector == sizeof at, "a matrix built-in is given a vector of the wrong size");
        __builtin_memcpy((void *)at, &vector, sizeof at);
    }

    template <class _Np> void take(_Np number, long)
    {
        if constexpr (_Count == 1) {
            at[0] = number;
        } else {
            static_assert(sizeof(_Tp) == 1 && sizeof at <= 8, "a matrix built-in is given a number for a vector");
            int64_t bytes = number;
            __builtin_memcpy(at, &bytes, sizeof at);
        }
    }
};

// What all lanes hold of A and of B.
template <int _Lanes, class _Fp> struct Operands {
    _Fp a[_Lanes], b[_Lanes];

    Operands(_Fp own_a, _Fp own_b, int site)
    {
        need_waves_of(_Lanes);
        if (ballot(~0ull, true, site) != ~0ull >> (64 - _Lanes))
            hipkiln_stop("a matrix built-in needs all lanes of its wave");
        gather(a, own_a, site);
        gather(b, own_b, site);
    }

    static void gather(_Fp *all, _Fp own, int site)
    {
        constexpr size_t step = sizeof own < 8 ? sizeof own : 8;
        for (size_t at = 0; at < sizeof own; at += step) {
            uint64_t piece = 0;
            __builtin_memcpy(&piece, (char *)&own + at, step);
            const Meeting &wave = hipkiln_meet(site, piece);
            for (int lane = 0; lane < _Lanes; lane++)
                __builtin_memcpy((char *)(all + lane) + at, wave.lanes + lane, step);
        }
    }
};

template <class _Tp> inline _Tp multiply_add(_Tp a, _Tp b, _Tp sum)
{
    if constexpr (_Tp(0.5) == 0)
        return unsigned(a * b) + sum;
    else
        return fma(a, b, sum);
}

// CDNA multiplies `_Blocks` pairs of matrices at once. `cbsz` and `abid` give one block of A to a
// group of blocks, and `blgp` moves B between lanes.
template <int _Size, int _Depth, int _Blocks, class _In, class _Out> struct Mfma {
    static constexpr int _Held = _Size * _Depth * _Blocks / 64, _Results = _Size * _Size * _Blocks / 64;
    using Input = Fragment<_In, _Held>;

    static int lane_of_b(int lane, int blgp)
    {
        int quarter = lane % 16, half = lane % 32;
        int lanes[] = {lane, half, half + 32, (lane + 16) % 64, quarter, quarter + 16, quarter + 32, quarter + 48};
        return lanes[blgp];
    }

    template <class _Cp> [[gnu::noinline]] static _Cp run(Input a, Input b, _Cp c, int cbsz, int abid, int blgp, HIPKILN_SITE)
    {
        // Elsewhere the modifiers are ignored or mean something else, and GPUs differ in which.
        bool may_broadcast = sizeof(_Out) == 4 && unsigned(cbsz) < 5 && 1 << cbsz <= _Blocks && unsigned(abid) < 1u << cbsz;
        bool may_move = sizeof(_Out) == 4 && unsigned(blgp) < 8 && (_Blocks > 1 || sizeof(_In) == 4);
        if (((cbsz || abid) && !may_broadcast) || (blgp && !may_move))
            hipkiln_stop("it gives an MFMA built-in a cbsz, abid or blgp that `host` lacks for it");

        Operands<64, Input> all(a, b, site);
        Fragment<_Out, _Results> sums(c);
        // A lane holds one column, in runs of four rows, or of one in double precision.
        constexpr int run = sizeof(_Out) == 4 ? 4 : 1, groups = 64 / _Size;
        int column = lane() % _Size, group = lane() / _Size;
        for (int n = 0; n < _Results; n++) {
            int place = (n / run * groups + group) * run + n % run, block = place / _Size, row = place % _Size;
            if (_Results == 1)
                block = group % _Blocks, row = group / _Blocks;
            int block_of_a = (block >> cbsz << cbsz) + abid;
            for (int k = 0; k < _Depth; k++) {
                int first = k / _Held * _Blocks * _Size;
                _In x = all.a[first + block_of_a * _Size + row].at[k % _Held];
                _In y = all.b[lane_of_b(first + block * _Size + column, blgp)].at[k % _Held];
                sums.at[n] = multiply_add<_Out>(x, y, sums.at[n]);
            }
        }
        return sums.template as<_Cp>();
    }
};

// RDNA multiplies matrices of 16 by 16. On gfx11 each lane holds a whole row of A and column of B,
// and a result of 16 bits takes half of a word. On gfx12 all is packed, and held once.
template <int _Generation, int _Lanes, class _In, class _Out> struct Wmma {
    static constexpr int _Groups = _Lanes / 16, _Results = 16 / _Groups, _Held = _Generation == 11 ? 16 : _Results;
    static constexpr int _Stride = _Generation == 11 ? 4 / sizeof(_Out) : 1;
    using Input = Fragment<_In, _Held>;
    using Sums = Fragment<_Out, _Results * _Stride>;

    // Calls `add` with each sum's place in the lane, and two elements to multiply.
    template <class _Fp> static void for_each_product(Input a, Input b, int site, _Fp add)
    {
        Operands<_Lanes, Input> all(a, b, site);
        int column = lane() % 16, group = lane() / 16;
        if (_Generation == 11 && (memcmp(&a, all.a + column, sizeof a) || memcmp(&b, all.b + column, sizeof b)))
            hipkiln_stop("lanes that are 16 apart must give a WMMA built-in of gfx11 the same A and B");
        for (int n = 0; n < _Results; n++) {
            int row = _Generation == 11 ? n * _Groups + group : group % 2 * 8 + group / 2 * 4 + n;
            // A and B order their depth alike, so the sum does not depend on how.
            for (int k = 0; k < 16; k++)
                add(n, all.a[k / _Held * 16 + row].at[k % _Held], all.b[k / _Held * 16 + column].at[k % _Held]);
        }
    }

    template <class _Cp> [[gnu::noinline]] static _Cp run(Input a, Input b, _Cp c, bool high = false, HIPKILN_SITE)
    {
        Sums sums(c);
        int half = _Stride == 2 && high;
        float wide[_Results];
        for (int n = 0; n < _Results; n++)
            wide[n] = sums.at[n * _Stride + half];
        for_each_product(a, b, site, [&](int n, float x, float y) { wide[n] = fmaf(x, y, wide[n]); });
        for (int n = 0; n < _Results; n++)
            sums.at[n * _Stride + half] = wide[n];
        return sums.template as<_Cp>();
    }

    template <class _Cp>
    [[gnu::noinline]] static _Cp bytes(bool a_is_signed, Input a, bool b_is_signed, Input b, _Cp c, bool clamps, HIPKILN_SITE)
    {
        Sums sums(c);
        int64_t wide[_Results] = {};
        for_each_product(a, b, site, [&](int n, uint8_t x, uint8_t y) {
            wide[n] += (a_is_signed ? int8_t(x) : x) * (b_is_signed ? int8_t(y) : y);
        });
        for (int n = 0; n < _Results; n++) {
            wide[n] += sums.at[n];
            sums.at[n] = clamps ? min(max(wide[n], INT32_MIN), INT32_MAX) : wide[n];
        }
        return sums.template as<_Cp>();
    }
};

} // namespace hipkiln

#define HIPKILN_MFMA(...) ::hipkiln::Mfma<__VA_ARGS__>::run
#define HIPKILN_WMMA(...) ::hipkiln::Wmma<__VA_ARGS__>::run
#define HIPKILN_WMMA_BYTES(...) ::hipkiln::Wmma<__VA_ARGS__, uint8_t, int>::bytes

#define __builtin_amdgcn_mfma_f32_32x32x1f32 HIPKILN_MFMA(32, 1, 2, float, float)
#define __builtin_amdgcn_mfma_f32_16x16x1f32 HIPKILN_MFMA(16, 1, 4, float, float)
#define __builtin_amdgcn_mfma_f32_4x4x1f32 HIPKILN_MFMA(4, 1, 16, float, float)
#define __builtin_amdgcn_mfma_f32_32x32x2f32 HIPKILN_MFMA(32, 2, 1, float, float)
#define __builtin_amdgcn_mfma_f32_16x16x4f32 HIPKILN_MFMA(16, 4, 1, float, float)
#define __builtin_amdgcn_mfma_f64_16x16x4f64 HIPKILN_MFMA(16, 4, 1, double, double)
#define __builtin_amdgcn_mfma_f64_4x4x4f64 HIPKILN_MFMA(4, 4, 4, double, double)
#define __builtin_amdgcn_mfma_f32_32x32x4f16 HIPKILN_MFMA(32, 4, 2, ::hipkiln::Half, float)
#define __builtin_amdgcn_mfma_f32_16x16x4f16 HIPKILN_MFMA(16, 4, 4, ::hipkiln::Half, float)
#define __builtin_amdgcn_mfma_f32_4x4x4f16 HIPKILN_MFMA(4, 4, 16, ::hipkiln::Half, float)
#define __builtin_amdgcn_mfma_f32_32x32x8f16 HIPKILN_MFMA(32, 8, 1, ::hipkiln::Half, float)
#define __builtin_amdgcn_mfma_f32_16x16x16f16 HIPKILN_MFMA(16, 16, 1, ::hipkiln::Half, float)
#define __builtin_amdgcn_mfma_f32_32x32x16_f16 HIPKILN_MFMA(32, 16, 1, ::hipkiln::Half, float)
#define __builtin_amdgcn_mfma_f32_16x16x32_f16 HIPKILN_MFMA(16, 32, 1, ::hipkiln::Half, float)
#define __builtin_amdgcn_mfma_f32_32x32x2bf16 HIPKILN_MFMA(32, 2, 2, ::hipkiln::Brain, float)
#define __builtin_amdgcn_mfma_f32_16x16x2bf16 HIPKILN_MFMA(16, 2, 4, ::hipkiln::Brain, float)
#define __builtin_amdgcn_mfma_f32_4x4x2bf16 HIPKILN_MFMA(4, 2, 16, ::hipkiln::Brain, float)
#define __builtin_amdgcn_mfma_f32_32x32x4bf16 HIPKILN_MFMA(32, 4, 1, ::hipkiln::Brain, float)
#define __builtin_amdgcn_mfma_f32_16x16x8bf16 HIPKILN_MFMA(16, 8, 1, ::hipkiln::Brain, float)
#define __builtin_amdgcn_mfma_f32_32x32x4bf16_1k HIPKILN_MFMA(32, 4, 2, ::hipkiln::Brain, float)
#define __builtin_amdgcn_mfma_f32_16x16x4bf16_1k HIPKILN_MFMA(16, 4, 4, ::hipkiln::Brain, float)
#define __builtin_amdgcn_mfma_f32_4x4x4bf16_1k HIPKILN_MFMA(4, 4, 16, ::hipkiln::Brain, float)
#define __builtin_amdgcn_mfma_f32_32x32x8bf16_1k HIPKILN_MFMA(32, 8, 1, ::hipkiln::Brain, float)
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k HIPKILN_MFMA(16, 16, 1, ::hipkiln::Brain, float)
#define __builtin_amdgcn_mfma_f32_32x32x16_bf16 HIPKILN_MFMA(32, 16, 1, ::hipkiln::Brain, float)
#define __builtin_amdgcn_mfma_f32_16x16x32_bf16 HIPKILN_MFMA(16, 32, 1, ::hipkiln::Brain, float)
#define __builtin_amdgcn_mfma_i32_32x32x4i8 HIPKILN_MFMA(32, 4, 2, int8_t, int)
#define __builtin_amdgcn_mfma_i32_16x16x4i8 HIPKILN_MFMA(16, 4, 4, int8_t, int)
#define __builtin_amdgcn_mfma_i32_4x4x4i8 HIPKILN_MFMA(4, 4, 16, int8_t, int)
#define __builtin_amdgcn_mfma_i32_32x32x8i8 HIPKILN_MFMA(32, 8, 1, int8_t, int)
#define __builtin_amdgcn_mfma_i32_16x16x16i8 HIPKILN_MFMA(16, 16, 1, int8_t, int)
#define __builtin_amdgcn_mfma_i32_32x32x16_i8 HIPKILN_MFMA(32, 16, 1, int8_t, int)
#define __builtin_amdgcn_mfma_i32_16x16x32_i8 HIPKILN_MFMA(16, 32, 1, int8_t, int)
#define __builtin_amdgcn_mfma_i32_32x32x32_i8 HIPKILN_MFMA(32, 32, 1, int8_t, int)
#define __builtin_amdgcn_mfma_i32_16x16x64_i8 HIPKILN_MFMA(16, 64, 1, int8_t, int)

#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32 HIPKILN_WMMA(11, 32, ::hipkiln::Half, float)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32 HIPKILN_WMMA(11, 32, ::hipkiln::Brain, float)
#define __builtin_amdgcn_wmma_f16_16x16x16_f16_w32 HIPKILN_WMMA(11, 32, ::hipkiln::Half, ::hipkiln::Half)
#define __builtin_amdgcn_wmma_bf16_16x16x16_bf16_w32 HIPKILN_WMMA(11, 32, ::hipkiln::Brain, ::hipkiln::Brain)
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32 HIPKILN_WMMA_BYTES(11, 32)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w64 HIPKILN_WMMA(11, 64, ::hipkiln::Half, float)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w64 HIPKILN_WMMA(11, 64, ::hipkiln::Brain, float)
#define __builtin_amdgcn_wmma_f16_16x16x16_f16_w64 HIPKILN_WMMA(11, 64, ::hipkiln::Half, ::hipkiln::Half)
#define __builtin_amdgcn_wmma_bf16_16x16x16_bf16_w64 HIPKILN_WMMA(11, 64, ::hipkiln::Brain, ::hipkiln::Brain)
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w64 HIPKILN_WMMA_BYTES(11, 64)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12 HIPKILN_WMMA(12, 32, ::hipkiln::Half, float)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12 HIPKILN_WMMA(12, 32, ::hipkiln::Brain, float)
#define __builtin_amdgcn_wmma_f16_16x16x16_f16_w32_gfx12 HIPKILN_WMMA(12, 32, ::hipkiln::Half, ::hipkiln::Half)
#define __builtin_amdgcn_wmma_bf16_16x16x16_bf16_w32_gfx12 HIPKILN_WMMA(12, 32, ::hipkiln::Brain, ::hipkiln::Brain)
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12 HIPKILN_WMMA_BYTES(12, 32)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w64_gfx12 HIPKILN_WMMA(12, 64, ::hipkiln::Half, float)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w64_gfx12 HIPKILN_WMMA(12, 64, ::hipkiln::Brain, float)
#define __builtin_amdgcn_wmma_f16_16x16x16_f16_w64_gfx12 HIPKILN_WMMA(12, 64, ::hipkiln::Half, ::hipkiln::Half)
#define __builtin_amdgcn_wmma_bf16_16x16x16_bf16_w64_gfx12 HIPKILN_WMMA(12, 64, ::hipkiln::Brain, ::hipkiln::Brain)
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w64_gfx12 HIPKILN_WMMA_BYTES(12, 64)
