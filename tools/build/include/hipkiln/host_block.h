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
    enum { NEW, WAITING, DONE } state;
    int site;
    uint64_t value;
};

struct Block {
    void (*body)(const char *arguments);
    const char *arguments;
    Thread *threads;
    unsigned count;
    unsigned current; // `count` once all are done
    unsigned votes;
    const char *fault;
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

static unsigned next_alive(const Block &block, unsigned from)
{
    while (from < block.count && block.threads[from].state == Thread::DONE)
        from++;
    return from;
}

// All lanes of a wave have stopped. Returns whether they did so at a wave operation.
static bool meet_wave(Block &block, unsigned first, unsigned end)
{
    unsigned leader = next_alive(block, first);
    if (leader >= end)
        return false;
    int site = block.threads[leader].site;
    uint64_t ballot = 0;
    for (unsigned lane = 0; lane < end - first; lane++) {
        const Thread &thread = block.threads[first + lane];
        bool alive = thread.state != Thread::DONE;
        if (alive && thread.site != site)
            fail(block, "the lanes of a wave did not all reach the same wave operation");
        block.meeting.lanes[lane] = alive ? thread.value : 0;
        ballot |= uint64_t(alive && thread.value) << lane;
    }
    block.meeting.ballot = ballot;
    if (site == HIPKILN_BARRIER)
        block.votes += __builtin_popcountll(ballot);
    return site != HIPKILN_BARRIER;
}

// Picks the next thread. A wave runs until it reaches a barrier, and then the next wave does.
static void advance(Block &block)
{
    unsigned first = block.current & ~(warpSize - 1), end = min(first + warpSize, block.count);
    unsigned next = next_alive(block, block.current + 1);
    if (next >= end && meet_wave(block, first, end)) {
        next = next_alive(block, first);
    } else if (next == block.count) {
        block.meeting.votes = block.votes;
        block.votes = 0;
        next = next_alive(block, 0);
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
        block.current = 0;
        if (!block.fault)
            run_threads();
    }

    const char *fault() const { return block.fault; }

  private:
    Block block{};
};

} // namespace hipkiln

extern "C" [[gnu::noinline]] const hipkiln::Meeting &hipkiln_meet(int site, uint64_t value)
{
    using namespace hipkiln;
    Thread &thread = running->threads[running->current];
    thread.state = Thread::WAITING;
    thread.site = site;
    thread.value = value;
    if (!_setjmp(thread.registers))
        suspend(*running, thread);
    // Other threads have run meanwhile, which the compiler cannot see.
    asm volatile("" : : : "memory");
    return running->meeting;
}
