/* Asks the hipkiln command for a part, which it takes from a cache or generates. */
#include "runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* What hipkiln writes before its answer, if it has to start the compiler. */
#define GENERATING '!'

/* A file in memory. The program's own may have been replaced since it was loaded. */
static int copy_of(const char *container)
{
    int file = syscall(SYS_memfd_create, "hipkiln-container", MFD_CLOEXEC);
    ssize_t bytes = bundle_bytes(container);
    if (file < 0 || pwrite(file, container, bytes, 0) != bytes)
        stop("cannot hand a deferred source to hipkiln (%m)");
    return file;
}

/* What the program preloads, such as a profiler, is not meant for the compiler. */
static char **variables(void)
{
    size_t count = 0, kept = 0;
    while (environ && environ[count])
        count++;
    char **list = allocate((count + 1) * sizeof *list);
    for (size_t at = 0; at < count; at++)
        if (strncmp(environ[at], "LD_PRELOAD=", strlen("LD_PRELOAD=")))
            list[kept++] = environ[at];
    return list;
}

/* A signal to the whole job that the program outlives, such as one for a checkpoint, must not end the
 * compiler. */
static void signals_outlived(sigset_t *signals)
{
    sigprocmask(SIG_BLOCK, NULL, signals);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (!sigaction(number, NULL, &action) && action.sa_handler != SIG_DFL)
            sigaddset(signals, number);
    }
    sigdelset(signals, SIGCHLD);
}

/* Returns the child's id, or 0. */
static pid_t start(const struct request *request, int output)
{
    int input = copy_of(request->container);
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_adddup2(&streams, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&streams, output, STDOUT_FILENO);

    /* hipkiln must be able to wait for its children, whatever the program does with signals. */
    posix_spawnattr_t settings;
    sigset_t blocked, children;
    signals_outlived(&blocked);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    posix_spawnattr_init(&settings);
    posix_spawnattr_setsigmask(&settings, &blocked);
    posix_spawnattr_setsigdefault(&settings, &children);
    posix_spawnattr_setflags(&settings, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    size_t bytes;
    const char *recorded = bundle_entry(request->container, "hipkiln-1-generator", &bytes);
    const char *programs[] = {getenv("HIPKILN_EXE"), recorded, "hipkiln"};
    const char *arguments[] = {"hipkiln", "serve-kernel", request->pass, request->symbol, request->holder, NULL};
    char **list = variables();
    pid_t child = 0;
    /* A program with raised rights must not run what its user's variables choose. */
    for (int at = 0; at < 3 && !child && geteuid() == getuid() && getegid() == getgid(); at++)
        if (programs[at] && posix_spawnp(&child, programs[at], &streams, &settings, (char **)arguments, list))
            child = 0;
    if (!child)
        fprintf(stderr, "hipkiln: cannot run %s; name the hipkiln command in HIPKILN_EXE\n", recorded);
    free(list);
    posix_spawnattr_destroy(&settings);
    posix_spawn_file_actions_destroy(&streams);
    close(input);
    return child;
}

static void announce(const char *holder)
{
    static atomic_flag has_announced = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&has_announced))
        return;
    fprintf(stderr, "hipkiln: generating kernels at their first use; `hipkiln fill %s` does that "
                    "ahead of time\n", holder);
}

/* Returns a mapping, whose length goes into `bytes`. Zeros follow the answer. */
static char *read_answer(const char *holder, int input, size_t *bytes)
{
    *bytes = 1 << 20;
    char *answer = map_memory(*bytes);
    for (size_t filled = 0;;) {
        if (filled == *bytes) {
            answer = mremap(answer, filled, *bytes *= 2, MREMAP_MAYMOVE);
            if (answer == MAP_FAILED)
                stop("out of memory");
        }
        ssize_t count = read(input, answer + filled, filled ? *bytes - filled : 1);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            return answer;
        if (!filled && answer[0] == GENERATING)
            announce(holder);
        else
            filled += count;
    }
}

/* If there is no part, hipkiln has said why. */
void *ask_engine(const struct request *request, size_t *bytes)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        stop("cannot make a pipe to hipkiln (%m)");
    pid_t child = start(request, ends[1]);
    close(ends[1]);
    char *answer = child ? read_answer(request->holder, ends[0], bytes) : NULL;
    close(ends[0]);
    /* The program may have reaped it already, so only the answer counts. */
    while (child && waitpid(child, NULL, 0) < 0 && errno == EINTR) {
    }
    return answer;
}
