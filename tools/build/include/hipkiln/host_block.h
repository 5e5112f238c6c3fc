// Runs one block of a kernel that has barriers or wave operations, on one CPU thread.
//
// The GPU threads take turns on that thread's own stack: one that must wait copies its part of
// the stack aside. That part is small, and no stack of a guessed size can overflow.
#pragma once

#include <setjmp.h>
#include <stdlib.h>

namespace hipkiln {

struct Thread {
    jmp_buf registers;
    char *stack;
    size_t stack_bytes, capacity;
    dim3 index;
    enum { NEW, READY, WAITING, DONE } state;
    int site;
    uint64_t value, mask;
    // Where accesses are checked: the number of the call that it waits in, and a hash of all the
    // calls that have led there.
    uint32_t call_site;
    uint64_t path;
};

// An operation for whichever lanes are active, which has gone ahead while others waited at another.
struct Guess {
    int site;
    uint64_t path, gone_ahead, passed_over;
};

struct Block {
    void (*body)(const char *arguments);
    const char *arguments;
    Thread *threads;
    unsigned count;
    unsigned current; // `count` once all are done
    unsigned votes;
    const char *fault;
    // For the checker: that fault ends all checking; the lanes of the last wave operation; and
    // whether no thread has gone on from the last meeting yet.
    bool is_hopeless;
    uint64_t met_lanes;
    bool has_news;
    // Those of the running wave whose lanes have not met again.
    Guess guesses[32];
    unsigned guess_count;
    char *stack_top;
    jmp_buf home;
    Meeting meeting;
};

static thread_local Block *running;

[[noreturn, gnu::noinline]] static void fail(Block &block, const char *fault)
{
    block.fault = fault;
    _longjmp(block.home, 1);
}

static inline bool take_news(Block &block)
{
    bool has_news = block.has_news;
    block.has_news = false;
    return has_news;
}

static inline unsigned end_of_wave(const Block &block)
{
    return min((block.current | (warpSize - 1)) + 1, block.count);
}

// The first thread in a range that can run, or else the range's end.
static unsigned next_ready(const Block &block, unsigned from, unsigned end)
{
    while (from < end && block.threads[from].state > Thread::READY)
        from++;
    return from;
}

// The lanes among `alive` that wait at the same place as `leader`, and for the same lanes.
static uint64_t company(const Thread *wave, uint64_t alive, const Thread &leader)
{
    uint64_t group = 0;
    for (uint64_t rest = alive; rest; rest &= rest - 1) {
        const Thread &thread = wave[__builtin_ctzll(rest)];
        if (thread.site == leader.site && thread.path == leader.path && !((thread.mask ^ leader.mask) & alive))
            group |= rest & -rest;
    }
    return group;
}

// Lets a group of lanes go on, each with what the others have brought.
static void release(Block &block, Thread *wave, uint64_t group)
{
    for (unsigned number = block.guess_count; number--;) {
        Guess &guess = block.guesses[number];
        if (group & guess.gone_ahead && !(guess.passed_over &= ~group))
            guess = block.guesses[--block.guess_count];
    }
    block.meeting.ballot = 0;
    block.met_lanes = group, block.has_news = true;
    for (int lane = 0; lane < warpSize; lane++) {
        bool present = group >> lane & 1;
        block.meeting.lanes[lane] = present ? wave[lane].value : 0;
        block.meeting.ballot |= uint64_t(block.meeting.lanes[lane] != 0) << lane;
        if (present)
            wave[lane].state = Thread::READY;
    }
}

// Notes that `group` goes first. That was wrong if a lane that it has passed over comes there later.
static void note_guess(Block &block, const Thread &leader, uint64_t group, uint64_t passed_over)
{
    Guess *same = block.guesses, *end = block.guesses + block.guess_count;
    while (same < end && (same->site != leader.site || same->path != leader.path))
        same++;
    if (same == end && !passed_over)
        return;
    if (same == end ? block.guess_count == sizeof block.guesses / sizeof *same : same->passed_over & group)
        fail(block, "the lanes of a wave ask in two places which are active, and `host` cannot tell which comes first");
    if (same == end)
        block.guesses[block.guess_count++] = {leader.site, leader.path, 0, 0};
    same->gone_ahead |= group, same->passed_over |= passed_over;
}

// All lanes of a wave have stopped. Returns whether some can go on before the next barrier.
static bool meet_wave(Block &block, unsigned first, unsigned end)
{
    Thread *wave = block.threads + first;
    uint64_t alive = 0, at_barrier = 0;
    unsigned votes = 0;
    for (unsigned lane = 0; lane < end - first; lane++) {
        if (wave[lane].state == Thread::DONE)
            continue;
        alive |= uint64_t(1) << lane;
        at_barrier |= uint64_t(wave[lane].site == HIPKILN_BARRIER) << lane;
        votes += wave[lane].value != 0;
    }
    if (at_barrier == alive) {
        block.votes += votes;
        block.guess_count = 0;
        return false;
    }
    // Lanes that wait for nobody go last, and from the lowest line, so that others can catch up.
    const Thread *loose = nullptr;
    uint64_t all_loose = 0;
    unsigned instructions = 0;
    for (uint64_t rest = alive & ~at_barrier; rest;) {
        const Thread &leader = wave[__builtin_ctzll(rest)];
        uint64_t group = company(wave, alive, leader);
        if (leader.site < 0 && !leader.mask)
            instructions++;
        else if (group & ~leader.mask)
            fail(block, "a lane is not in the mask that it gave to a wave operation");
        if (leader.site < 0)
            all_loose |= group;
        if (leader.site < 0 && (!loose || leader.site > loose->site))
            loose = &leader;
        if (leader.site > 0 && group == (leader.mask & alive)) {
            release(block, wave, group);
            return true;
        }
        rest &= ~group;
    }
    if (!loose)
        fail(block, "the lanes of a wave did not all reach the same wave operation");
    // The line is only a guess at what a GPU does first, and here the results would depend on it.
    if (instructions > 1)
        fail(block, "the lanes of a wave are at two of AMD's built-ins, and `host` cannot tell which comes first");
    uint64_t group = company(wave, alive, *loose);
    release(block, wave, group);
    note_guess(block, *loose, group, all_loose & ~group);
    return true;
}

// Picks the next thread. A wave runs until it reaches a barrier, and then the next wave does.
static void advance(Block &block)
{
    unsigned first = block.current & ~(warpSize - 1), end = end_of_wave(block);
    unsigned next = next_ready(block, block.current + 1, end);
    if (next == end)
        next = next_ready(block, meet_wave(block, first, end) ? first : end, block.count);
    if (next == block.count) {
        block.meeting.votes = block.votes;
        block.votes = 0, block.has_news = true;
        for (unsigned i = 0; i < block.count; i++)
            if (block.threads[i].state == Thread::WAITING)
                block.threads[i].state = Thread::READY;
        next = next_ready(block, 0, block.count);
    }
    block.current = next;
}

[[noreturn, gnu::noinline]] static void restore(Block &block, Thread &thread)
{
    __builtin_memcpy(block.stack_top - thread.stack_bytes, thread.stack, thread.stack_bytes);
    threadIdx = thread.index;
    _longjmp(thread.registers, 1);
}

[[noreturn, gnu::noinline]] static void resume(Block &block, Thread &thread)
{
    // The frame of `restore` must lie below what it overwrites.
    ptrdiff_t used = block.stack_top - (char *)__builtin_frame_address(0);
    void *gap = __builtin_alloca(max(ptrdiff_t(thread.stack_bytes) - used, 0) + 16);
    asm volatile("" : : "r"(gap) : "memory");
    restore(block, thread);
}

[[noreturn, gnu::noinline]] static void suspend(Block &block, Thread &thread)
{
    char *bottom = (char *)__builtin_frame_address(0);
    thread.stack_bytes = block.stack_top - bottom;
    if (thread.stack_bytes > thread.capacity) {
        free(thread.stack);
        thread.stack = (char *)malloc(thread.capacity = thread.stack_bytes);
        if (!thread.stack)
            fail(block, "there is no memory for its threads");
    }
    __builtin_memcpy(thread.stack, bottom, thread.stack_bytes);
    advance(block);
    if (block.threads[block.current].state == Thread::NEW)
        _longjmp(block.home, 1);
    resume(block, block.threads[block.current]);
}

// The running thread goes no further, as if it had returned.
[[noreturn]] static inline void end_thread(Block &block)
{
    block.threads[block.current].state = Thread::DONE;
    advance(block);
    _longjmp(block.home, 1);
}

// All state lives in `running`, since every thread returns into this one frame.
[[gnu::noinline]] static void run_threads()
{
    running->stack_top = (char *)__builtin_frame_address(0);
    _setjmp(running->home);
    while (running->current < running->count && !running->fault) {
        if (running->threads[running->current].state != Thread::NEW)
            resume(*running, running->threads[running->current]);
        threadIdx = running->threads[running->current].index;
        running->body(running->arguments);
        running->threads[running->current].state = Thread::DONE;
        advance(*running);
    }
}

// Runs blocks of the shape in `blockDim`, one after another.
class BlockRunner {
  public:
    BlockRunner(void (*body)(const char *), const char *arguments)
    {
        block.body = body;
        block.arguments = arguments;
        unsigned count = blockDim.x * blockDim.y * blockDim.z;
        block.threads = (Thread *)calloc(count, sizeof(Thread));
        if (!block.threads) {
            block.fault = "there is no memory for its threads";
            return;
        }
        for (unsigned z = 0; z < blockDim.z; z++)
            for (unsigned y = 0; y < blockDim.y; y++)
                for (unsigned x = 0; x < blockDim.x; x++)
                    block.threads[block.count++].index = {x, y, z};
        running = &block;
    }

    ~BlockRunner()
    {
        for (unsigned i = 0; i < block.count; i++)
            free(block.threads[i].stack);
        free(block.threads);
        running = nullptr;
    }

    void run()
    {
        for (unsigned i = 0; i < block.count; i++)
            block.threads[i].state = Thread::NEW;
        block.current = block.votes = block.guess_count = 0;
        if (!block.fault)
            run_threads();
    }

    const char *fault() const { return block.fault; }

  private:
    Block block{};
};

} // namespace hipkiln

extern "C" [[gnu::noinline]] const hipkiln::Meeting &hipkiln_meet(int site, uint64_t value,
                                                                  uint64_t mask, bool)
{
    using namespace hipkiln;
    Thread &thread = running->threads[running->current];
    thread.state = Thread::WAITING;
    thread.site = site;
    thread.value = value;
    thread.mask = mask;
    if (!_setjmp(thread.registers))
        suspend(*running, thread);
    // Other threads have run meanwhile, which the compiler cannot see.
    asm volatile("" : : : "memory");
    return running->meeting;
}
