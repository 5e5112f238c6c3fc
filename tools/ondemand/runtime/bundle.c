/* Reads and writes clang's offload bundles. hipkiln's container is one too. */
#include "runtime.h"

#include <stdio.h>
#include <string.h>

#define MAGIC "__CLANG_OFFLOAD_BUNDLE__"
#define MAGIC_BYTES (sizeof MAGIC - 1)
#define PAGE_BYTES 4096

struct __attribute__((packed)) row {
    uint64_t offset, bytes, id_bytes;
    char id[];
};

struct __attribute__((packed)) table {
    char magic[MAGIC_BYTES];
    uint64_t count;
};

static struct row *row_after(const struct row *row)
{
    return (struct row *)(row->id + row->id_bytes);
}

const char *bundle_entry(const char *bundle, const char *id, size_t *bytes)
{
    const struct table *table = (const void *)bundle;
    if (!bundle || strncmp(table->magic, MAGIC, MAGIC_BYTES))
        return NULL;
    const struct row *row = (const void *)(table + 1);
    for (uint64_t number = 0; number < table->count; number++, row = row_after(row)) {
        if (row->id_bytes == strlen(id) && !memcmp(row->id, id, row->id_bytes)) {
            *bytes = row->bytes;
            return bundle + row->offset;
        }
    }
    return NULL;
}

/* Whether these bytes are a bundle that lies within them. */
bool bundle_fits(const char *bundle, size_t bytes)
{
    const struct table *table = (const void *)bundle;
    if (bytes < sizeof *table || memcmp(table->magic, MAGIC, MAGIC_BYTES))
        return false;
    const struct row *row = (const void *)(table + 1);
    for (uint64_t number = 0; number < table->count; number++, row = row_after(row)) {
        size_t left = bundle + bytes - (const char *)row;
        if (left < sizeof *row || row->id_bytes > left - sizeof *row || row->offset > bytes ||
            row->bytes > bytes - row->offset)
            return false;
    }
    return true;
}

/* The last entry ends it. */
size_t bundle_bytes(const char *bundle)
{
    const struct table *table = (const void *)bundle;
    const struct row *row = (const void *)(table + 1);
    for (uint64_t number = 1; number < table->count; number++)
        row = row_after(row);
    return row->offset + row->bytes;
}

static size_t whole_pages(size_t bytes)
{
    return (bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

void *make_bundle(const struct part *parts, int count, size_t *bytes)
{
    *bytes = PAGE_BYTES;
    for (int number = 0; number < count; number++)
        *bytes += whole_pages(parts[number].code_bytes);
    char *bundle = map_memory(*bytes);
    struct table *table = (void *)bundle;
    memcpy(table->magic, MAGIC, MAGIC_BYTES);
    table->count = count + 1;

    struct row *row = (void *)(table + 1);
    size_t offset = PAGE_BYTES;
    row->offset = offset;
    row->id_bytes = sprintf(row->id, "host-x86_64-unknown-linux-gnu-");
    for (const struct part *part = parts; part < parts + count; part++) {
        row = row_after(row);
        row->offset = offset;
        row->bytes = part->code_bytes;
        row->id_bytes = sprintf(row->id, "hipv4-amdgcn-amd-amdhsa--%s", part->target);
        memcpy(bundle + offset, part->code, part->code_bytes);
        offset += whole_pages(part->code_bytes);
    }
    return bundle;
}
