// Remembers, for each byte that a launch may write, the accesses that a later one could race with.
#pragma once

#include <hipkiln/check/order.h>

namespace hipkiln::check {

// The last plain write, and the other accesses. Of many, the two that lie furthest apart are
// enough: no thread comes after both of them unless it comes after all.
struct Cell {
    Access write, reads[2], atomics[2];
    // A write that the last one has overlapped. It is harmless as long as their values are equal.
    Access twin;

    bool is_written() const { return write.time || atomics[0].time; }

    // Calls `found` with each earlier access that `thread` races with, and its kind. It leaves out
    // what depends on the value: a write's race with other writes.
    template <class F> void conflicts(const Order &order, unsigned thread, Kind kind, F found) const
    {
        if (kind != WRITE && order.is_concurrent(write, thread))
            found(write, WRITE);
        if (can_race(kind, READ))
            for (const Access &read : reads)
                if (order.is_concurrent(read, thread))
                    found(read, READ);
        if (can_race(kind, ATOMIC_WRITE))
            for (const Access &atomic : atomics)
                if (order.is_concurrent(atomic, thread, true))
                    found(atomic, ATOMIC_WRITE);
    }

    void add(const Order &order, Access access, Kind kind)
    {
        if (kind == WRITE) {
            if (order.is_concurrent(write, access.thread) && !order.is_concurrent(twin, access.thread))
                twin = write;
            write = access;
        } else if (kind == ATOMIC_WRITE) {
            keep_two(order, access, atomics);
        } else if (kind == READ && !(write.time == access.time && write.thread == access.thread)) {
            // The thread's own write stands for a read that follows it at once.
            keep_two(order, access, reads);
        }
    }

  private:
    static int distance(Access a, Access b)
    {
        return a.block != b.block ? 3 : Order::is_same_wave(a.thread, b.thread) ? 1 : 2;
    }

    static void keep_two(const Order &order, Access access, Access (&two)[2])
    {
        if (!order.is_concurrent(two[0], access.thread))
            two[0] = access;
        else if (!order.is_concurrent(two[1], access.thread) ||
                 distance(two[0], access) > distance(two[0], two[1]))
            two[1] = access;
    }
};

// The cells of one range of memory. A page gets its cells when it is first touched: one for each
// word, and one for each byte only once an access has split a word.
class History {
  public:
    static constexpr size_t PAGE = 1024, WORD = 4;

    void clear()
    {
        for (size_t page = 0; pages && page < page_count; page++)
            free(pages[page].cells);
        free(pages);
        pages = nullptr;
    }

    // The cell at `offset` in a range of `bytes`, for an access that ends at `end`. It sets `width`
    // to the bytes that the cell stands for.
    Cell &cell(size_t bytes, size_t offset, size_t end, size_t &width)
    {
        if (!pages && !(pages = (Page *)calloc(page_count = bytes / PAGE + 1, sizeof(Page))))
            give_up(NO_MEMORY);
        Page &page = pages[offset / PAGE];
        bool splits = offset % WORD || end - offset < WORD;
        if (!page.cells || (splits && page.width == WORD)) {
            size_t finer = splits ? 1 : WORD;
            Cell *cells = (Cell *)calloc(PAGE / finer, sizeof(Cell));
            if (!cells)
                give_up(NO_MEMORY);
            for (size_t byte = 0; page.cells && byte < PAGE; byte++)
                cells[byte] = page.cells[byte / WORD];
            free(page.cells);
            page = {cells, finer};
        }
        width = page.width;
        return page.cells[width == WORD ? offset % PAGE / WORD : offset % PAGE];
    }

  private:
    struct Page {
        Cell *cells;
        size_t width;
    };

    Page *pages;
    size_t page_count;
};

} // namespace hipkiln::check
