// Finds a thread that waits in a loop for another, which gets no turn meanwhile.
#pragma once

#include <string.h>

namespace hipkiln::check {

static const char SPINS[] = " spins until another thread acts, but on `host` that one gets no turn";

// Counts how often one thread polls the same few places, and finds them as they were.
class Spin {
  public:
    void reset() { polls = 0; }

    // An ordinary access. One to a new place shows that the thread gets on.
    void touch(const void *address)
    {
        if (polls && !find(address))
            remember(address, 0);
    }

    // A volatile or atomic access. Returns how many have been in vain.
    uint32_t poll(const void *address, size_t size, unsigned thread)
    {
        uint64_t value = 0;
        memcpy(&value, address, min(size, sizeof value));
        Place *place = find(address);
        if (!place)
            remember(address, value);
        else if (place->value != value)
            place->value = value, polls = 0;
        else if (!polls)
            poller = thread, polls = 1;
        else
            polls += thread == poller;
        return polls;
    }

  private:
    static constexpr unsigned PLACES = 8;

    struct Place {
        const void *address;
        uint64_t value;
    };

    Place *find(const void *address)
    {
        for (Place &place : places)
            if (place.address == address)
                return &place;
        return nullptr;
    }

    void remember(const void *address, uint64_t value)
    {
        places[oldest++ % PLACES] = {address, value};
        polls = 0;
    }

    Place places[PLACES];
    unsigned oldest, poller;
    uint32_t polls;
};

} // namespace hipkiln::check
