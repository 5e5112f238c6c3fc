// Runs a launch on one CPU thread, block by block, and finds its mistakes.
//
// A thread goes on after a mistake if that does no harm, and else stops there. The others go on.
#pragma once

#include <initializer_list>

#include <hipkiln/check/findings.h>
#include <hipkiln/check/spin.h>
#include <hipkiln/check/stores.h>

namespace hipkiln::check {

// The runtime leaves twice this much room around each buffer, and the build around each shared array.
constexpr uint64_t NEAR_BUFFER = 64 << 20, NEAR_SHARED = HIPKILN_SHARED_SPACING / 4;

class Checker {
  public:
    // All other members start as zeros.
    bool start(const Launch &launch)
    {
        this->launch = &launch;
        regions = (Region *)calloc(launch.buffer_count + SHARED_ARRAY_COUNT + 2, sizeof(Region));
        if (!regions || !site_table().numbers)
            return false;
        for (uint32_t number = 0; number < launch.buffer_count; number++) {
            const Buffer &it = launch.buffers[number];
            add({Region::BUFFER, it.name, it.start, it.bytes, max(it.element_bytes, size_t(1)),
                 it.is_writable, it.written, {}});
        }
        for (size_t number = 0; number <= SHARED_ARRAY_COUNT; number++)
            add(Region::shared(number, launch.shared_bytes));
        add({Region::VARIABLES, "a __device__ variable", __ehdr_start, size_t(_end - __ehdr_start),
             1, true, nullptr, {}});
        return true;
    }

    ~Checker()
    {
        for (size_t number = 0; number < region_count; number++)
            regions[number].history.clear();
        free(regions);
    }

    void begin_block(uint64_t number) { block = number; }

    // The clock ticks only here, where running out of it can end the launch. It does so before the
    // number of a block is too large.
    void begin_thread()
    {
        if (!running->current) {
            order.begin_block(block, running->count);
            memset(is_stopped, 0, running->count);
            steps_since_mistake = 0;
        }
        spin.reset();
    }

    void access(const void *pointer, size_t size, Kind kind, Caller caller, bool is_scalar = true)
    {
        char *address = (char *)pointer;
        count_step(1);
        if (is_private(address, size, kind))
            return;
        if (is_within(address, running->meeting.lanes))
            return check_shuffle((uint64_t *)address - running->meeting.lanes, site_of(caller));
        if (is_within(address, running->meeting) || !size)
            return;
        Step step{find(address, size), address, size, kind, site_of(caller), is_scalar};
        if (step.region && step.region->space == Region::GUARD)
            return;
        spin.touch(address);
        // A loop around atomicCAS starts with a plain read, whose value the swap then checks.
        if (held.region && is_swapping && held.address == address)
            held.kind = ATOMIC_READ;
        is_swapping = false;
        if (writes(kind))
            settle();
        else
            settle_read();
        if (!step.region)
            stray(step);
        if (!step.region->is_writable && writes(kind)) {
            if (Text *text = say(READ_ONLY, step, address - step.region->start, step.site))
                text->add(", which was passed as `&`: pass it as `&mut`");
            stop_thread();
        }
        check_written(step);
        if (kind == READ)
            held = step;
        else
            check_races(step);
    }

    // Only a buffer in the device's own memory has a shadow. The program may change any other.
    void poll(const void *address, size_t size, Caller caller)
    {
        if (spin.poll(address, size, running->current) < 1 << 20)
            return;
        spin.reset();
        const Region *region = find((const char *)address, size);
        if (!region || (region->space == Region::BUFFER && !region->written) ||
            hipkiln_sites[site_of(caller)].is_waived)
            return;
        if (Text *text = mistake(SPIN, caller))
            text->add("%s", SPINS);
        // Each further thread could take as long.
        give_up(CUT_SHORT);
    }

    // The next access is a compare-and-swap, or an exchange, which does not depend on the old value.
    void expect_swap() { is_swapping = true; }
    void expect_overwrite() { is_overwriting = true; }

    void fence(bool reaches_other_blocks)
    {
        settle();
        order.fence(running->current, reaches_other_blocks);
    }

    // Ends what was left open. This comes before another thread runs or time passes.
    void settle()
    {
        settle_read();
        stores.settle([this](const OpenStore &it) { race(it.step, it.offset, it.earlier, WRITE); });
    }

    // The first thread to go on from a meeting deals with it for all.
    void depart(bool is_barrier, bool orders)
    {
        unsigned first = running->current & ~(warpSize - 1);
        count_step(4);
        if (is_barrier)
            spin.reset();
        if (!take_news(*running))
            return;
        if (is_barrier)
            pass_barrier();
        else if (orders)
            order.wave_operation(first, running->met_lanes);
        else
            order.exchange(first, running->met_lanes);
    }

    // Begins the message about a mistake of the running thread, unless there is nothing to say.
    Text *mistake(Problem problem, Caller caller)
    {
        settle();
        uint32_t site = site_of(caller);
        return begin(problem, nullptr, site, site);
    }

    [[noreturn]] void stop_thread()
    {
        is_swapping = is_overwriting = false;
        is_stopped[running->current] = has_stopped_any = true;
        end_thread(*running);
    }

    template <class... A> [[noreturn]] void stop(Caller caller, const char *format, A... values)
    {
        if (Text *text = mistake(STOP, caller))
            text->add(format, values...);
        stop_thread();
    }

    // Returns whether the launch goes on. A block whose wave is stuck is left as it is.
    bool end_block()
    {
        if (running->fault && !running->is_hopeless) {
            // A failure to note this comes back here.
            if (_setjmp(running->home))
                return false;
            uint32_t site = running->threads[Text::first_waiting()].call_site;
            if (Text *text = findings.add(STUCK, nullptr, site, site))
                text->stuck(block);
            running->fault = nullptr, has_stopped_any = true;
        }
        return !running->fault;
    }

    const char *verdict() const { return findings.report(running->fault); }

    // Ends a message with the place that an address stands for, if it has one.
    void locate(Text &text, const char *address)
    {
        if (const Region *region = find(address, 1))
            region->describe(text.add(", at "), address - region->start);
    }

  private:
    struct Step {
        Region *region;
        char *address;
        size_t size;
        Kind kind;
        uint32_t site;
        // A struct may have padding, which nobody writes. So of what may be a number only the first
        // byte must have been written, and of anything larger any byte.
        bool is_scalar;
    };

    // A write that races with an earlier one, unless their values are equal.
    struct OpenStore {
        Step step;
        size_t offset;
        Access earlier;
    };

    static constexpr const char *CUT_SHORT = "the rest of the launch was not run, as it might never end";

    // After a mistake the values are wrong, and a loop may wait for ever for the right ones.
    void count_step(unsigned weight)
    {
        if (!findings.is_empty() && (steps_since_mistake += weight) > 1 << 24)
            give_up(CUT_SHORT);
    }

    void settle_read()
    {
        Step step = held;
        held.region = nullptr;
        if (step.region)
            check_races(step);
    }

    void add(Region region) { regions[region_count++] = region; }

    template <class T> static bool is_within(const char *address, const T &object)
    {
        return uintptr_t(address) - uintptr_t(&object) < sizeof object;
    }

    // Whether it is the thread's own stack, an argument or a built-in variable.
    bool is_private(const char *address, size_t size, Kind kind) const
    {
        if (address >= __builtin_frame_address(0) && address + size <= running->stack_top)
            return true;
        return kind == READ &&
               (is_within(address, threadIdx) || is_within(address, blockIdx) ||
                is_within(address, blockDim) || is_within(address, gridDim) ||
                is_within(address, warpSize) ||
                uintptr_t(address) - uintptr_t(launch->arguments) < launch->argument_bytes);
    }

    Region *find(const char *address, size_t size)
    {
        for (Region *region = regions; region < regions + region_count; region++)
            if (region->holds(address, size))
                return region;
        return nullptr;
    }

    void check_races(const Step &step)
    {
        Region &region = *step.region;
        if (!region.is_writable)
            return;
        unsigned thread = running->current;
        Access now = order.now(thread, step.site);
        size_t offset = step.address - region.start, end = offset + step.size, width;
        for (; offset < end; offset += width) {
            Cell &cell = cell_at(region, offset, end, width);
            if (step.kind >= ATOMIC_READ && cell.atomics[0].time)
                order.acquire(thread);
            cell.conflicts(order, thread, step.kind,
                           [&](Access earlier, Kind other) { race(step, offset, earlier, other); });
            if (step.kind == WRITE)
                for (Access earlier : {cell.write, cell.twin})
                    if (order.is_concurrent(earlier, thread))
                        stores.add(region.start + offset, width, {step, offset, earlier});
            // A waived access must not push out one that another could race with.
            if (!hipkiln_sites[step.site].is_waived || (writes(step.kind) && !cell.is_written()) ||
                step.kind == ATOMIC_WRITE)
                cell.add(order, now, step.kind);
        }
        if (step.kind == ATOMIC_WRITE)
            order.release(thread);
    }

    Cell &cell_at(Region &region, size_t offset, size_t end, size_t &width)
    {
        Cell &cell = region.history.cell(region.bytes, offset, end, width);
        // Each block has shared memory of its own.
        const Access &any = cell.write.time ? cell.write : cell.atomics[0].time ? cell.atomics[0] : cell.reads[0];
        if (region.space == Region::SHARED && any.block != block)
            cell = {};
        return cell;
    }

    // A read of what nobody has written is given zeros, so that the launch goes on the same way
    // every time.
    void check_written(const Step &step)
    {
        Region &region = *step.region;
        bool reads = step.kind != WRITE && !is_overwriting;
        is_overwriting = false;
        size_t start = step.address - region.start, end = start + step.size, missing = 0, width = 1;
        bool is_first_missing = false;
        if (reads && (region.written || region.space == Region::SHARED))
            for (size_t offset = start; offset < end; offset += width) {
                const Cell *cell = region.written ? nullptr : &cell_at(region, offset, end, width);
                if (cell ? cell->is_written() : region.written[offset])
                    continue;
                memset(region.start + offset, 0, width);
                missing += width;
                is_first_missing |= offset == start;
            }
        if (step.is_scalar ? is_first_missing : missing == step.size)
            say_unwritten(step);
        if (region.written && writes(step.kind))
            memset(region.written + start, 1, step.size);
    }

    void say_unwritten(const Step &step)
    {
        Text *text = begin(UNWRITTEN, step.region, step.site, step.site);
        if (!text)
            return;
        text->add(writes(step.kind) ? " atomically changes " : " reads ");
        step.region->describe(*text, step.address - step.region->start);
        text->add(", which nothing has written%s", has_stopped_any ? ", perhaps as a thread was stopped" : "");
    }

    void pass_barrier()
    {
        const Thread &self = running->threads[running->current];
        for (unsigned thread = 0; thread < running->count; thread++) {
            const Thread &other = running->threads[thread];
            bool has_returned = other.state == Thread::DONE;
            if (has_returned ? is_stopped[thread] : other.path == self.path)
                continue;
            if (Text *text = begin(BARRIER, nullptr, self.call_site, (has_returned ? self : other).call_site))
                text->add(" waits at a barrier, but ").whereabouts(thread).add(
                    ": every thread of a block must reach the same one, through the same calls");
        }
        order.barrier(running->count);
    }

    // A sum over a wave reads lanes whose values never reach its result: those that the block lacks,
    // and those that the mask leaves out.
    void check_shuffle(unsigned lane, uint32_t site)
    {
        unsigned thread = (running->current & ~(warpSize - 1)) + lane;
        uint64_t left_out = ~running->threads[running->current].mask;
        if ((running->met_lanes | left_out) >> lane & 1 || thread >= running->count || is_stopped[thread])
            return;
        if (Text *text = begin(ABSENT_LANE, nullptr, site, site))
            text->add(" shuffles a value from lane %u, which does not take part: ", lane).whereabouts(thread);
    }

    // The region that a stray address was most likely meant for, or null.
    const Region *nearest(const char *address) const
    {
        const Region *best = nullptr;
        uint64_t least = UINT64_MAX;
        for (const Region *region = regions; region < regions + region_count; region++) {
            if (region->space > Region::SHARED)
                continue;
            // An unsigned index that went below zero lands 2^32 elements further on.
            for (uint64_t element = 0; element <= 64; element++) {
                int64_t offset = uintptr_t(address) - uintptr_t(region->start) - (element << 32);
                uint64_t distance = offset < 0 ? -offset : max(offset - int64_t(region->bytes), 0);
                if (distance < (region->space == Region::BUFFER ? NEAR_BUFFER : NEAR_SHARED) &&
                    distance < least)
                    best = region, least = distance;
            }
        }
        return best;
    }

    [[noreturn]] void stray(Step step)
    {
        settle();
        const Region *region = nearest(step.address);
        Text *text = begin(STRAY, region, step.site, step.site);
        if (!text)
            stop_thread();
        text->add(" %s ", VERBS[step.kind]);
        if (uintptr_t(step.address) < NEAR_SHARED) {
            text->add("through a null pointer");
        } else if (!region) {
            text->add("memory that is in none of the launch's buffers");
        } else {
            // An access may start inside, and only end outside.
            int64_t offset = step.address - region->start, bytes = region->bytes;
            region->describe(*text, offset >= 0 && offset < bytes ? bytes : offset);
            text->add(", which has %zu", region->bytes / region->element_bytes);
            if (region->start == hipkiln_shared)
                text->add(": give the launch more with Grid::shared_bytes");
        }
        stop_thread();
    }

    void race(const Step &step, size_t offset, Access earlier, Kind other)
    {
        Text *text = say(RACE, step, offset, earlier.site);
        if (!text)
            return;
        text->add(", in a race with ").who(earlier.site, earlier.thread, earlier.block);
        text->add(", which %s it. ", VERBS[other]);
        if (earlier.block != block)
            text->add("Blocks run in any order, and at once");
        else if (Order::is_same_wave(earlier.thread, running->current))
            text->add("No barrier lies between them, and no __syncwarp");
        else
            text->add("No barrier lies between them");
    }

    Text *begin(Problem problem, const Region *region, uint32_t site, uint32_t other)
    {
        Text *text = findings.add(problem, region, site, other);
        return text ? &text->who(site, running->current, block) : nullptr;
    }

    Text *say(Problem problem, const Step &step, size_t offset, uint32_t other)
    {
        Text *text = begin(problem, step.region, step.site, other);
        if (text)
            step.region->describe(text->add(" %s ", VERBS[step.kind]), offset);
        return text;
    }

    const Launch *launch;
    Region *regions;
    size_t region_count;
    uint32_t block;
    Order order;
    Findings findings;
    // The running thread's last read, whose check for races waits for its next access.
    Step held;
    OpenStores<OpenStore> stores;
    bool is_swapping, is_overwriting;
    Spin spin;
    // The threads of this block that a mistake has stopped. The others are not blamed for their absence.
    bool is_stopped[MOST_THREADS], has_stopped_any;
    uint32_t steps_since_mistake;
};

using Inspector = Checker;

} // namespace hipkiln::check
