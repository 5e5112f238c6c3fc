/* Is linked into each object with deferred kernels, and loads the library before its source registers.
 *
 * The library travels inside the object, which any linker can then link as it is. It is a library so
 * that a process has one copy, which outlasts a `dlclose` of whatever brought it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Before glibc 2.34 these are in libdl, which HIP loads but the link need not name. */
#pragma weak dlopen
#pragma weak dlsym
#pragma weak dlerror

#define HIDDEN __attribute__((visibility("hidden")))

/* The linker keeps one copy of the group. */
__asm__(".pushsection .rodata.__hipkiln_library_1, \"aG\", @progbits, __hipkiln_library_1, comdat\n"
        ".weak __hipkiln_library_1, __hipkiln_library_1_end\n"
        ".hidden __hipkiln_library_1, __hipkiln_library_1_end\n"
        "__hipkiln_library_1: .incbin \"" LIBRARY_NAME "\"\n"
        "__hipkiln_library_1_end:\n"
        ".popsection\n");
extern const char __hipkiln_library_1[] HIDDEN, __hipkiln_library_1_end[] HIDDEN;

HIDDEN __attribute__((weak)) char __hipkiln_has_started_1;

static void *load_from_memory(void)
{
    ssize_t bytes = __hipkiln_library_1_end - __hipkiln_library_1;
    int file = syscall(SYS_memfd_create, LIBRARY_NAME, MFD_CLOEXEC);
    if (file < 0 || write(file, __hipkiln_library_1, bytes) != bytes)
        return NULL;
    /* A debugger opens this path too, for which `self` would be another process. The file stays open,
     * so that the path never means another. */
    char process[32] = {0}, path[64];
    if (readlink("/proc/self", process, sizeof process - 1) < 0)
        return NULL;
    snprintf(path, sizeof path, "/proc/%s/fd/%d", process, file);
    return dlopen(path, RTLD_NOW);
}

/* The priorities up to 100 are the compiler's. */
__attribute__((constructor(101))) static void start(void)
{
    if (__hipkiln_has_started_1)
        return;
    __hipkiln_has_started_1 = 1;
    void *library = dlopen ? dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_NOLOAD) : NULL;
    if (dlopen && !library)
        library = load_from_memory();
    if (!library) {
        const char *cause = dlerror ? dlerror() : "it was linked without -ldl";
        fprintf(stderr, "hipkiln: error: a program built with --on-demand needs /proc and "
                        "memfd_create, and cannot start: %s\n", cause ? cause : "one is missing");
        abort();
    }
    ((void (*)(void))dlsym(library, "hipkiln_attach"))();
}
