/* Stands in for clang where a test needs a fault, and a benchmark needs scale.
 *
 * It answers the driver's questions, and then plays the front end and the linker. The output is the
 * ELF header of a code object for the target, then the source's text and macros. Macros also say
 * how to behave:
 *   -DSLEEP=MS   take this long            -DHOLD=MIB   use this much memory meanwhile
 *   -DGATE=FILE  wait for FILE to exist    -DPAD=BYTES  make the output larger
 *   -DKILL=N     die of SIGKILL            -DFAIL=N     fail with a message
 *   -DWRONG_TARGET=ID  write code for that target instead    -DNO_ELF  write only the text
 * KILL and FAIL act in the first N runs that $STAND_IN_LOG shows for the same macros and target.
 * That file gets a line "+|- PID MIB TARGET MACROS" as each compile starts and ends. */
#define _GNU_SOURCE
#include <elf.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

/* The machine numbers and features of LLVM's AMDGPU user guide. */
static const struct {
    const char *name;
    int machine, has_xnack, has_sramecc;
} processors[] = {
    {"gfx900", 0x2c, 1, 0},  {"gfx906", 0x2f, 1, 1},  {"gfx908", 0x30, 1, 1},
    {"gfx90a", 0x3f, 1, 1},  {"gfx942", 0x4c, 1, 1},  {"gfx1030", 0x36, 0, 0},
    {"gfx1100", 0x41, 0, 0}, {"gfx1101", 0x46, 0, 0}, {"gfx1200", 0x48, 0, 0},
    {"gfx1201", 0x4e, 0, 0},
};
#define PROCESSORS (sizeof processors / sizeof *processors)

static int count;
static char **words;
static char job[4096];

static const char *after(const char *option)
{
    for (int i = 1; i < count; i++)
        if (strcmp(words[i], option) == 0)
            return i + 1 < count ? words[i + 1] : "";
    return NULL;
}

static const char *joined(const char *start)
{
    for (int i = 1; i < count; i++)
        if (strncmp(words[i], start, strlen(start)) == 0)
            return words[i] + strlen(start);
    return NULL;
}

static long number(const char *start)
{
    return joined(start) ? atol(joined(start)) : 0;
}

/* A spelling of a path that hipkiln takes for one of the machine's own, and so does not observe. */
static const char *unseen(const char *path)
{
    char *spelled;
    const char *folder = path[0] == '/' ? "" : get_current_dir_name();
    return asprintf(&spelled, "/proc/..%s/%s", folder, path) < 0 ? path : spelled;
}

static void note(char sign)
{
    const char *log = getenv("STAND_IN_LOG");
    if (log)
        dprintf(open(unseen(log), O_WRONLY | O_APPEND | O_CREAT, 0666), "%c %d %ld %s\n", sign, getpid(),
                number("HOLD="), job);
}

static int runs_so_far(void)
{
    FILE *log = getenv("STAND_IN_LOG") ? fopen(unseen(getenv("STAND_IN_LOG")), "r") : NULL;
    char line[sizeof job + 64], other[sizeof job];
    int runs = 0;
    while (log && fgets(line, sizeof line, log))
        runs += sscanf(line, "+ %*d %*d %4095[^\n]", other) == 1 && strcmp(other, job) == 0;
    return runs;
}

static FILE *open_file(const char *path, const char *mode)
{
    FILE *file = fopen(path, mode);
    if (!file) {
        perror(path);
        exit(1);
    }
    return file;
}

static void copy(FILE *in, FILE *out)
{
    for (int byte; (byte = getc(in)) != EOF;)
        putc(byte, out);
}

/* The two bits of a feature that the processor has: 1 for any setting, 2 for off, 3 for on. */
static int setting(const char *target, const char *feature)
{
    const char *named = strstr(target, feature);
    return !named ? 1 : named[strlen(feature)] == '-' ? 2 : 3;
}

static void write_header(const char *target, FILE *out)
{
    size_t length = strcspn(target, ":\n"), i = 0;
    while (i < PROCESSORS &&
           (strlen(processors[i].name) != length || strncmp(processors[i].name, target, length)))
        i++;
    if (i == PROCESSORS) {
        fprintf(stderr, "error: the stand-in's table of processors lacks %s", target);
        exit(1);
    }
    Elf64_Ehdr header = {
        /* The OS ABI is AMD's HSA, whose ABI version 2 is code object version 4. */
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT, 64, 2},
        .e_type = ET_DYN,
        .e_machine = EM_AMDGPU,
        .e_version = EV_CURRENT,
        .e_flags = processors[i].machine | processors[i].has_xnack * setting(target, ":xnack") << 8 |
                   processors[i].has_sramecc * setting(target, ":sramecc") << 10,
        .e_ehsize = sizeof header,
    };
    fwrite(&header, sizeof header, 1, out);
}

/* The linker sees no macros, so the object's first line names its target, or is empty for none. */
static int link_object(void)
{
    FILE *in = open_file(after("-flavor"), "r"), *out = open_file(after("-o"), "w");
    char target[128];
    if (fgets(target, sizeof target, in) && target[0] != '\n')
        write_header(target, out);
    copy(in, out);
    return fclose(out) ? perror("write"), 1 : 0;
}

/* It does not poll, since each look at a file wakes hipkiln. It gives up after a quiet minute. */
static void wait_for(const char *gate)
{
    struct pollfd watch = {.fd = inotify_init(), .events = POLLIN};
    inotify_add_watch(watch.fd, unseen(dirname(strdup(gate))), IN_CREATE | IN_MOVED_TO);
    char events[4096];
    while (access(unseen(gate), F_OK) && poll(&watch, 1, 60000) > 0)
        if (read(watch.fd, events, sizeof events) < 0)
            return;
}

static int compile(void)
{
    int length = snprintf(job, 64, "%s", after("-target-cpu"));
    for (int i = 1; i + 1 < count && length < 3000; i++)
        if (strcmp(words[i], "-D") == 0)
            length += snprintf(job + length, 1000, " %.900s", words[i + 1]);
    note('+');
    volatile char *memory = malloc((number("HOLD=") << 20) + 1);
    for (long at = 0; at < number("HOLD=") << 20; at += 4096)
        memory[at] = 1;
    if (number("SLEEP="))
        usleep(1000 * number("SLEEP="));
    if (joined("GATE="))
        wait_for(joined("GATE="));
    note('-');
    if (number("KILL=") && runs_so_far() <= number("KILL="))
        raise(SIGKILL);
    if (number("FAIL=") && runs_so_far() <= number("FAIL="))
        return fprintf(stderr, "error: told to fail\n") > 0;

    FILE *in = open_file(words[2], "r"), *out = open_file(after("-o"), "w");
    const char *target = joined("WRONG_TARGET=") ? joined("WRONG_TARGET=") : after("-target-cpu");
    fprintf(out, "%s\n", joined("NO_ELF") ? "" : target);
    copy(in, out);
    fprintf(out, "%s\n%*s", job, (int)number("PAD="), "");
    return fclose(out) ? perror("write"), 1 : 0;
}

int main(int argc, char **argv)
{
    count = argc;
    words = argv;
    if (after("--version")) {
        puts("stand-in for clang");
        return 0;
    }
    if (after("--print-supported-cpus")) {
        for (size_t i = 0; i < PROCESSORS; i++)
            printf("%s%c", processors[i].name, i + 1 < PROCESSORS ? ' ' : '\n');
        return 0;
    }
    if (after("-###")) {
        const char *source = argv[argc - 3];
        /* With -ffast-math a compile has one stage, and so one pair of lines in the log. */
        printf(" \"%s\" \"-cc1\" \"%s\" \"-ffast-math\" \"-target-cpu\" \"%s\""
               " \"-D\" \"%s\" \"-o\" \"t.o\" \"%s\"\n",
               argv[0], source, joined("--offload-arch="), argv[argc - 4] + 2, source);
        return printf(" \"%s\" \"-flavor\" \"t.o\" \"-o\" \"%s\"\n", argv[0], after("-o")) < 0;
    }
    if (after("-E"))
        return fprintf(stderr, "error: the stand-in has no preprocessor\n") > 0;
    if (after("-flavor"))
        return link_object();
    return after("-cc1") ? compile() : 0;
}
