/* Stands in for the libc calls that reach the driver, and passes all others through. */
#undef _FORTIFY_SOURCE /* it would define some of these functions inline */
#include "mock.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))
#define REDIRECT(path) redirect(path, (char[PATH_MAX]){""})

/* Maps a path that belongs to the driver into the made-up tree. */
static const char *redirect(const char *volatile path, char *buffer)
{
    static const struct {
        const char *from, *to;
    } prefixes[] = {
        {"/dev/kfd", "/dev/kfd"},
        {"/dev/dri", "/dev/dri"},
        {"/sys/devices/virtual/kfd", "/sys/devices/virtual/kfd"},
        {"/sys/class/kfd", "/sys/devices/virtual/kfd"},
    };
    /* Rust probes statx with a null path. libc declares that impossible, so without the
     * volatile the compiler could drop this test. */
    if (!path)
        return NULL;
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
        size_t length = strlen(prefixes[i].from);
        if (strncmp(path, prefixes[i].from, length) == 0 &&
            (path[length] == '/' || path[length] == '\0')) {
            snprintf(buffer, PATH_MAX, "%s%s%s", tree_root(), prefixes[i].to, path + length);
            return buffer;
        }
    }
    return path;
}

/* A device cgroup that denies the first GPU fails its render node and its description alike. */
static bool is_withheld(const char *path)
{
    bool withheld = getenv("MOCK_GPU_WITHHOLD_FIRST") &&
                    (strstr(path, "/topology/nodes/1/") || strstr(path, "/dev/dri/renderD128"));
    if (withheld)
        errno = EPERM;
    return withheld;
}

INTERPOSED int open(const char *path, int flags, ...)
{
    va_list args;
    va_start(args, flags);
    bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = creates ? va_arg(args, mode_t) : 0;
    va_end(args);
    const char *denied = getenv("MOCK_GPU_DENY"), *hidden = getenv("MOCK_GPU_HIDE");
    bool is_denied = denied && strcmp(path, denied) == 0;
    if (is_denied || (hidden && strcmp(path, hidden) == 0)) {
        errno = is_denied ? EACCES : ENOENT;
        return -1;
    }
    return is_withheld(path) ? -1 : openat(AT_FDCWD, REDIRECT(path), flags, mode);
}

INTERPOSED FILE *fopen(const char *path, const char *mode)
{
    return NEXT(fopen)(REDIRECT(path), mode);
}

INTERPOSED DIR *opendir(const char *path)
{
    return NEXT(opendir)(REDIRECT(path));
}

INTERPOSED int access(const char *path, int mode)
{
    return faccessat(AT_FDCWD, REDIRECT(path), mode, 0);
}

INTERPOSED int stat(const char *path, struct stat *status)
{
    return fstatat(AT_FDCWD, REDIRECT(path), status, 0);
}

INTERPOSED int statx(int directory, const char *path, int flags, unsigned mask, struct statx *out)
{
    return syscall(SYS_statx, directory, REDIRECT(path), flags, mask, out);
}

INTERPOSED int ioctl(int fd, unsigned long request, ...)
{
    va_list args;
    va_start(args, request);
    void *argument = va_arg(args, void *);
    va_end(args);

    if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE || !is_device_file(fd))
        return syscall(SYS_ioctl, fd, request, argument);
    int error = kfd_ioctl(request, argument);
    if (error)
        errno = error;
    return error ? -1 : 0;
}

/* Device memory, doorbells and registers all become plain memory. It is always accessible,
 * whatever the runtime asks for, because the "GPU" is a thread of this process. */
INTERPOSED void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (!(flags & MAP_ANONYMOUS) && is_device_file(fd)) {
        protection = PROT_READ | PROT_WRITE;
        flags = (flags & MAP_FIXED) | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        fd = -1;
        offset = 0;
    }
    /* Not NEXT(mmap): dlsym may allocate, and allocators call mmap. */
    return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}

/* On a 64-bit system the large-file variants are the same functions. */
INTERPOSED __typeof__(open64) open64 __attribute__((alias("open")));
INTERPOSED __typeof__(fopen64) fopen64 __attribute__((alias("fopen")));
INTERPOSED __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));
