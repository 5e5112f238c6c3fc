// A growing array of plain values. All its members start as zeros.
#pragma once

#include <stdlib.h>
#include <string.h>

#include <hipkiln/host_block.h>

namespace hipkiln::check {

// Ends the launch, and not only its block.
[[noreturn]] static void give_up(const char *cause)
{
    running->is_hopeless = true;
    fail(*running, cause);
}

static const char NO_MEMORY[] = "there is too little memory to check the launch: make it smaller";

template <class T> class List {
  public:
    ~List() { free(items); }

    // Adds `more` items, which are zeros or what the list has held before, and returns the first.
    T *extend(size_t more)
    {
        if (count + more > capacity) {
            size_t larger = 2 * (count + more);
            T *moved = (T *)realloc((void *)items, larger * sizeof(T));
            if (!moved)
                give_up(NO_MEMORY);
            memset((void *)(moved + capacity), 0, (larger - capacity) * sizeof(T));
            items = moved, capacity = larger;
        }
        count += more;
        return end() - more;
    }

    void add(const T &item) { *extend(1) = item; }
    void clear() { count = 0; }
    size_t size() const { return count; }
    T &operator[](size_t index) const { return items[index]; }
    T *begin() const { return items; }
    T *end() const { return items + count; }

  private:
    T *items;
    size_t count, capacity;
};

} // namespace hipkiln::check
