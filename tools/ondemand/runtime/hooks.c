/* Leads every call of the listed functions through a trampoline, whoever makes it.
 *
 * A library's table of symbols is changed to name the trampolines, which reaches all that the loader
 * binds from then on, and `dlsym`. What it has bound already is changed in each module's slots. So
 * neither the order of libraries nor a version script matters. */
#include "runtime.h"

#include <elf.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define MOST_HOOKS 256
#define TRAMPOLINE_BYTES 16
#define PAGE_BYTES ((uintptr_t)4096)
#define TEXT(value) #value
#define NUMBER(name) TEXT(name)

static struct hook hooks[MOST_HOOKS];
static _Atomic int hook_count;
extern const char trampolines[] __attribute__((visibility("hidden")));

__attribute__((used)) static void *enter(int number, struct frame *frame)
{
    return before_call(&hooks[number], frame);
}

/* None of the functions takes a float or a variable number of arguments. */
__asm__(".pushsection .text\n"
        ".balign " NUMBER(TRAMPOLINE_BYTES) "\n"
        "trampolines:\n"
        ".cfi_startproc\n"
        ".set .Lnumber, 0\n"
        ".rept " NUMBER(MOST_HOOKS) "\n"
        "  endbr64\n"
        "  mov $.Lnumber, %r11d\n"
        "  jmp .Lcommon\n"
        "  .balign " NUMBER(TRAMPOLINE_BYTES) "\n"
        "  .set .Lnumber, .Lnumber + 1\n"
        ".endr\n"
        ".Lcommon:\n"
        ".irp name, r9, r8, rcx, rdx, rsi, rdi, rax\n"
        "  push %\\name\n"
        "  .cfi_adjust_cfa_offset 8\n"
        ".endr\n"
        "  mov %r11d, %edi\n"
        "  lea 8(%rsp), %rsi\n"
        "  call enter\n"
        ".irp name, r11, rdi, rsi, rdx, rcx, r8, r9\n"
        "  pop %\\name\n"
        "  .cfi_adjust_cfa_offset -8\n"
        ".endr\n"
        "  jmp *%rax\n"
        ".cfi_endproc\n"
        ".popsection\n");

/* A loaded program or library. */
struct module {
    const struct dl_phdr_info *info;
    Elf64_Sym *symbols;
    const char *names;
    const uint32_t *hash;
    const Elf64_Rela *data, *functions;
    size_t data_bytes, functions_bytes, relative_count;
};

struct search {
    bool has_looked;
    /* The lowest and highest address of the functions that have just been hooked. */
    uintptr_t lowest, highest;
};

static const Elf64_Phdr *segment_of(const struct dl_phdr_info *info, unsigned type, uintptr_t address)
{
    for (const Elf64_Phdr *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++)
        if (at->p_type == type && address - (info->dlpi_addr + at->p_vaddr) < at->p_memsz)
            return at;
    return NULL;
}

static struct module read_module(const struct dl_phdr_info *info)
{
    struct module module = {.info = info};
    const Elf64_Dyn *entry = NULL;
    for (int number = 0; number < info->dlpi_phnum; number++)
        if (info->dlpi_phdr[number].p_type == PT_DYNAMIC)
            entry = (const void *)(info->dlpi_addr + info->dlpi_phdr[number].p_vaddr);
    for (; entry && entry->d_tag != DT_NULL; entry++) {
        uintptr_t value = entry->d_un.d_val;
        /* The loader makes these absolute, unless their segment is read-only. */
        void *address = (void *)(value < info->dlpi_addr ? info->dlpi_addr + value : value);
        switch (entry->d_tag) {
        case DT_SYMTAB: module.symbols = address; break;
        case DT_STRTAB: module.names = address; break;
        case DT_GNU_HASH: module.hash = address; break;
        case DT_RELA: module.data = address; break;
        case DT_RELASZ: module.data_bytes = value; break;
        case DT_RELACOUNT: module.relative_count = value; break;
        case DT_JMPREL: module.functions = address; break;
        case DT_PLTRELSZ: module.functions_bytes = value; break;
        }
    }
    return module;
}

static Elf64_Sym *definition(const struct module *module, const char *name)
{
    if (!module->hash || !module->hash[0])
        return NULL;
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    uint32_t bucket_count = module->hash[0], first = module->hash[1];
    const uint32_t *buckets = module->hash + 4 + 2 * module->hash[2];
    const uint32_t *chain = buckets + bucket_count;
    for (uint32_t at = buckets[hash % bucket_count]; at && at >= first; at++) {
        Elf64_Sym *symbol = &module->symbols[at];
        bool may_be_it = (chain[at - first] | 1) == (hash | 1) && symbol->st_shndx != SHN_UNDEF;
        if (may_be_it && !strcmp(module->names + symbol->st_name, name))
            return symbol;
        if (chain[at - first] & 1)
            break;
    }
    return NULL;
}

/* What the loader has allowed for the page of this address. */
static int protection_of(const struct dl_phdr_info *info, uintptr_t address)
{
    const Elf64_Phdr *sealed = segment_of(info, PT_GNU_RELRO, address);
    if (sealed) {
        uintptr_t end = info->dlpi_addr + sealed->p_vaddr + sealed->p_memsz;
        if (address < (end & -PAGE_BYTES))
            return PROT_READ;
    }
    unsigned flags = segment_of(info, PT_LOAD, address)->p_flags;
    return PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
}

static void overwrite(const struct dl_phdr_info *info, uintptr_t *word, uintptr_t value)
{
    void *page = (void *)((uintptr_t)word & -PAGE_BYTES);
    int protection = protection_of(info, (uintptr_t)word);
    bool is_sealed = !(protection & PROT_WRITE);
    if (is_sealed && mprotect(page, PAGE_BYTES, protection | PROT_WRITE))
        stop("this system does not let it stand before HIP's functions in %s (%m); build the "
             "program without --on-demand", info->dlpi_name);
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
    if (is_sealed)
        mprotect(page, PAGE_BYTES, protection);
}

static uintptr_t trampoline_of(const struct hook *hook)
{
    return (uintptr_t)trampolines + (hook - hooks) * TRAMPOLINE_BYTES;
}

static void hook_function(const struct module *module, const struct call *call, struct search *search)
{
    const struct dl_phdr_info *info = module->info;
    Elf64_Sym *symbol = definition(module, call->name);
    if (!symbol)
        return;
    uintptr_t real = info->dlpi_addr + symbol->st_value;
    struct hook *hook = hooks, *end = hooks + hook_count;
    while (hook < end && (hook->call != call || strcmp(hook->module, info->dlpi_name)))
        hook++;
    /* It has been hooked, and the library has not been loaded anew since. */
    if (hook < end && !segment_of(info, PT_LOAD, real))
        return;
    if (hook == hooks + MOST_HOOKS)
        stop("too many libraries define HIP's functions; preload fewer");
    hook->real = (void *)real;
    if (hook == end) {
        hook->call = call;
        hook->module = strcpy(allocate(strlen(info->dlpi_name) + 1), info->dlpi_name);
        hook_count++;
    }
    if (call->role == HELPER)
        return;
    overwrite(info, &symbol->st_value, trampoline_of(hook) - info->dlpi_addr);
    search->lowest = real < search->lowest ? real : search->lowest;
    search->highest = real > search->highest ? real : search->highest;
}

static int hook_module(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    static unsigned long long loads_seen;
    struct search *search = data;
    if (!search->has_looked && info->dlpi_adds == loads_seen)
        return 1;
    search->has_looked = true;
    loads_seen = info->dlpi_adds;
    if (segment_of(info, PT_LOAD, (uintptr_t)hooks))
        return 0;
    struct module module = read_module(info);
    for (const struct call *call = calls; call->name; call++)
        hook_function(&module, call, search);
    return 0;
}

static void redirect_slots(const struct module *module, const struct search *search,
                           const Elf64_Rela *relocations, size_t first, size_t bytes)
{
    for (size_t at = first; at < bytes / sizeof *relocations; at++) {
        unsigned type = ELF64_R_TYPE(relocations[at].r_info);
        if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT && type != R_X86_64_64)
            continue;
        uintptr_t *slot = (uintptr_t *)(module->info->dlpi_addr + relocations[at].r_offset);
        if (*slot < search->lowest || *slot > search->highest)
            continue;
        const char *name = module->names + module->symbols[ELF64_R_SYM(relocations[at].r_info)].st_name;
        for (struct hook *hook = hooks; hook < hooks + hook_count; hook++)
            if (*slot == (uintptr_t)hook->real && hook->call->role != HELPER && !strcmp(name, hook->call->name))
                overwrite(module->info, slot, trampoline_of(hook));
    }
}

static int redirect_module(struct dl_phdr_info *info, size_t size, void *search)
{
    (void)size;
    struct module module = read_module(info);
    redirect_slots(&module, search, module.data, module.relative_count, module.data_bytes);
    redirect_slots(&module, search, module.functions, 0, module.functions_bytes);
    return 0;
}

/* Only constructors call it, which the loader runs one at a time. */
void install_hooks(void)
{
    struct search search = {.lowest = UINTPTR_MAX};
    dl_iterate_phdr(hook_module, &search);
    if (search.highest)
        dl_iterate_phdr(redirect_module, &search);
}

const struct hook *first_hook(const char *name)
{
    for (const struct hook *hook = hooks; hook < hooks + hook_count; hook++)
        if (!strcmp(hook->call->name, name))
            return hook;
    stop("no library of this program defines %s; link it with libamdhip64.so", name);
}

/* What start.c calls, before any source of its program or library registers. */
EXPORTED void hipkiln_attach(void)
{
    install_hooks();
    first_hook("__hipRegisterFatBinary");
}

/* Only a preloaded copy is found by this name. Other libraries register before its constructor runs,
 * and a program may load HIP later. */
EXPORTED void *__hipRegisterFatBinary(const void *wrapper)
{
    install_hooks();
    return register_binary(first_hook("__hipRegisterFatBinary"), wrapper);
}

__attribute__((constructor)) static void on_load(void)
{
    install_hooks();
}
