// Runs blocks under the checker, or under the watcher.
#pragma once

#include <new>

#ifdef HIPKILN_WATCHED
#include <hipkiln/check/watcher.h>
#else
#include <hipkiln/check/checker.h>
#endif

namespace hipkiln::check {

// Null outside a launch, as it is while the module's own initialisers run.
static thread_local Inspector *inspector;
static thread_local void (*kernel)(const char *arguments);

static void run_thread(const char *arguments)
{
    inspector->begin_thread();
    kernel(arguments);
    inspector->settle();
}

} // namespace hipkiln::check

const char *hipkiln::run_checked(const Launch &launch, uint64_t first, uint64_t end,
                                 void (*thread)(const char *arguments))
{
    using namespace hipkiln::check;
    begin_launch(launch);
    kernel = thread;
    BlockRunner runner(run_thread, launch.arguments);
    if (runner.fault())
        return runner.fault();
    void *memory = calloc(1, sizeof(Inspector));
    if (!memory)
        return NO_MEMORY;
    inspector = new (memory) Inspector();
    const char *verdict = NO_MEMORY;
    if (inspector->start(launch)) {
        bool goes_on = true;
        uint64_t block = first;
        for_each_block(first, end, [&] {
            if (!goes_on)
                return;
            inspector->begin_block(block++);
            runner.run();
            goes_on = inspector->end_block();
        });
        verdict = inspector->verdict();
    }
    inspector->~Inspector();
    free(memory);
    inspector = nullptr;
    return verdict;
}
