/* What each source has registered. For a deferred source, HIP hears of it only at its first use. */
#include "runtime.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define BUCKETS 16384

/* How a source hands its bundle to HIP. */
struct wrapper {
    unsigned magic, version;
    const char *bundle;
    void *unused;
};

/* Generated code that HIP has been given. */
struct module {
    struct module *next;
    struct wrapper wrapper;
    size_t bytes;
    void *handle;
};

struct unit {
    struct unit *next;
    /* What the source holds: HIP's own handle, or for a deferred source this unit. */
    void *handle;
    /* Its bundle is hipkiln's container. It is null for a plainly built source. */
    const struct wrapper *deferred;
    const struct hook *registration;
    struct symbol *symbols;
    struct module *modules;
    /* It is held while code is sought. */
    lock_t lock;
};

/* A kernel or a device variable. Launches read the buckets without a lock, so none is ever freed. */
struct symbol {
    struct symbol *next_in_bucket, *next_in_unit;
    /* It is null once the source has been unloaded. */
    const void *_Atomic address;
    _Atomic bool has_been_used;
    bool is_known_to_hip;
    struct unit *unit;
    const struct hook *registration;
    void *arguments[MOST_ARGUMENTS];
};

static struct symbol *_Atomic buckets[BUCKETS];
static struct unit *units;
/* Guards changes to both. */
static lock_t tables;

_Thread_local bool is_calling_hip;

void *call_hip(const struct hook *hook, void *const a[MOST_ARGUMENTS])
{
    void *(*real)(void *, void *, void *, void *, void *, void *, void *, void *, void *, void *) = hook->real;
    is_calling_hip = true;
    void *result = real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9]);
    is_calling_hip = false;
    return result;
}

static void *call_hip_with(const struct hook *hook, const void *argument)
{
    return call_hip(hook, (void *[MOST_ARGUMENTS]){(void *)argument});
}

static struct symbol *_Atomic *bucket_of(const void *address)
{
    return &buckets[((uintptr_t)address >> 3) % BUCKETS];
}

static struct symbol *find_symbol(struct symbol *_Atomic *bucket, const void *address)
{
    struct symbol *symbol = *bucket;
    while (symbol && symbol->address != address)
        symbol = symbol->next_in_bucket;
    return symbol;
}

static const char *name_of(const struct symbol *symbol)
{
    return symbol->arguments[3];
}

static struct unit **link_to(const void *handle)
{
    struct unit **link = &units;
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    return link;
}

void *register_binary(const struct hook *hook, const void *wrapper)
{
    struct unit *unit = allocate(sizeof *unit);
    size_t bytes;
    unit->registration = hook;
    if (bundle_entry(((const struct wrapper *)wrapper)->bundle, DEVICES_ENTRY, &bytes)) {
        unit->deferred = wrapper;
        unit->handle = unit;
    } else {
        unit->handle = call_hip_with(hook, wrapper);
    }
    lock(&tables);
    unit->next = units;
    units = unit;
    unlock(&tables);
    return unit->handle;
}

static void add_symbol(struct unit *unit, const struct hook *hook, void *const *arguments)
{
    const void *address = arguments[1];
    struct symbol *_Atomic *bucket = bucket_of(address);
    struct symbol *symbol = find_symbol(bucket, NULL);
    if (!symbol) {
        symbol = allocate(sizeof *symbol);
        symbol->next_in_bucket = *bucket;
        *bucket = symbol;
    }
    symbol->has_been_used = false;
    symbol->is_known_to_hip = !unit->deferred;
    symbol->unit = unit;
    symbol->registration = hook;
    memcpy(symbol->arguments, arguments, sizeof symbol->arguments);
    symbol->next_in_unit = unit->symbols;
    unit->symbols = symbol;
    symbol->address = address;
}

/* Several sources may register one instance of a template, each with its own static variables. HIP
 * keeps the first, as the linker does with the host's code, so no later one may overtake it. */
void register_symbol(const struct hook *hook, const struct frame *frame)
{
    void *arguments[MOST_ARGUMENTS];
    memcpy(arguments, frame->registers, sizeof frame->registers);
    memcpy(arguments + 6, frame->stack, sizeof frame->stack);

    lock(&tables);
    struct unit *unit = *link_to(arguments[0]);
    struct symbol *earlier = find_symbol(bucket_of(arguments[1]), arguments[1]);
    if (unit && !earlier)
        add_symbol(unit, hook, arguments);
    bool is_held_back = (unit && unit->deferred) || (earlier && earlier->unit->deferred);
    unlock(&tables);
    if (!is_held_back)
        call_hip(hook, arguments);
}

void unregister_binary(const struct hook *hook, void *handle)
{
    lock(&tables);
    struct unit **link = link_to(handle), *unit = *link;
    if (unit) {
        *link = unit->next;
        for (struct symbol *symbol = unit->symbols; symbol; symbol = symbol->next_in_unit)
            symbol->address = NULL;
    }
    unlock(&tables);
    if (!unit || !unit->deferred)
        call_hip_with(hook, handle);
    while (unit && unit->modules) {
        struct module *module = unit->modules;
        unit->modules = module->next;
        call_hip_with(hook, module->handle);
        munmap((void *)module->wrapper.bundle, module->bytes);
        free(module);
    }
    free(unit);
}

/* Gives HIP these parts as one bundle, with each symbol that all of them hold. */
static void add_module(struct unit *unit, const struct part *parts, int count)
{
    struct module *module = allocate(sizeof *module);
    module->wrapper = *unit->deferred;
    module->wrapper.bundle = make_bundle(parts, count, &module->bytes);
    module->handle = call_hip_with(unit->registration, &module->wrapper);
    module->next = unit->modules;
    unit->modules = module;

    for (struct symbol *symbol = unit->symbols; symbol; symbol = symbol->next_in_unit) {
        bool is_new = !symbol->is_known_to_hip;
        for (int number = 0; is_new && number < count; number++)
            is_new = part_holds(&parts[number], name_of(symbol));
        if (is_new) {
            symbol->arguments[0] = module->handle;
            call_hip(symbol->registration, symbol->arguments);
            symbol->is_known_to_hip = true;
        }
    }
}

/* Returns false if there is no GPU, which HIP itself will say. */
static bool make_known(struct symbol *symbol)
{
    struct unit *unit = symbol->unit;
    const char *container = unit->deferred->bundle;
    /* This may start HIP, which loads libraries, and so comes before the lock. */
    struct wanted passes[MOST_TARGETS];
    int count = wanted_passes(container, name_of(symbol), passes);
    if (!count)
        return false;

    lock(&unit->lock);
    if (!symbol->is_known_to_hip) {
        struct part parts[MOST_TARGETS];
        for (int number = 0; number < count; number++)
            parts[number] = find_part(container, &passes[number], name_of(symbol));
        add_module(unit, parts, count);
        for (int number = 0; number < count; number++)
            close_part(&parts[number]);
    }
    unlock(&unit->lock);
    return true;
}

void use_symbol(const void *address)
{
    struct symbol *symbol = address ? find_symbol(bucket_of(address), address) : NULL;
    if (!symbol || symbol->has_been_used)
        return;
    record(name_of(symbol));
    if (!symbol->unit->deferred || make_known(symbol))
        symbol->has_been_used = true;
}
