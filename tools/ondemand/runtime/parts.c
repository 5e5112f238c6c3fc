/* Finds the code of a deferred symbol: in the container, beside its file, or through the engine.
 * src/part.rs and src/container.rs write the formats. */
#include "runtime.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAGIC "hipkiln part 1\n"

struct __attribute__((packed)) header {
    char magic[sizeof MAGIC];
    char pass[PASS_ID_BYTES];
    uint64_t names_bytes, code_bytes, checksum;
};

/* Every release of HIP fills this for hipGetDeviceProperties without a suffix. */
struct properties {
    _Alignas(8) char before[396];
    char target[256];
    char after[140];
};

static bool lacks(const char *device, const char *feature)
{
    return strcmp(feature, "any") && !strstr(device, feature);
}

/* A row is a processor, two features that it must have, a pass and its target. The best comes first. */
static bool pass_for(const char *container, const char *device, struct wanted *wanted)
{
    size_t bytes, length = strcspn(device, ":");
    const char *row = bundle_entry(container, DEVICES_ENTRY, &bytes);
    char processor[32], sramecc[16], xnack[16];
    int used;
    while (sscanf(row, "%31s %15s %15s %32s %63s%n", processor, sramecc, xnack, wanted->pass,
                  wanted->target, &used) == 5) {
        bool is_processor = strlen(processor) == length && !strncmp(processor, device, length);
        if (is_processor && !lacks(device, sramecc) && !lacks(device, xnack))
            return true;
        row += used;
    }
    return false;
}

/* HIP takes a symbol once for all devices, so each kind of visible GPU needs its code. */
int wanted_passes(const char *container, const char *symbol, struct wanted *passes)
{
    int (*count_devices)(int *) = first_hook("hipGetDeviceCount")->real;
    int (*describe)(struct properties *, int) = first_hook("hipGetDeviceProperties")->real;
    int devices = 0, count = 0;
    if (count_devices(&devices) || !devices)
        return 0;
    struct properties properties = {0};
    for (int device = 0; device < devices && count < MOST_TARGETS; device++) {
        if (describe(&properties, device) || !pass_for(container, properties.target, &passes[count]))
            continue;
        int first = 0;
        while (strcmp(passes[first].pass, passes[count].pass))
            first++;
        count += first == count;
    }
    if (!count)
        stop("%s in %s was not built for this GPU, %s; build it again with that target", symbol,
             file_holding(container), properties.target);
    return count;
}

bool part_holds(const struct part *part, const char *symbol)
{
    size_t length = strlen(symbol);
    const char *at = part->names, *end = at + part->names_bytes;
    while (at < end) {
        const char *line_end = memchr(at, '\n', end - at);
        if (!line_end)
            return false;
        if ((size_t)(line_end - at) == length && !memcmp(at, symbol, length))
            return true;
        at = line_end + 1;
    }
    return !part->names_bytes;
}

/* FNV-1a. */
static uint64_t checksum(const char *bytes, size_t count)
{
    uint64_t sum = 0xcbf29ce484222325;
    for (size_t at = 0; at < count; at++)
        sum = (sum ^ (unsigned char)bytes[at]) * 0x100000001b3;
    return sum;
}

/* Looks through parts that stand one after another for a sound one of this pass with the symbol. */
static bool search(const char *at, size_t left, const char *pass, const char *symbol, struct part *part)
{
    while (left >= sizeof(struct header)) {
        const struct header *header = (const void *)at;
        left -= sizeof *header;
        if (memcmp(header->magic, MAGIC, sizeof MAGIC) || header->names_bytes > left ||
            header->code_bytes > left - header->names_bytes)
            return false;
        size_t bytes = header->names_bytes + header->code_bytes;
        part->names = at + sizeof *header;
        part->names_bytes = header->names_bytes;
        part->code = part->names + part->names_bytes;
        part->code_bytes = header->code_bytes;
        if (!memcmp(header->pass, pass, PASS_ID_BYTES) && part_holds(part, symbol) &&
            checksum(part->names, bytes) + header->names_bytes == header->checksum)
            return true;
        at = part->names + bytes;
        left -= bytes;
    }
    return false;
}

void close_part(struct part *part)
{
    if (part->mapping)
        munmap(part->mapping, part->mapping_bytes);
    part->mapping = NULL;
}

static bool search_mapping(const char *pass, const char *symbol, struct part *part)
{
    if (part->mapping && search(part->mapping, part->mapping_bytes, pass, symbol, part))
        return true;
    close_part(part);
    return false;
}

static void map_file(int folder, const char *name, struct part *part)
{
    int file = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return;
    part->mapping_bytes = lseek(file, 0, SEEK_END);
    void *mapping = mmap(NULL, part->mapping_bytes, PROT_READ, MAP_PRIVATE, file, 0);
    part->mapping = mapping == MAP_FAILED ? NULL : mapping;
    close(file);
}

/* A pass has a folder of parts there, or is a file if it has only one kernel. */
static bool search_beside(const struct request *request, const char *suffix, struct part *part)
{
    const char *pass = request->pass, *symbol = request->symbol;
    char *path = allocate(strlen(request->holder) + strlen(suffix) + PASS_ID_BYTES + 1);
    sprintf(path, "%s%s%s", request->holder, suffix, pass);
    DIR *folder = opendir(path);
    if (!folder)
        map_file(AT_FDCWD, path, part);
    free(path);
    if (!folder)
        return search_mapping(pass, symbol, part);
    bool is_found = false;
    for (struct dirent *entry; !is_found && (entry = readdir(folder));) {
        if (entry->d_name[0] != '.') {
            map_file(dirfd(folder), entry->d_name, part);
            is_found = search_mapping(pass, symbol, part);
        }
    }
    closedir(folder);
    return is_found;
}

static void search_outside(const struct request *request, const char *suffix, struct part *part)
{
    if (search_beside(request, suffix, part))
        return;
    part->mapping = ask_engine(request, &part->mapping_bytes);
    if (!search_mapping(request->pass, request->symbol, part))
        stop("there is no code for %s of %s%s%s; run `hipkiln fill %s` where the compiler that built "
             "it is installed", request->symbol, request->holder, *part->target ? " on " : "",
             part->target, request->holder);
}

struct part find_part_of_module(const char *file, const char *folder, const char *pass, const char *symbol)
{
    struct part part = {0};
    search_outside(&(struct request){file, pass, symbol, folder}, "/hipkiln.kernels/", &part);
    return part;
}

struct part find_part(const char *container, const struct wanted *wanted, const char *symbol)
{
    struct part part = {0};
    strcpy(part.target, wanted->target);
    size_t bytes = 0;
    const char *built = bundle_entry(container, "hipkiln-1-parts", &bytes);
    if (search(built, bytes, wanted->pass, symbol, &part))
        return part;

    char *holder = file_holding(container);
    search_outside(&(struct request){container, wanted->pass, symbol, holder}, ".kernels/", &part);
    free(holder);
    return part;
}
