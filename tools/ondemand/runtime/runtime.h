/* The library that lives in a program with deferred kernels, and that `hipkiln record` preloads.
 *
 * It stands before each of HIP's functions that takes a kernel or a device variable. It holds back
 * their registration, and makes up for that at the first use, once it has found the code.
 * docs/internals/on-demand.md explains it. */
#pragma once
#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

/* What one of HIP's functions does with the argument that `struct call` names. */
enum role {
    REGISTER_BINARY,
    REGISTER_SYMBOL,
    UNREGISTER_BINARY,
    /* It is the address of a kernel or a variable. */
    ADDRESS,
    /* It points to a hipKernelNodeParams. */
    KERNEL_NODE,
    /* It points to a hipGraphNodeParams. */
    ANY_NODE,
    /* It points to a hipLaunchParams for each device, and the next argument counts them. */
    LAUNCHES,
    /* It is the path of a file that the program loads as a module. */
    LOAD,
    /* It is the content of such a file. */
    LOAD_DATA,
    /* It is the name of a kernel in such a module, which is the argument before. */
    NAME,
    /* It is such a module, and goes. */
    UNLOAD,
    /* The function is left alone, and is only called from here. */
    HELPER,
};

struct call {
    const char *name;
    enum role role;
    int argument;
};

/* One definition of such a function. A profiler may add its own to HIP's. */
struct hook {
    const struct call *call;
    void *real;
    const char *module;
};

/* A call's arguments, as the trampoline leaves them on the stack. */
struct frame {
    void *registers[6];
    void *return_address;
    void *stack[4];
};

/* The most GPUs of different kinds that one process may see. */
#define MOST_TARGETS 8
#define PASS_ID_BYTES 32

/* Generated code for one target. */
struct part {
    char target[64];
    /* Its kernels, each between line ends. With none, it holds the whole source. */
    const char *names;
    size_t names_bytes;
    const char *code;
    size_t code_bytes;
    /* The mapping that holds it, unless that is the program's own. */
    void *mapping;
    size_t mapping_bytes;
};

/* calls.c */
extern const struct call calls[];
void *before_call(const struct hook *hook, struct frame *frame);

/* hooks.c */
void install_hooks(void);
/* The first definition of a function that `calls` lists. */
const struct hook *first_hook(const char *name);

/* units.c */
void *register_binary(const struct hook *hook, const void *wrapper);
void register_symbol(const struct hook *hook, const struct frame *frame);
void unregister_binary(const struct hook *hook, void *handle);
void use_symbol(const void *address);
#define MOST_ARGUMENTS 10
void *call_hip(const struct hook *hook, void *const arguments[MOST_ARGUMENTS]);
extern _Thread_local bool is_calling_hip;

/* modules.c. A function with a `status` returns false if the call is none of its business. */
bool load_module(enum role role, void **handle, const char *source, int *status);
void *module_with(void *handle, const char *name);
bool unload_module(const struct hook *hook, void *handle, int *status);

/* bundle.c */
const char *bundle_entry(const char *bundle, const char *id, size_t *bytes);
bool bundle_fits(const char *bundle, size_t bytes);
size_t bundle_bytes(const char *bundle);
void *make_bundle(const struct part *parts, int count, size_t *bytes);

/* parts.c */
#define DEVICES_ENTRY "hipkiln-1-devices"
struct wanted {
    char pass[PASS_ID_BYTES + 1];
    char target[64];
};
int wanted_passes(const char *container, const char *symbol, struct wanted *passes);
struct part find_part(const char *container, const struct wanted *wanted, const char *symbol);
struct part find_part_of_module(const char *file, const char *folder, const char *pass, const char *symbol);
bool part_holds(const struct part *part, const char *symbol);
void close_part(struct part *part);

/* engine.c */
struct request {
    const char *container, *pass, *symbol;
    /* What `hipkiln fill` would be given: the program or library, or a module's folder. */
    const char *holder;
};
void *ask_engine(const struct request *request, size_t *bytes);

/* record.c */
void record(const char *symbol);

/* process.c */
typedef _Atomic int lock_t;
void lock(lock_t *word);
void unlock(lock_t *word);
void *allocate(size_t bytes);
void *map_memory(size_t bytes);
char *file_holding(const void *address);
_Noreturn void stop(const char *format, ...) __attribute__((format(printf, 1, 2)));
