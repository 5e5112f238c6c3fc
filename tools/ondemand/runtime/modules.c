/* Files of code that a program loads itself, as Tensile's libraries do, and whose kernels are deferred.
 * src/module/file.rs writes their format.
 *
 * The program's handle is that of a real module, which holds whatever was not deferred. So HIP itself
 * judges whether the file suits the GPU, and answers every other question about it. */
#include "runtime.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define KERNELS_ENTRY "hipkiln-1-module"
#define REST_ENTRY "hipkiln-1-rest"
/* The table of entries lies within these first bytes. */
#define HEAD_BYTES 512

/* A part that HIP has been given. HIP may read its code for as long as it is loaded. */
struct loaded {
    struct loaded *next;
    struct part part;
    void *handle;
};

struct deferred {
    struct deferred *next;
    void *handle;
    int device;
    char *file;
    size_t bytes;
    /* What HIP has been given for that handle. */
    void *rest;
    size_t rest_bytes;
    /* Its real path, less the name. */
    char *folder;
    struct loaded *loaded;
    /* It is held while code is sought. */
    lock_t lock;
};

static struct deferred *modules;
static lock_t list;

static int call(const struct hook *hook, const void *first, const void *second, const void *third)
{
    void *arguments[MOST_ARGUMENTS] = {(void *)first, (void *)second, (void *)third};
    return (int)(intptr_t)call_hip(hook, arguments);
}

static int current_device(void)
{
    int device = 0;
    call(first_hook("hipGetDevice"), &device, NULL, NULL);
    return device;
}

static void change_device(int from, int to)
{
    if (from != to)
        call(first_hook("hipSetDevice"), (void *)(intptr_t)to, NULL, NULL);
}

/* Returns null for any other file, of which HIP is the judge. */
static char *map_if_deferred(int file, size_t *bytes)
{
    struct stat status;
    char head[HEAD_BYTES] = {0};
    if (fstat(file, &status) || !S_ISREG(status.st_mode) || pread(file, head, sizeof head, 0) <= 0 ||
        !memmem(head, sizeof head, KERNELS_ENTRY, strlen(KERNELS_ENTRY)))
        return NULL;
    *bytes = status.st_size;
    char *mapping = mmap(NULL, *bytes, PROT_READ, MAP_PRIVATE, file, 0);
    if (mapping == MAP_FAILED)
        stop("cannot read a file of deferred kernels (%m)");
    size_t size;
    if (!bundle_fits(mapping, *bytes) || !bundle_entry(mapping, KERNELS_ENTRY, &size) ||
        !bundle_entry(mapping, REST_ENTRY, &size))
        stop("%s is damaged; install or build it again", file_holding(mapping));
    return mapping;
}

static char *map_path(const char *path, size_t *bytes)
{
    struct stat status;
    /* Opening a pipe would wait for its writer. */
    if (stat(path, &status) || !S_ISREG(status.st_mode))
        return NULL;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return NULL;
    char *mapping = map_if_deferred(file, bytes);
    close(file);
    return mapping;
}

/* Classic Tensile reads a file and gives HIP its bytes, but still has it open. That shows its folder.
 * No file is opened again, since closing it would release the program's locks on it. */
static char *map_file_of(const char *image, size_t *bytes)
{
    size_t size;
    if (!bundle_entry(image, KERNELS_ENTRY, &size))
        return NULL;
    DIR *descriptors = opendir("/proc/self/fd");
    for (struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        char *mapping = entry->d_name[0] == '.' ? NULL : map_if_deferred(atoi(entry->d_name), bytes);
        if (!mapping)
            continue;
        if (bundle_bytes(mapping) == bundle_bytes(image) && !memcmp(mapping, image, bundle_bytes(mapping))) {
            closedir(descriptors);
            return mapping;
        }
        munmap(mapping, *bytes);
    }
    stop("hipModuleLoadData was given deferred kernels whose file is not open, so their generator cannot "
         "be found; keep the file open during that call, or build without --on-demand");
}

bool load_module(enum role role, void **handle, const char *source, int *status)
{
    if (!handle || !source)
        return false;
    size_t bytes, rest_bytes;
    char *file = role == LOAD ? map_path(source, &bytes) : map_file_of(source, &bytes);
    if (!file)
        return false;
    /* HIP would look up the name of a mapped file, and 6.3 cuts that off at a blank. */
    const char *entry = bundle_entry(file, REST_ENTRY, &rest_bytes);
    void *rest = memcpy(map_memory(rest_bytes), entry, rest_bytes);
    *status = call(first_hook("hipModuleLoadData"), handle, rest, NULL);
    /* HIP may still point into an image that it has refused, so the copy stays. */
    if (*status) {
        munmap(file, bytes);
        return true;
    }
    struct deferred *module = allocate(sizeof *module);
    *module = (struct deferred){.handle = *handle, .device = current_device(), .file = file, .bytes = bytes};
    module->rest = rest;
    module->rest_bytes = rest_bytes;
    module->folder = file_holding(file);
    *strrchr(module->folder, '/') = 0;
    lock(&list);
    module->next = modules;
    modules = module;
    unlock(&list);
    return true;
}

static struct deferred **link_to(const void *handle)
{
    struct deferred **link = &modules;
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    return link;
}

/* A row is a line end, a kernel's name, a blank and the id of its pass. */
static bool pass_of(const struct deferred *module, const char *name, char *pass)
{
    size_t bytes, length = strlen(name);
    const char *at = bundle_entry(module->file, KERNELS_ENTRY, &bytes), *end = at + bytes;
    while ((at = memchr(at, '\n', end - at)) && (size_t)(end - ++at) > length + PASS_ID_BYTES) {
        if (at[length] == ' ' && !memcmp(at, name, length)) {
            memcpy(pass, at + length + 1, PASS_ID_BYTES);
            return true;
        }
    }
    return false;
}

/* A module belongs to the device that was current when the program loaded its file. */
static struct loaded *load_part(struct deferred *module, const char *pass, const char *name)
{
    struct loaded *loaded = allocate(sizeof *loaded);
    struct part found = find_part_of_module(module->file, module->folder, pass, name);
    /* A code object must be aligned, which in its part it is not. */
    struct part *part = &loaded->part;
    part->mapping_bytes = found.code_bytes + found.names_bytes;
    part->mapping = map_memory(part->mapping_bytes);
    part->code = memcpy(part->mapping, found.code, found.code_bytes);
    part->names = memcpy((char *)part->mapping + found.code_bytes, found.names, found.names_bytes);
    part->names_bytes = found.names_bytes;
    close_part(&found);

    int device = current_device();
    change_device(device, module->device);
    int status = call(first_hook("hipModuleLoadData"), &loaded->handle, part->code, NULL);
    change_device(module->device, device);
    if (status)
        stop("HIP refuses the code of %s of %s, with its error %d", name, module->folder, status);
    loaded->next = module->loaded;
    return module->loaded = loaded;
}

void *module_with(void *handle, const char *name)
{
    lock(&list);
    struct deferred *module = *link_to(handle);
    unlock(&list);
    char pass[PASS_ID_BYTES + 1] = {0};
    if (!module || !pass_of(module, name, pass))
        return handle;
    lock(&module->lock);
    struct loaded *loaded = module->loaded;
    while (loaded && !part_holds(&loaded->part, name))
        loaded = loaded->next;
    if (!loaded)
        loaded = load_part(module, pass, name);
    unlock(&module->lock);
    return loaded->handle;
}

bool unload_module(const struct hook *hook, void *handle, int *status)
{
    lock(&list);
    struct deferred **link = link_to(handle), *module = *link;
    if (module)
        *link = module->next;
    unlock(&list);
    if (!module)
        return false;
    while (module->loaded) {
        struct loaded *loaded = module->loaded;
        module->loaded = loaded->next;
        if (!call(hook, loaded->handle, NULL, NULL))
            close_part(&loaded->part);
        free(loaded);
    }
    *status = call(hook, handle, NULL, NULL);
    if (!*status)
        munmap(module->rest, module->rest_bytes);
    munmap(module->file, module->bytes);
    free(module->folder);
    free(module);
    return true;
}
