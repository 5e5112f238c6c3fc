/* Locks, memory and last words, for a guest in another's process. */
#include "runtime.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A lock holds the number of forks that led to its holder, plus one, and this bit if it has waiters. */
#define HAS_WAITERS (1 << 30)
static int generation = 1;

static void count_fork(void)
{
    generation++;
}

__attribute__((constructor)) static void watch_forks(void)
{
    /* What pthread_atfork calls. That itself is no part of the shared C library. */
    extern int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *);
    __register_atfork(NULL, NULL, count_fork, NULL);
}

/* A lock that was held during a fork is free in the child, where its holder does not exist. */
void lock(lock_t *word)
{
    for (;;) {
        int seen = *word;
        if ((seen & ~HAS_WAITERS) != generation) {
            if (atomic_compare_exchange_weak(word, &seen, generation))
                return;
        } else if (atomic_compare_exchange_weak(word, &seen, seen | HAS_WAITERS)) {
            syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen | HAS_WAITERS, NULL);
        }
    }
}

void unlock(lock_t *word)
{
    if (atomic_exchange(word, 0) & HAS_WAITERS)
        syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

/* The memory is zero. */
void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        stop("out of memory");
    return memory;
}

void *map_memory(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        stop("out of memory");
    return memory;
}

/* The real path of a program or library, to be freed. The loader only knows how it was spelled. */
char *file_holding(const void *address)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    size_t capacity = 0;
    while (maps && getline(&line, &capacity, maps) > 0) {
        char *rest;
        uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, NULL, 16);
        char *path = strchr(line, '/');
        if (!path || (uintptr_t)address < start || (uintptr_t)address >= end)
            continue;
        fclose(maps);
        char *mark = strstr(path, " (deleted)\n");
        *(mark ? mark : strchrnul(path, '\n')) = 0;
        return memmove(line, path, strlen(path) + 1);
    }
    stop("cannot find the file of a deferred kernel in /proc/self/maps; mount /proc");
}

/* Many programs ignore a launch's status, so an error must not be left to that. */
void stop(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    if (vasprintf(&text, format, arguments) >= 0)
        format = text;
    fprintf(stderr, "hipkiln: error: %s\n", format);
    abort();
}
