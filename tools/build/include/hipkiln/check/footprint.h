// Remembers which lanes of the running wave have touched each byte, anywhere in memory.
#pragma once

#include <hipkiln/check/order.h>

namespace hipkiln::check {

// The lanes that have made one kind of access, the time of the last, and the site of the first.
struct Mark {
    uint64_t lanes;
    uint32_t time, site : 31;
    // A write that its own lane has overwritten is kept among the reads.
    uint32_t is_write : 1;
};

// Forgetting clears nothing: a mark that is used again shows by its time that it is old.
class Footprint {
  public:
    static constexpr size_t CHUNK = 128;

    struct Chunk {
        uintptr_t number;
        uint32_t generation;
        // A mark stands for a word, until an access splits one.
        uint32_t width_log;
        // For each kind of access, where its marks start, or 0 if there has been none.
        uint32_t starts[KINDS];
    };

    ~Footprint() { free(chunks); }

    void forget()
    {
        generation++, count = 0;
        marks.clear();
        marks.extend(1);
    }

    // The chunk of an access that lies within one, made ready for it.
    [[gnu::always_inline]] Chunk &chunk(uintptr_t address, size_t size, Kind kind)
    {
        if (count >= capacity / 4)
            grow();
        Chunk &chunk = slot(address / CHUNK);
        if (chunk.generation != generation)
            chunk = {address / CHUNK, generation, 2, {}}, count++;
        if ((address | size) & ((1 << chunk.width_log) - 1))
            split(chunk, __builtin_ctzll(address | size));
        if (!chunk.starts[kind])
            chunk.starts[kind] = new_marks(chunk.width_log);
        return chunk;
    }

    Mark &mark(const Chunk &chunk, Kind kind, uintptr_t address) const
    {
        return marks[chunk.starts[kind] + (address % CHUNK >> chunk.width_log)];
    }

  private:
    Chunk &slot(uintptr_t number) const
    {
        for (size_t at = number * 0x9e3779b97f4a7c15 >> 32;; at++) {
            Chunk &chunk = chunks[at & (capacity - 1)];
            if (chunk.number == number || chunk.generation != generation)
                return chunk;
        }
    }

    [[gnu::noinline]] uint32_t new_marks(unsigned width_log)
    {
        size_t start = marks.size();
        if (start > UINT32_MAX - CHUNK)
            give_up(NO_MEMORY);
        marks.extend(CHUNK >> width_log);
        return start;
    }

    [[gnu::noinline]] void split(Chunk &chunk, unsigned width_log)
    {
        for (uint32_t &start : chunk.starts) {
            if (!start)
                continue;
            uint32_t finer = new_marks(width_log);
            for (size_t at = 0; at < CHUNK >> width_log; at++)
                marks[finer + at] = marks[start + (at << width_log >> chunk.width_log)];
            start = finer;
        }
        chunk.width_log = width_log;
    }

    [[gnu::noinline]] void grow()
    {
        Chunk *old = chunks, *end = chunks + capacity;
        size_t larger = max(2 * capacity, size_t(256));
        Chunk *empty = (Chunk *)calloc(larger, sizeof(Chunk));
        if (!empty)
            give_up(NO_MEMORY);
        chunks = empty, capacity = larger;
        for (const Chunk *chunk = old; chunk < end; chunk++)
            if (chunk->generation == generation)
                slot(chunk->number) = *chunk;
        free(old);
    }

    // A hash table, in which a slot of an earlier generation is free.
    Chunk *chunks;
    size_t count, capacity;
    uint32_t generation;
    List<Mark> marks;
};

} // namespace hipkiln::check
