// Decides whether an earlier access must have happened before what a thread does now.
//
// The blocks of a launch run one after another, and the threads of a block take turns, so a clock
// that ticks at every barrier, wave operation and fence is enough to place each access.
#pragma once

#include <hipkiln/check/list.h>

namespace hipkiln::check {

constexpr unsigned MOST_LANES = 64;
#ifdef HIPKILN_WATCHED
constexpr unsigned MOST_THREADS = MOST_LANES;
#else
constexpr unsigned MOST_THREADS = 1024;
#endif

enum Kind { READ, WRITE, ATOMIC_READ, ATOMIC_WRITE, KINDS };

constexpr bool writes(Kind kind) { return kind == WRITE || kind == ATOMIC_WRITE; }

constexpr bool can_race(Kind a, Kind b)
{
    return (writes(a) || writes(b)) && (a < ATOMIC_READ || b < ATOMIC_READ);
}

// One thread's access. The time is 0 if there has been none.
struct Access {
    uint32_t block, time;
    uint32_t site : 22, thread : 10;
};

// A fence and then an atomic operation hand earlier accesses over to whoever later makes an atomic
// operation on a word that one has changed. Which word it is does not count, so this can miss a
// race but cannot invent one.
struct Release {
    uint32_t block, thread;
    // It covers the accesses of the thread, its wave and its block before these times.
    uint32_t own_time, wave_time, block_time;
    bool reaches_other_blocks;
};

class Order {
  public:
    void begin_block(uint32_t number, unsigned count)
    {
        block = number;
        // Times go on rising from block to block, so what the last one left is simply old.
        barrier_time = tick();
        block_fence = NONE;
        for (unsigned thread = 0; thread < count; thread++)
            threads[thread].acquired = 0, threads[thread].fence = NONE;
    }

    // Begins anew, when no earlier access matters any more.
    void forget(unsigned count)
    {
        begin_block(0, count);
        releases.clear();
    }

    Access now(unsigned thread, uint32_t site) const { return {block, time, site, thread}; }

    void barrier(unsigned count)
    {
        barrier_time = tick();
        uint32_t acquired = 0;
        for (unsigned thread = 0; thread < count; thread++) {
            acquired = max(acquired, threads[thread].acquired);
            block_fence = Fence(max(int(block_fence), int(threads[thread].fence)));
        }
        for (unsigned thread = 0; thread < count; thread++)
            threads[thread].acquired = acquired;
    }

    // These lanes of the wave that starts at thread `first` have met. Each now follows the others,
    // and all that they follow.
    void wave_operation(unsigned first, uint64_t lanes)
    {
        uint32_t seen[MOST_LANES] = {}, merged = 0;
        tick();
        for (uint64_t rest = lanes; rest; rest &= rest - 1)
            seen[__builtin_ctzll(rest)] = time;
        bool is_whole = __builtin_popcountll(lanes) == warpSize;
        for (uint64_t rest = lanes; rest; rest &= rest - 1) {
            const State &state = threads[first + __builtin_ctzll(rest)];
            // Lanes that last met each other have seen the same.
            if (is_whole || state.wave_time == merged)
                continue;
            merged = state.wave_time;
            for (unsigned lane = 0; lane < MOST_LANES; lane++)
                seen[lane] = max(seen[lane], state.seen[lane]);
        }
        for (uint64_t rest = lanes; rest; rest &= rest - 1) {
            State &state = threads[first + __builtin_ctzll(rest)];
            memcpy(state.seen, seen, sizeof seen);
            state.wave_time = time;
        }
        exchange(first, lanes);
    }

    // These lanes have exchanged values. That does not order their own accesses, but one may have
    // told the others what it has acquired.
    void exchange(unsigned first, uint64_t lanes)
    {
        uint32_t acquired = 0;
        for (uint64_t rest = lanes; rest; rest &= rest - 1)
            acquired = max(acquired, threads[first + __builtin_ctzll(rest)].acquired);
        for (uint64_t rest = lanes; rest; rest &= rest - 1)
            threads[first + __builtin_ctzll(rest)].acquired = acquired;
    }

    void fence(unsigned thread, bool reaches_other_blocks)
    {
        State &state = threads[thread];
        state.fence = reaches_other_blocks || state.fence == DEVICE ? DEVICE : BLOCK;
        state.fence_time = tick();
    }

    // The thread changes a word atomically.
    void release(unsigned thread)
    {
        State &state = threads[thread];
        Fence fence = Fence(max(int(block_fence), int(state.fence)));
        uint32_t own_time = state.fence == NONE ? 0 : state.fence_time;
        if (fence == NONE || state.released_at == max(own_time, barrier_time))
            return;
        state.released_at = max(own_time, barrier_time);
        uint32_t wave_time = own_time ? state.wave_time : 0;
        releases.add({block, thread, own_time, wave_time, barrier_time, fence == DEVICE});
    }

    // The thread atomically reads a word that another has changed atomically.
    void acquire(unsigned thread) { threads[thread].acquired = releases.size(); }

    // Whether `earlier` is an access that may overlap what `thread` does now.
    bool is_concurrent(Access earlier, unsigned thread, bool is_atomic = false) const
    {
        if (!earlier.time)
            return false;
        const State &state = threads[thread];
        if (earlier.block == block) {
            if (earlier.thread == thread || earlier.time < barrier_time)
                return false;
            if (is_same_wave(earlier.thread, thread) &&
                earlier.time < state.seen[earlier.thread & (warpSize - 1)])
                return false;
        }
        return !state.acquired || !is_released(earlier, is_atomic, state.acquired);
    }

    static bool is_same_wave(unsigned a, unsigned b) { return (a ^ b) < unsigned(warpSize); }

  private:
    uint32_t tick()
    {
        if (time == UINT32_MAX - 1)
            give_up("the launch has too many barriers and wave operations to check: make it smaller");
        return ++time;
    }

    bool is_released(Access access, bool is_atomic, uint32_t count) const
    {
        // The releases are in order of block.
        uint32_t low = 0;
        for (uint32_t high = count; low < high;) {
            uint32_t middle = low + (high - low) / 2;
            if (releases[middle].block <= access.block)
                low = middle + 1;
            else
                high = middle;
        }
        for (; low > 0 && releases[low - 1].block == access.block; low--) {
            const Release &release = releases[low - 1];
            uint32_t until = release.block_time;
            if (is_same_wave(release.thread, access.thread))
                until = max(until, release.wave_time);
            // A release also covers the atomic operation that makes it.
            if (release.thread == access.thread)
                until = is_atomic ? UINT32_MAX : max(until, release.own_time);
            if (access.time < until && (release.reaches_other_blocks || access.block == block))
                return true;
        }
        return false;
    }

    enum Fence { NONE, BLOCK, DEVICE };

    struct State {
        // For each lane of its wave, the time before which that lane's accesses come first.
        uint32_t seen[MOST_LANES];
        uint32_t wave_time, fence_time, released_at;
        // How many of the releases come before it.
        uint32_t acquired;
        Fence fence;
    };

    uint32_t block, time, barrier_time;
    // The widest fence that any thread of the block made before the last barrier.
    Fence block_fence;
    State threads[MOST_THREADS];
    List<Release> releases;
};

} // namespace hipkiln::check
