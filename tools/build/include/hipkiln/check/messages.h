// How a message names a thread, and what that thread does.
#pragma once

#include <stdarg.h>
#include <stdio.h>

#include <hipkiln/check/order.h>
#include <hipkiln/check/sites.h>

namespace hipkiln::check {

static const char *const VERBS[] = {"reads", "writes", "atomically reads", "atomically writes"};

// A message. What does not fit is left out.
struct Text {
    char bytes[2048];
    size_t length;

    [[gnu::format(printf, 2, 3)]] Text &add(const char *format, ...)
    {
        va_list values;
        va_start(values, format);
        int added = vsnprintf(bytes + length, sizeof bytes - length, format, values);
        va_end(values);
        length = min(length + max(added, 0), sizeof bytes - 1);
        return *this;
    }

    Text &who(uint32_t site, unsigned thread, uint64_t block)
    {
        return place(site).add(", ").index("thread", thread, blockDim).index(" of block", block, gridDim);
    }

    // Of a thread that is not with the running one.
    Text &whereabouts(unsigned thread)
    {
        const Thread &it = running->threads[thread];
        index("thread", thread, blockDim);
        return it.state == Thread::DONE ? add(" has returned") : add(" waits at ").place(it.call_site);
    }

    // The block's own runner has found that the running wave cannot go on.
    Text &stuck(uint64_t block)
    {
        unsigned waiting = first_waiting();
        const Thread *threads = running->threads;
        who(threads[waiting].call_site, waiting, block).add(": %s", running->fault);
        for (unsigned thread = waiting & ~(warpSize - 1); thread < end_of_wave(*running); thread++) {
            if (threads[thread].state == Thread::DONE || threads[thread].path == threads[waiting].path)
                continue;
            add(": ").whereabouts(thread);
            if (is_same_line(threads[thread].call_site, threads[waiting].call_site))
                add(", through another call");
            break;
        }
        return *this;
    }

    // The first lane of the running wave that waits at a wave operation.
    static unsigned first_waiting()
    {
        for (unsigned thread = running->current & ~(warpSize - 1); thread < end_of_wave(*running); thread++) {
            const Thread &it = running->threads[thread];
            if (it.state == Thread::WAITING && it.site != HIPKILN_BARRIER)
                return thread;
        }
        return running->current;
    }

  private:
    Text &place(uint32_t site) { return add("%s:%u", hipkiln_sites[site].file, hipkiln_sites[site].line); }

    Text &index(const char *noun, uint64_t number, dim3 sides)
    {
        unsigned x = number % sides.x, y = number / sides.x % sides.y;
        if (sides.y == 1 && sides.z == 1)
            return add("%s %u", noun, x);
        return add("%s (%u, %u, %u)", noun, x, y, unsigned(number / sides.x / sides.y));
    }
};

} // namespace hipkiln::check
