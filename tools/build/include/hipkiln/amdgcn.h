// The common built-ins of clang for AMD GPUs, on the CPU. matrix_cores.h has the others.
#pragma once

namespace hipkiln {

// The mask of an instruction that works on whichever lanes are active.
constexpr uint64_t _ActiveLanes = 0;

// Gives the wave a word, and with it a mark of presence and up to 31 further bits.
inline const Meeting &offer(int word, int site, unsigned more = 0)
{
    return hipkiln_meet(-site, uint64_t(2 * more + 1) << 32 | unsigned(word), _ActiveLanes);
}

HIPKILN_SPARE void need_waves_of(int lanes)
{
    if (warpSize != lanes)
        hipkiln_stop(lanes == 64 ? "it uses a built-in for waves of 64 lanes: ask Device::host_with for those"
                                 : "it uses a built-in for waves of 32 lanes: ask Device::host_with for those");
}

// The lane that a DPP control reads from, or -1.
HIPKILN_SPARE int dpp_source(int self, int control)
{
    int row = self & ~15, column = self & 15, n = control & 15;
    if (control < 0x100)
        return (self & ~3) + (control >> 2 * (self & 3) & 3);
    switch (control & ~15) {
    case 0x100: return column + n < 16 ? self + n : -1;
    case 0x110: return column >= n ? self - n : -1;
    case 0x120: return row + ((column - n) & 15);
    case 0x150: return row + n;
    case 0x160: return self ^ n;
    }
    switch (control) {
    case 0x130: return self < 63 ? self + 1 : -1;
    case 0x134: return (self + 1) & 63;
    case 0x138: return self - 1;
    case 0x13c: return (self - 1) & 63;
    case 0x140: return self ^ 15;
    case 0x141: return self ^ 7;
    case 0x142: return row - 1;
    case 0x143: return self >= 32 ? 31 : -1;
    }
    hipkiln_stop("it gives a DPP built-in a control that does not exist");
}

} // namespace hipkiln

// Moves between lanes.

HIPKILN_SPARE int __builtin_amdgcn_readfirstlane(int word, HIPKILN_SITE)
{
    const hipkiln::Meeting &wave = hipkiln::offer(word, site);
    return wave.lanes[__builtin_ctzll(wave.ballot)];
}

HIPKILN_SPARE int __builtin_amdgcn_readlane(int word, int lane, HIPKILN_SITE)
{
    uint64_t found = hipkiln::offer(word, site).lanes[lane & (warpSize - 1)];
    if (!found)
        hipkiln_stop("it reads a lane that is not active");
    return found;
}

HIPKILN_SPARE int __builtin_amdgcn_ds_bpermute(int byte, int word, HIPKILN_SITE)
{
    return hipkiln::offer(word, site).lanes[byte >> 2 & (warpSize - 1)];
}

// Of several lanes that send to one, the highest wins.
HIPKILN_SPARE int __builtin_amdgcn_ds_permute(int byte, int word, HIPKILN_SITE)
{
    const hipkiln::Meeting &wave = hipkiln::offer(word, site, byte >> 2 & (warpSize - 1));
    for (int lane = warpSize - 1; lane >= 0; lane--)
        if (wave.lanes[lane] >> 32 == 2 * __lane_id() + 1)
            return wave.lanes[lane];
    return 0;
}

HIPKILN_SPARE int __builtin_amdgcn_ds_swizzle(int word, int pattern, HIPKILN_SITE)
{
    if (pattern >= 0xc000)
        hipkiln_stop("it uses ds_swizzle to rotate or for an FFT, which only a GPU can");
    int self = hipkiln::lane(), masked = ((self & pattern) | pattern >> 5) ^ pattern >> 10;
    int source = pattern & 0x8000 ? hipkiln::dpp_source(self, pattern & 255) : (self & 32) | (masked & 31);
    return hipkiln::offer(word, site).lanes[source];
}

template <class _Tp>
inline _Tp __builtin_amdgcn_update_dpp(typename hipkiln::Just<_Tp>::Type old, _Tp value, int control, int rows,
                                       int banks, bool gives_zero, HIPKILN_SITE)
{
    static_assert(sizeof value == 4, "on `host`, DPP moves 32 bits");
    // Only GPUs with waves of 64 can shift a whole wave, or broadcast between rows.
    if (control >> 4 == 0x13 || control == 0x142 || control == 0x143)
        hipkiln::need_waves_of(64);
    int self = hipkiln::lane(), source = hipkiln::dpp_source(self, control);
    const hipkiln::Meeting &wave = hipkiln::offer(__builtin_bit_cast(int, value), site);
    uint64_t found = source < 0 ? 0 : wave.lanes[source];
    bool is_written = rows >> self / 16 & banks >> self / 4 % 4 & 1;
    return is_written && (found || gives_zero) ? __builtin_bit_cast(_Tp, int(found)) : old;
}

template <class _Tp>
inline _Tp __builtin_amdgcn_mov_dpp(_Tp value, int control, int rows, int banks, bool gives_zero, HIPKILN_SITE)
{
    return __builtin_amdgcn_update_dpp(_Tp(), value, control, rows, banks, gives_zero, site);
}

HIPKILN_SPARE uint64_t __builtin_amdgcn_ballot_w64(bool vote, HIPKILN_SITE)
{
    return hipkiln_meet(-site, vote, hipkiln::_ActiveLanes).ballot;
}

HIPKILN_SPARE unsigned __builtin_amdgcn_ballot_w32(bool vote, HIPKILN_SITE)
{
    hipkiln::need_waves_of(32);
    return __builtin_amdgcn_ballot_w64(vote, site);
}

// HIP's names for some of them.
#define __hip_ds_bpermute(byte, word) unsigned(__builtin_amdgcn_ds_bpermute(byte, word))
#define __hip_ds_permute(byte, word) unsigned(__builtin_amdgcn_ds_permute(byte, word))
#define __hip_ds_swizzle(word, pattern) unsigned(__builtin_amdgcn_ds_swizzle(word, pattern))
#define __hip_ds_bpermutef(byte, x) __uint_as_float(__hip_ds_bpermute(byte, __float_as_uint(x)))
#define __hip_ds_permutef(byte, x) __uint_as_float(__hip_ds_permute(byte, __float_as_uint(x)))
#define __hip_ds_swizzlef(x, pattern) __uint_as_float(__hip_ds_swizzle(__float_as_uint(x), pattern))
#define __hip_move_dpp(word, ...) __builtin_amdgcn_mov_dpp(int(word), __VA_ARGS__)

// Places.

#define HIPKILN_AXIS(axis)                                                                         \
    HIPKILN_SPARE unsigned __builtin_amdgcn_workitem_id_##axis() { return threadIdx.axis; }        \
    HIPKILN_SPARE unsigned __builtin_amdgcn_workgroup_id_##axis() { return blockIdx.axis; }
HIPKILN_AXIS(x) HIPKILN_AXIS(y) HIPKILN_AXIS(z)
#undef HIPKILN_AXIS
HIPKILN_SPARE unsigned __builtin_amdgcn_wavefrontsize() { return warpSize; }
#define __builtin_amdgcn_mbcnt_lo __mbcnt_lo
#define __builtin_amdgcn_mbcnt_hi __mbcnt_hi

// Order. The hints to the scheduler mean nothing here.

HIPKILN_SPARE void __builtin_amdgcn_s_barrier() { __syncthreads(); }
HIPKILN_SPARE void __builtin_amdgcn_wave_barrier(HIPKILN_SITE) { hipkiln_meet(-site, 0, ~0ull, true); }

// The scopes "agent" and "" reach beyond the block.
HIPKILN_SPARE void __builtin_amdgcn_fence(int, const char *scope, ...)
{
    if (*scope == 'a' || *scope == 'o' || !*scope)
        __threadfence();
    else if (*scope == 'w' && scope[1] == 'o')
        __threadfence_block();
}

#define HIPKILN_HINT(name) HIPKILN_SPARE void __builtin_amdgcn_##name(int, int = 0, int = 0) {}
HIPKILN_HINT(s_waitcnt) HIPKILN_HINT(s_setprio) HIPKILN_HINT(s_sleep) HIPKILN_HINT(iglp_opt)
HIPKILN_HINT(sched_barrier) HIPKILN_HINT(sched_group_barrier)
#undef HIPKILN_HINT

// Arithmetic.

HIPKILN_SPARE float __builtin_amdgcn_rcpf(float x) { return 1 / x; }
HIPKILN_SPARE float __builtin_amdgcn_rsqf(float x) { return rsqrtf(x); }
HIPKILN_SPARE float __builtin_amdgcn_sqrtf(float x) { return sqrtf(x); }
HIPKILN_SPARE float __builtin_amdgcn_exp2f(float x) { return exp2f(x); }
HIPKILN_SPARE float __builtin_amdgcn_logf(float x) { return log2f(x); }
#define __builtin_amdgcn_alignbit(high, low, by) __funnelshift_r(low, high, by)
#define __builtin_amdgcn_sdot4 ::hipkiln::dot<8, int>
#define __builtin_amdgcn_udot4 ::hipkiln::dot<8, unsigned>
