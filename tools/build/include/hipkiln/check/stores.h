// Tells a store of the value that is already there from one that changes it.
//
// A hook runs before its store, and is not given the value. So the old bytes are kept until the
// store is sure to be done: at the thread's next write, meeting or fence, or at its end.
#pragma once

#include <hipkiln/check/list.h>

namespace hipkiln::check {

template <class Note> class OpenStores {
  public:
    // `width` is at most a word.
    void add(const char *address, size_t width, const Note &note)
    {
        Store store{address, width, {}, note};
        memcpy(store.before, address, width);
        stores.add(store);
    }

    // Calls `has_changed` with the note of each store that has changed its bytes.
    template <class F> void settle(F has_changed)
    {
        size_t count = stores.size();
        stores.clear();
        for (size_t number = 0; number < count; number++)
            if (memcmp(stores[number].before, stores[number].address, stores[number].width))
                has_changed(stores[number].note);
    }

  private:
    struct Store {
        const char *address;
        size_t width;
        char before[4];
        Note note;
    };

    List<Store> stores;
};

} // namespace hipkiln::check
