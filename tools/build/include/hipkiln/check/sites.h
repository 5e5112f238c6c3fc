// Finds the line of the user's source that a call into the checker stands for.
#pragma once

#include <hipkiln/host_block.h>

namespace hipkiln::check {

// A call in the user's code. The build adds this table to the module's assembly.
struct Site {
    const char *return_address, *file;
    // Whether the line has the comment that waives its mistakes.
    uint32_t line, is_waived;
};

// Where a hook was called from. Checked code keeps its frame pointers.
struct Caller {
    const char *address;
    void *const *frame;
};

#define HIPKILN_CALLER                                                                             \
    hipkiln::check::Caller                                                                         \
    {                                                                                              \
        (const char *)__builtin_return_address(0), *(void *const **)__builtin_frame_address(0)     \
    }

} // namespace hipkiln::check

#pragma GCC visibility push(hidden)
// The first entry stands for an unknown place.
extern "C" const hipkiln::check::Site hipkiln_sites[], hipkiln_sites_end[];
// The linker defines these: the module's start, the end of its code, and its end.
extern "C" char __ehdr_start[], etext[], _end[];
#pragma GCC visibility pop

namespace hipkiln::check {

// No call instruction is shorter, so each has an entry of its own.
constexpr size_t CALL_BYTES = 2;

struct SiteTable {
    // The number of each site, by its place in the code. Null if there is no memory for it.
    uint32_t *numbers = (uint32_t *)calloc((etext - __ehdr_start) / CALL_BYTES + 1, 4);
    bool has_waivers = false;

    SiteTable()
    {
        for (auto *site = hipkiln_sites + 1; numbers && site < hipkiln_sites_end; site++) {
            numbers[(site->return_address - __ehdr_start) / CALL_BYTES] = site - hipkiln_sites;
            has_waivers |= site->is_waived;
        }
    }
    ~SiteTable() { free(numbers); }
};

static const SiteTable &site_table()
{
    static const SiteTable table;
    return table;
}

static bool is_same_line(uint32_t a, uint32_t b)
{
    return hipkiln_sites[a].line == hipkiln_sites[b].line && hipkiln_sites[a].file == hipkiln_sites[b].file;
}

// The innermost call in the user's code, so that a mistake inside atomicAdd is shown at its call.
static uint32_t site_of(Caller caller)
{
    const uint32_t *numbers = site_table().numbers;
    while (__ehdr_start <= caller.address && caller.address <= etext) {
        if (uint32_t number = numbers[(caller.address - __ehdr_start) / CALL_BYTES])
            return number;
        if ((const char *)caller.frame >= running->stack_top)
            break;
        caller = {(const char *)caller.frame[1], (void *const *)caller.frame[0]};
    }
    return 0;
}

// A hash of all the calls that have led here.
static uint64_t path_of(Caller caller)
{
    uint64_t hash = 0;
    while ((const char *)caller.frame < running->stack_top) {
        hash = (hash + uintptr_t(caller.address)) * 0x9e3779b97f4a7c15;
        caller = {(const char *)caller.frame[1], (void *const *)caller.frame[0]};
    }
    return hash;
}

} // namespace hipkiln::check
