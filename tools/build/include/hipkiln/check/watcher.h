// Fails an ordinary launch whose result may depend on the lanes of a wave running in step.
//
// Here each lane runs alone until it meets others. That gives a GPU's result unless two lanes touch
// one place between two meetings, and one of them writes. A wave runs on to the next barrier before
// another starts, so only the running wave's accesses are kept.
#pragma once

#include <initializer_list>

#include <hipkiln/check/footprint.h>
#include <hipkiln/check/regions.h>
#include <hipkiln/check/spin.h>
#include <hipkiln/check/stores.h>

namespace hipkiln::check {

// The message has to outlive the launch.
static thread_local Text message;

class Watcher {
  public:
    // All other members start as zeros.
    bool start(const Launch &launch)
    {
        shared_bytes = launch.shared_bytes;
        // The runner lies above the stacks of its threads, and holds what they bring to a meeting.
        stack_end = (char *)(running + 1);
        message.length = 0;
        has_waivers = site_table().has_waivers;
        return site_table().numbers;
    }

    void begin_block(uint64_t number) { block = number; }

    void begin_thread()
    {
        if (turn_to_thread() || !running->current)
            forget();
        spin.reset();
    }

    [[gnu::always_inline]] void access(const void *pointer, size_t size, Kind kind, Caller caller, bool = true)
    {
        if (pointer >= __builtin_frame_address(0) && pointer < stack_end)
            return;
        if (kind == READ && size == 4)
            read<4>(uintptr_t(pointer), caller);
        else if (kind == READ && size == 8)
            read<8>(uintptr_t(pointer), caller);
        else
            record(uintptr_t(pointer), size, kind, caller);
    }

    // Memory that is not shared may be changed by another block, or by the program.
    [[gnu::noinline]] void poll(const void *address, size_t size, Caller caller)
    {
        if (spin.poll(address, size, lane) < 1 << 26)
            return;
        spin.reset();
        if (shared_region(address).name && !hipkiln_sites[site_of(caller)].is_waived)
            stop(caller, "%s", SPINS);
    }

    void expect_swap() { is_swapping = true; }
    void expect_overwrite() {}

    [[gnu::noinline]] void fence(bool reaches_other_blocks)
    {
        settle();
        order.fence(lane, reaches_other_blocks);
    }

    // Ends what was left open. This comes before another thread runs or time passes.
    void settle()
    {
        if (early_read.address)
            report(early_read);
        stores.settle([this](const Conflict &store) {
            if (store.lanes)
                report(store);
            // The lane has overwritten its own value, which no other lane's store can now equal.
            Mark &mark = footprint.mark(footprint.chunk(store.address, store.width, READ), READ, store.address);
            note(mark, [&] { return store.other_site; });
            mark.is_write |= mark.site == store.other_site && mark.lanes == uint64_t(1) << lane;
        });
    }

    // Lanes meet at any wave operation, whether or not a GPU's compiler must keep their order there.
    void depart(bool is_barrier, bool)
    {
        bool is_other_wave = turn_to_thread(), is_first = take_news(*running);
        if (is_barrier) {
            spin.reset();
            if (is_other_wave || is_first)
                forget();
        } else if (is_first) {
            if (unsigned(__builtin_popcountll(running->met_lanes)) == end_of_wave(*running) - first)
                forget();
            else
                order.wave_operation(0, running->met_lanes);
        }
    }

    template <class... A> [[noreturn]] void stop(Caller caller, const char *format, A... values)
    {
        message.who(site_of(caller), running->current, block).add(format, values...);
        give_up(message.bytes);
    }

    // Returns whether the launch goes on.
    bool end_block() const { return !running->fault; }

    const char *verdict() const
    {
        if (running->fault && !running->is_hopeless)
            return message.stuck(block).bytes;
        return running->fault;
    }

  private:
    // An access of the running lane, and the earlier one of other `lanes`.
    struct Conflict {
        uintptr_t address;
        size_t width;
        Kind kind, other;
        uint32_t site, other_site;
        uint64_t lanes;
    };

    // Returns whether the thread is of another wave than the last.
    bool turn_to_thread()
    {
        unsigned last = first;
        lane = running->current & (warpSize - 1), first = running->current - lane;
        return first != last;
    }

    void forget()
    {
        footprint.forget();
        order.forget(MOST_LANES);
        start_time = order.now(0, 0).time;
    }

    // Most accesses read a number near which no lane has written.
    template <size_t SIZE> [[gnu::noinline]] void read(uintptr_t address, Caller caller)
    {
        if (address % SIZE || has_waivers)
            return record(address, SIZE, READ, caller);
        const Footprint::Chunk &chunk = footprint.chunk(address, SIZE, READ);
        if (chunk.starts[WRITE] | chunk.starts[ATOMIC_WRITE])
            return record(address, SIZE, READ, caller);
        spin.touch((void *)address);
        for (size_t at = 0; at < SIZE; at += 1 << chunk.width_log)
            note(footprint.mark(chunk, READ, address + at), [&] { return site_of(caller); });
    }

    // Every module compiles this file, so as little as possible is copied into each of the hooks.
    [[gnu::noinline]] void record(uintptr_t address, size_t size, Kind kind, Caller caller)
    {
        uint32_t site = site_of(caller);
        spin.touch((void *)address);
        // A loop around atomicCAS starts with a plain read, whose value the swap then checks.
        bool is_swap = kind == ATOMIC_WRITE && is_swapping;
        is_swapping = false;
        if (is_swap && early_read.address == address)
            early_read.address = 0;
        if (writes(kind))
            settle();
        for (uintptr_t end = address + size; address < end;) {
            uintptr_t stop = min(end, (address | (Footprint::CHUNK - 1)) + 1);
            const Footprint::Chunk &chunk = footprint.chunk(address, stop - address, kind);
            if (kind >= ATOMIC_READ && chunk.starts[ATOMIC_WRITE])
                order.acquire(lane);
            for (; address < stop; address += 1 << chunk.width_log) {
                if (is_swap && chunk.starts[READ])
                    footprint.mark(chunk, READ, address).lanes &= ~(uint64_t(1) << lane);
                if (!hipkiln_sites[site].is_waived)
                    visit(chunk, address, kind, site);
            }
        }
        if (kind == ATOMIC_WRITE)
            order.release(lane);
    }

    void visit(const Footprint::Chunk &chunk, uintptr_t address, Kind kind, uint32_t site)
    {
        bool is_recorded = true;
        for (Kind other : {WRITE, READ, ATOMIC_READ, ATOMIC_WRITE}) {
            if (!chunk.starts[other] || !can_race(kind, other))
                continue;
            const Mark &mark = footprint.mark(chunk, other, address);
            if (mark.time < start_time)
                continue;
            bool is_own = mark.lanes >> lane & 1, is_fresh = mark.time == order.now(0, 0).time;
            // All of a mark's lanes have stored one value, so the lane reads what it has stored itself.
            if (kind == READ && other == WRITE && is_own) {
                is_recorded = !is_fresh;
                continue;
            }
            Conflict conflict{address, size_t(1) << chunk.width_log, kind, mark.is_write ? WRITE : other,
                              site, mark.site, unordered(mark, other >= ATOMIC_READ)};
            if (conflict.lanes && kind == READ && shared_region((void *)address).space == Region::GUARD)
                continue;
            if (kind == WRITE && other == WRITE && (conflict.lanes || (is_own && is_fresh)))
                stores.add((char *)address, conflict.width, conflict);
            else if (conflict.lanes && kind == READ && other == ATOMIC_WRITE)
                hold(conflict);
            else if (conflict.lanes)
                report(conflict);
        }
        if (is_recorded)
            note(footprint.mark(chunk, kind, address), [&] { return site; }, kind >= ATOMIC_READ);
    }

    // The read may be the start of a loop around atomicCAS. One of 8 bytes comes in two halves.
    void hold(const Conflict &read)
    {
        if (!early_read.address)
            early_read = read;
        else if (read.address - early_read.address >= 8)
            report(early_read);
    }

    // The other lanes of a mark, but for those that the running one has met since.
    uint64_t unordered(const Mark &mark, bool is_atomic) const
    {
        uint64_t lanes = mark.lanes & ~(uint64_t(1) << lane);
        for (uint64_t rest = lanes; rest; rest &= rest - 1)
            if (!order.is_concurrent({0, mark.time, 0, unsigned(__builtin_ctzll(rest))}, lane, is_atomic))
                lanes &= ~(rest & -rest);
        return lanes;
    }

    // Whoever comes after this access also comes after those that the lane follows.
    template <class F> [[gnu::always_inline]] void note(Mark &mark, F site, bool is_atomic = false)
    {
        uint32_t time = order.now(0, 0).time;
        if (mark.time != time) {
            mark.lanes = mark.time < start_time ? 0 : unordered(mark, is_atomic);
            mark.time = time;
        }
        if (!mark.lanes)
            mark.site = site(), mark.is_write = false;
        mark.lanes |= uint64_t(1) << lane;
    }

    // The shared memory that holds an address. It has no name if there is none.
    Region shared_region(const void *address) const
    {
        for (size_t number = 0; number <= SHARED_ARRAY_COUNT; number++) {
            Region region = Region::shared(number, shared_bytes);
            if (region.holds((const char *)address, 1))
                return region;
        }
        return {};
    }

    [[noreturn]] void report(const Conflict &it)
    {
        message.who(it.site, running->current, block).add(" %s ", VERBS[it.kind]);
        Region region = shared_region((void *)it.address);
        if (region.name)
            region.describe(message, (char *)it.address - region.start);
        else
            message.add("global memory");
        message.add(", in a race with ").who(it.other_site, first + __builtin_ctzll(it.lanes), block);
        message.add(", which %s it. The lanes of a wave do not run in step on `host`: put __syncwarp() "
                    "between the two, or if either order will do, `// hipkiln: allow` on one of the lines",
                    VERBS[it.other]);
        give_up(message.bytes);
    }

    const char *stack_end;
    uint32_t shared_bytes;
    bool has_waivers, is_swapping;
    uint64_t block;
    // The running thread, and the first of its wave.
    unsigned lane, first;
    // An earlier access is another wave's, or all lanes have met since.
    uint32_t start_time;
    Footprint footprint;
    OpenStores<Conflict> stores;
    Conflict early_read;
    Spin spin;
    // It takes the wave for a block.
    Order order;
};

using Inspector = Watcher;

} // namespace hipkiln::check
