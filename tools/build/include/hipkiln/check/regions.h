// The memory that a launch may touch, and how a message names a place in or near it.
#pragma once

#include <stdarg.h>
#include <stdio.h>

#include <hipkiln/check/history.h>

namespace hipkiln::check {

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
};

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

// The runtime leaves twice this much room around each buffer, and the build around each shared array.
constexpr uint64_t NEAR_BUFFER = 64 << 20, NEAR_SHARED = HIPKILN_SHARED_SPACING / 4;

// The region that a stray address was most likely meant for, or null.
static const Region *nearest(const Region *regions, size_t count, const char *address)
{
    const Region *best = nullptr;
    uint64_t least = UINT64_MAX;
    for (const Region *region = regions; region < regions + count; region++) {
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

} // namespace hipkiln::check
