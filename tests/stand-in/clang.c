/* Stands in for clang where a test needs a fault, and a benchmark needs scale.
 *
 * It answers the driver's questions, and then plays the front end and the linker. The output is
 * the source's text and macros. Macros also say how to behave:
 *   -DSLEEP=MS   take this long            -DHOLD=MIB   use this much memory meanwhile
 *   -DGATE=FILE  wait for FILE to exist    -DPAD=BYTES  make the output larger
 *   -DKILL=N     die of SIGKILL            -DFAIL=N     fail with a message
 * KILL and FAIL act in the first N runs that $STAND_IN_LOG shows for the same macros and target.
 * That file gets a line "+|- PID MIB TARGET MACROS" as each compile starts and ends. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

static void note(char sign)
{
    const char *log = getenv("STAND_IN_LOG");
    if (log)
        dprintf(open(log, O_WRONLY | O_APPEND | O_CREAT, 0666), "%c %d %ld %s\n", sign, getpid(),
                number("HOLD="), job);
}

static int runs_so_far(void)
{
    FILE *log = getenv("STAND_IN_LOG") ? fopen(getenv("STAND_IN_LOG"), "r") : NULL;
    char line[sizeof job + 64], other[sizeof job];
    int runs = 0;
    while (log && fgets(line, sizeof line, log))
        runs += sscanf(line, "+ %*d %*d %4095[^\n]", other) == 1 && strcmp(other, job) == 0;
    return runs;
}

static FILE *copy(const char *from, const char *to)
{
    FILE *in = fopen(from, "r"), *out = fopen(to, "w");
    if (!in || !out) {
        perror(in ? to : from);
        exit(1);
    }
    for (int byte; (byte = getc(in)) != EOF;)
        putc(byte, out);
    return out;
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
    for (int tries = 0; joined("GATE=") && access(joined("GATE="), F_OK) && tries < 6000; tries++)
        usleep(10000);
    note('-');
    if (number("KILL=") && runs_so_far() <= number("KILL="))
        raise(SIGKILL);
    if (number("FAIL=") && runs_so_far() <= number("FAIL="))
        return fprintf(stderr, "error: told to fail\n") > 0;

    FILE *depfile = after("-dependency-file") ? fopen(after("-dependency-file"), "w") : NULL;
    if (depfile && !joined("NO_DEPFILE"))
        fprintf(depfile, "x: %s\n", words[2]);
    FILE *out = copy(words[2], after("-o"));
    fprintf(out, "%s\n%*s", job, (int)number("PAD="), "");
    return fclose(out) ? perror("write"), 1 : 0;
}

int main(int argc, char **argv)
{
    count = argc;
    words = argv;
    if (after("--print-supported-cpus"))
        return puts("gfx900 gfx906 gfx908 gfx90a gfx942 gfx1030 gfx1100 gfx1101 gfx1200 gfx1201") < 0;
    if (after("-###")) {
        const char *source = argv[argc - 3];
        printf(" \"%s\" \"-cc1\" \"%s\" \"-target-cpu\" \"%s\" \"-D\" \"%s\" \"-o\" \"t.o\" \"%s\"\n",
               argv[0], source, joined("--offload-arch="), argv[argc - 4] + 2, source);
        return printf(" \"%s\" \"-flavor\" \"t.o\" \"-o\" \"%s\"\n", argv[0], after("-o")) < 0;
    }
    if (after("-flavor"))
        return fclose(copy(after("-flavor"), after("-o"))) ? perror("write"), 1 : 0;
    return after("-cc1") ? compile() : 0;
}
