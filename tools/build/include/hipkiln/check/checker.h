// Runs a launch on one CPU thread, block by block, and stops it at its first mistake.
#pragma once

#include <new>

#include <hipkiln/host_block.h>
#include <hipkiln/host_launch.h>

#include <hipkiln/check/regions.h>
#include <hipkiln/check/sites.h>

extern "C" [[gnu::visibility("hidden")]] __thread char hipkiln_shared[];

namespace hipkiln::check {

struct SharedArray {
    // Null for the flag by which the compiler constructs an array of structs once.
    const char *name;
    char *start;
    size_t bytes;
};

// The build writes these for each module.
extern const size_t SHARED_ARRAY_COUNT;
SharedArray shared_array(size_t number);

static const char *const VERBS[] = {"reads", "writes", "atomically reads", "atomically writes"};

// The message has to outlive the launch.
static thread_local Text report;

class Checker {
  public:
    // All other members start as zeros.
    bool start(const Launch &launch)
    {
        this->launch = &launch;
        regions = (Region *)calloc(launch.buffer_count + SHARED_ARRAY_COUNT + 2, sizeof(Region));
        if (!regions || !site_numbers())
            return false;
        for (uint32_t number = 0; number < launch.buffer_count; number++) {
            const Buffer &it = launch.buffers[number];
            add({Region::BUFFER, it.name, it.start, it.bytes, max(it.element_bytes, size_t(1)),
                 it.is_writable, it.written, {}});
        }
        for (size_t number = 0; number < SHARED_ARRAY_COUNT; number++) {
            SharedArray it = shared_array(number);
            add({it.name ? Region::SHARED : Region::GUARD, it.name, it.start, it.name ? it.bytes : 1,
                 1, true, nullptr, {}});
        }
        add({Region::SHARED, "the dynamic shared memory", hipkiln_shared, launch.shared_bytes, 1,
             true, nullptr, {}});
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

    void begin_block(uint32_t number)
    {
        order.begin_block(block = number, running->count);
        for (unsigned thread = 0; thread < running->count; thread++)
            is_meeting[thread] = false;
    }

    void access(const void *pointer, size_t size, Kind kind, Caller caller, bool is_scalar = true)
    {
        char *address = (char *)pointer;
        if (is_private(address, size, kind))
            return;
        if (is_within(address, running->meeting.lanes))
            return check_shuffle((uint64_t *)address - running->meeting.lanes, site_of(caller));
        if (is_within(address, running->meeting) || !size)
            return;
        Step step{find(address, size), address, size, kind, site_of(caller), is_scalar};
        if (step.region && step.region->space == Region::GUARD)
            return;
        // A loop around atomicCAS starts with a plain read, whose value the swap then checks.
        if (held.region && is_swapping && held.address == address)
            held.kind = ATOMIC_READ;
        is_swapping = false;
        settle();
        if (!step.region)
            stray(step);
        if (!step.region->is_writable && (kind == WRITE || kind == ATOMIC_WRITE)) {
            say(step).add(", which was passed as `&`: pass it as `&mut`");
            stop();
        }
        check_written(step);
        if (kind == READ)
            held = step;
        else
            check_races(step);
    }

    // The next access is a compare-and-swap, or an exchange, which does not depend on the old value.
    void expect_swap() { is_swapping = true; }
    void expect_overwrite() { is_overwriting = true; }

    void fence(bool reaches_other_blocks)
    {
        settle();
        order.fence(running->current, reaches_other_blocks);
    }

    // Checks the read that was held back. This comes before another thread runs or time passes.
    void settle()
    {
        Step step = held;
        held.region = nullptr;
        if (step.region)
            check_races(step);
    }

    void arrive(Caller caller)
    {
        settle();
        sites[running->current] = site_of(caller);
        paths[running->current] = path_of(caller);
        is_meeting[running->current] = true;
    }

    // The first thread to go on from a meeting deals with it for all.
    void depart(bool is_barrier)
    {
        unsigned self = running->current, first = self & ~(warpSize - 1);
        if (!is_meeting[self])
            return;
        if (order.is_exhausted())
            give_up("it has too many barriers and wave operations");
        if (is_barrier)
            return pass_barrier();
        met_lanes = 0;
        for (unsigned thread = first; thread < min(first + warpSize, running->count); thread++)
            if (is_meeting[thread] && running->threads[thread].state == Thread::READY)
                is_meeting[thread] = false, met_lanes |= uint64_t(1) << (thread - first);
        order.wave_operation(first, met_lanes);
    }

    // Begins the message about a mistake of the running thread. An earlier one has the first word.
    Text &begin(uint32_t site)
    {
        settle();
        if (unwritten.region) {
            say_unwritten();
            stop();
        }
        return who(order.now(running->current, site));
    }

    [[noreturn]] void stop() { fail(*running, report.bytes); }

    // What is wrong with a block that has ended, or null.
    const char *verdict()
    {
        if (running->fault == report.bytes)
            return report.bytes;
        if (unwritten.region)
            return say_unwritten().bytes;
        return running->fault ? say_stuck().bytes : nullptr;
    }

    // Ends a message with the place that an address stands for, if it has one.
    void locate(const char *address)
    {
        if (const Region *region = find(address, 1))
            region->describe(report.add(", at "), address - region->start);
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
            Kind other;
            if (const Access *earlier = cell.conflict(order, thread, step.kind, other))
                race(step, offset, *earlier, other);
            cell.add(order, now, step.kind);
        }
        if (step.kind == ATOMIC_WRITE && !order.release(thread))
            give_up("there is too little memory");
    }

    Cell &cell_at(Region &region, size_t offset, size_t end, size_t &width)
    {
        Cell *cell = region.history.cell(region.bytes, offset, end, width);
        if (!cell)
            give_up("there is too little memory");
        // Each block has shared memory of its own.
        const Access &any = cell->write.time      ? cell->write
                            : cell->atomics[0].time ? cell->atomics[0]
                                                    : cell->reads[0];
        if (region.space == Region::SHARED && any.block != block)
            *cell = {};
        return *cell;
    }

    // A read of what nobody has written is often one side of a race, which is the better report. So
    // it is only noted, and given zeros, so that the launch goes on the same way every time.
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
                if (cell ? cell->write.time || cell->atomics[0].time : region.written[offset])
                    continue;
                memset(region.start + offset, 0, width);
                missing += width;
                is_first_missing |= offset == start;
            }
        if ((step.is_scalar ? is_first_missing : missing == step.size) && !unwritten.region)
            unwritten = step, unwritten_by = order.now(running->current, step.site);
        if (region.written && (step.kind == WRITE || step.kind == ATOMIC_WRITE))
            memset(region.written + start, 1, step.size);
    }

    void pass_barrier()
    {
        unsigned self = running->current;
        if (unwritten.region)
            begin(0);
        for (unsigned thread = 0; thread < running->count; thread++) {
            if (!is_meeting[thread] || paths[thread] != paths[self]) {
                begin(sites[self]).add(" waits at a barrier, but ");
                say_whereabouts(thread).add(
                    ": every thread of a block must reach the same one, through the same calls");
                stop();
            }
        }
        for (unsigned thread = 0; thread < running->count; thread++)
            is_meeting[thread] = false;
        order.barrier(running->count);
    }

    // A sum over a wave reads lanes whose values never reach its result: those that the block lacks,
    // and those that the mask leaves out.
    void check_shuffle(unsigned lane, uint32_t site)
    {
        unsigned thread = (running->current & ~(warpSize - 1)) + lane;
        uint64_t left_out = ~running->threads[running->current].mask;
        if ((met_lanes | left_out) >> lane & 1 || thread >= running->count)
            return;
        begin(site).add(" shuffles a value from lane %u, which does not take part: ", lane);
        say_whereabouts(thread);
        stop();
    }

    [[noreturn]] void stray(Step step)
    {
        const Region *region = nearest(regions, region_count, step.address);
        begin(step.site).add(" %s ", VERBS[step.kind]);
        if (uintptr_t(step.address) < NEAR_SHARED) {
            report.add("through a null pointer");
        } else if (!region) {
            report.add("memory that is in none of the launch's buffers");
        } else {
            // An access may start inside, and only end outside.
            int64_t offset = step.address - region->start, bytes = region->bytes;
            region->describe(report, offset >= 0 && offset < bytes ? bytes : offset);
            report.add(", which has %zu", region->bytes / region->element_bytes);
            if (region->start == hipkiln_shared)
                report.add(": give the launch more with Grid::shared_bytes");
        }
        stop();
    }

    [[noreturn]] void race(const Step &step, size_t offset, Access earlier, Kind other)
    {
        // The read that found nothing written has only come too early.
        if (unwritten.region == step.region && unwritten.site == earlier.site)
            unwritten.region = nullptr;
        begin(step.site).add(" %s ", VERBS[step.kind]);
        step.region->describe(report, offset);
        report.add(", in a race with ");
        who(earlier).add(", which %s it. ", VERBS[other]);
        report.add(earlier.block == block ? "No barrier lies between them"
                                          : "Blocks run in any order, and at once");
        stop();
    }

    [[noreturn]] void give_up(const char *cause)
    {
        report.add("the launch cannot be checked, as %s: check a smaller one", cause);
        stop();
    }

    Text &who(Access access)
    {
        const Site &site = hipkiln_sites[access.site];
        report.add("%s:%llu, ", site.file, (unsigned long long)site.line);
        say_index("thread", access.thread, blockDim);
        return say_index(" of block", access.block, gridDim);
    }

    static Text &say_index(const char *noun, uint64_t number, dim3 sides)
    {
        unsigned x = number % sides.x, y = number / sides.x % sides.y;
        if (sides.y == 1 && sides.z == 1)
            return report.add("%s %u", noun, x);
        return report.add("%s (%u, %u, %u)", noun, x, y, unsigned(number / sides.x / sides.y));
    }

    Text &say(const Step &step)
    {
        begin(step.site).add(" %s ", VERBS[step.kind]);
        step.region->describe(report, step.address - step.region->start);
        return report;
    }

    Text &say_unwritten()
    {
        who(unwritten_by).add(unwritten.kind == READ ? " reads " : " atomically changes ");
        unwritten.region->describe(report, unwritten.address - unwritten.region->start);
        return report.add(", which nothing has written");
    }

    Text &say_whereabouts(unsigned thread)
    {
        say_index("thread", thread, blockDim);
        if (!is_meeting[thread])
            return report.add(running->threads[thread].state == Thread::DONE ? " has returned"
                                                                             : " is elsewhere");
        const Site &site = hipkiln_sites[sites[thread]];
        return report.add(" waits at %s:%llu", site.file, (unsigned long long)site.line);
    }

    // The block's own runner has found a wave that cannot go on.
    Text &say_stuck()
    {
        unsigned first = running->current & ~(warpSize - 1), waiting = running->current;
        unsigned end = min(first + warpSize, running->count);
        for (unsigned thread = end; thread-- > first;)
            if (is_meeting[thread] && running->threads[thread].site != HIPKILN_BARRIER)
                waiting = thread;
        who(order.now(waiting, sites[waiting])).add(": %s", running->fault);
        for (unsigned thread = first; thread < end; thread++)
            if (is_meeting[thread] && sites[thread] != sites[waiting]) {
                report.add(": ");
                return say_whereabouts(thread);
            }
        return report;
    }

    const Launch *launch;
    Region *regions;
    size_t region_count;
    uint32_t block;
    Order order;
    // The running thread's last read, whose check for races waits for its next access.
    Step held;
    bool is_swapping, is_overwriting;
    // The first read of something unwritten.
    Step unwritten;
    Access unwritten_by;
    // For each thread: whether it waits at a barrier or wave operation, and at which.
    bool is_meeting[MOST_THREADS];
    uint32_t sites[MOST_THREADS];
    uint64_t paths[MOST_THREADS];
    // The lanes of the last wave operation.
    uint64_t met_lanes;
};

// Null outside a launch, as it is while the module's own initialisers run.
static thread_local Checker *checker;
static thread_local void (*kernel)(const char *arguments);

static void run_thread(const char *arguments)
{
    kernel(arguments);
    checker->settle();
}

} // namespace hipkiln::check

const char *hipkiln::run_checked(const Launch &launch, uint64_t first, uint64_t end,
                                 void (*thread)(const char *arguments))
{
    using namespace hipkiln::check;
    if (end > UINT32_MAX)
        return "the launch cannot be checked, as it has too many blocks: check a smaller one";
    begin_launch(launch);
    report.length = 0;
    kernel = thread;
    BlockRunner runner(run_thread, launch.arguments);
    void *memory = calloc(1, sizeof(Checker));
    checker = memory ? new (memory) Checker() : nullptr;
    const char *verdict = runner.fault();
    if (!checker || !checker->start(launch))
        verdict = "there is no memory to check the launch";
    uint32_t block = first;
    for_each_block(first, end, [&] {
        if (verdict)
            return;
        checker->begin_block(block++);
        runner.run();
        verdict = checker->verdict();
    });
    if (checker)
        checker->~Checker();
    free(checker);
    checker = nullptr;
    return verdict;
}
