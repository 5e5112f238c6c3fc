/* Finds a kernel's name and variables. A packet holds only the address of the kernel's descriptor,
 * but the loaded image around it still has its ELF header and dynamic symbols. */
#include "mock.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

static const void *dynamic_table(const char *image, Elf64_Sxword tag)
{
    const Elf64_Ehdr *header = (const void *)image;
    const Elf64_Phdr *segments = (const void *)(image + header->e_phoff);
    for (int i = 0; i < header->e_phnum; i++) {
        if (segments[i].p_type != PT_DYNAMIC)
            continue;
        const Elf64_Dyn *entry = (const void *)(image + segments[i].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == tag)
                return image + entry->d_un.d_ptr;
    }
    return NULL;
}

/* Lists the data symbols, kernel descriptors among them. The caller frees the list. */
uint32_t image_variables(const char *image, struct mock_gpu_variable **variables)
{
    const Elf64_Sym *symbols = dynamic_table(image, DT_SYMTAB);
    const char *names = dynamic_table(image, DT_STRTAB);
    const Elf64_Word *hash = dynamic_table(image, DT_HASH);
    if (!symbols || !names || !hash)
        fatal("a loaded code object has no dynamic symbols");

    uint32_t count = 0, symbol_count = hash[1];
    *variables = calloc(symbol_count, sizeof **variables);
    for (const Elf64_Sym *symbol = symbols; symbol < symbols + symbol_count; symbol++)
        if (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT)
            (*variables)[count++] = (struct mock_gpu_variable){
                names + symbol->st_name, (char *)image + symbol->st_value, symbol->st_size};
    return count;
}

/* Images share allocations, each starting on a page boundary. */
const char *loaded_image(uint64_t kernel_object, uint64_t allocation_start)
{
    uint64_t page = kernel_object / PAGE_BYTES * PAGE_BYTES;
    for (; page >= allocation_start; page -= PAGE_BYTES)
        if (memcmp((const void *)page, ELFMAG, SELFMAG) == 0)
            return (const char *)page;
    fatal("no loaded code object holds %#lx", kernel_object);
}
