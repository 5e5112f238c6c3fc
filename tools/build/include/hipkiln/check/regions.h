// The memory that a launch may touch, and how a message names a place in or near it.
#pragma once

#include <hipkiln/host_launch.h>

#include <hipkiln/check/history.h>
#include <hipkiln/check/messages.h>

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

struct Region {
    enum Space { BUFFER, SHARED, VARIABLES, GUARD } space;
    // A noun, such as "argument 2".
    const char *name;
    char *start;
    size_t bytes, element_bytes;
    bool is_writable;
    // For a buffer: a byte for each of its own, which is 0 until that has been written. It is null
    // if nothing is known.
    unsigned char *written;
    History history;

    // After the arrays comes the dynamic shared memory.
    static Region shared(size_t number, size_t dynamic_bytes)
    {
        SharedArray it = {"the dynamic shared memory", hipkiln_shared, dynamic_bytes};
        if (number < SHARED_ARRAY_COUNT)
            it = shared_array(number);
        return {it.name ? SHARED : GUARD, it.name, it.start, it.name ? it.bytes : 1, 1, true, nullptr, {}};
    }

    bool holds(const char *address, size_t size) const
    {
        uintptr_t offset = uintptr_t(address) - uintptr_t(start);
        return offset < bytes && size <= bytes - offset;
    }

    void describe(Text &text, int64_t offset) const
    {
        int64_t size = element_bytes;
        if (space == VARIABLES)
            text.add("%s", name);
        else
            text.add("%s %lld of %s", space == BUFFER ? "element" : "byte",
                     (long long)((offset - (offset < 0) * (size - 1)) / size), name);
    }
};

} // namespace hipkiln::check
