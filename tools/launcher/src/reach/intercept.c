/* Turns a start of clang for HIP into `hipkiln cc clang ...`, and leaves every other program alone.
 *
 * LD_PRELOAD brings this library into every program of a build. So it needs no C library, and has
 * no symbol, no relocation and no thread-local data: only `intercept`, which the loader calls once.
 */

#define VARIABLE "HIPKILN_INTERCEPT="
#define LIBRARY "hipkiln-intercept.so"
#define AT_EXECFN 31
#define SYS_EXECVE 59
#define SYS_READLINK 89

static long system_call(long number, const void *first, const void *second, long third) {
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third)
                     : "rcx", "r11", "memory");
    return number;
}

/* What follows `start` in `text`, or null if the text starts otherwise. */
static char *after(char *text, const char *start) {
    while (*start)
        if (*text++ != *start++) return 0;
    return text;
}

static int equals(char *text, const char *other) {
    char *rest = after(text, other);
    return rest && !*rest;
}

static char *after_last(char *text, char mark) {
    for (char *at = text; *at; at++)
        if (*at == mark) text = at + 1;
    return text;
}

/* The path by which the program was started. It is among the kernel's notes, which follow the
 * variables, and a null for each variable that another library has already removed. */
static char *program_path(char **variables) {
    while (*variables) variables++;
    while (!*variables) variables++;
    for (unsigned long *note = (unsigned long *)variables; note[0]; note += 2)
        if (note[0] == AT_EXECFN) return (char *)note[1];
    return 0;
}

/* ldd would list this library among those that a program needs. The others start their commands
 * where its file may be missing. */
static int must_not_pass_on(char *name) {
    return equals(name, "ldd") || equals(name, "chroot") || equals(name, "bwrap") ||
           equals(name, "apptainer") || equals(name, "singularity") || equals(name, "srun");
}

/* Overwrites this library's entry in LD_PRELOAD with separators. */
static void withdraw(char **variables) {
    for (; *variables; variables++) {
        char *entry = after(*variables, "LD_PRELOAD=");
        if (!entry) continue;
        for (char *at = entry; *at; at++) {
            if (*at == ':' || *at == ' ') entry = at + 1;
            char *end = after(at, "/" LIBRARY);
            while (end && entry < end) *entry++ = ':';
        }
    }
}

/* clang or clang++, perhaps with "amd" before it and a version after it. */
static int is_clang(char *name) {
    char *rest = after(name, "clang");
    if (!rest) rest = after(name, "amdclang");
    if (!rest) return 0;
    if (after(rest, "++")) rest += 2;
    return !*rest || (rest[0] == '-' && rest[1] >= '0' && rest[1] <= '9');
}

/* Whether the program is clang behind a link of another name, such as c++. */
static int is_link_to_clang(void) {
    char path[4096];
    long length = system_call(SYS_READLINK, "/proc/self/exe", path, sizeof path - 1);
    if (length < 0) return 0;
    path[length] = 0;
    return is_clang(after_last(path, '/'));
}

/* The launcher judges the line in full. This only keeps plain C and C++ from paying for that. */
static int may_be_hip(char **arguments) {
    if (arguments[0] && after(arguments[0], "-cc1")) return 0;
    for (; *arguments; arguments++) {
        char *word = *arguments;
        if (equals(after_last(word, '.'), "hip") || equals(word, "-xhip") ||
            equals(word, "--hip-link") || equals(word, "-fgpu-rdc") || word[0] == '@')
            return 1;
    }
    return 0;
}

/* A cache must stand behind the launcher, or it would keep the launcher's result as clang's. */
static int is_launchers_line(char *name, int count, char **arguments) {
    if (equals(name, "ccache") || equals(name, "sccache")) {
        /* In `ccache hipkiln cc ...`, the launcher is on its way already. */
        if (count < 3 || equals(arguments[2], "cc")) return 0;
        return equals(after_last(arguments[1], '/'), "hipcc") || may_be_hip(arguments + 1);
    }
    return may_be_hip(arguments + 1) && (is_clang(name) || is_link_to_clang());
}

/* Returns only if hipkiln cannot be started, and the compiler then runs after all. */
static void start_launcher(char *hipkiln, char *program, int count, char **arguments,
                           char **variables) {
    char *line[count + 3];
    line[0] = hipkiln;
    line[1] = "cc";
    line[2] = program;
    for (int i = 1; i <= count; i++) line[i + 2] = arguments[i];

    /* With the variable empty, the launcher can start this very compiler. */
    int size = 0;
    while (variables[size]) size++;
    char *passed[size + 1];
    for (int i = 0; i < size; i++)
        passed[i] = after(variables[i], VARIABLE) ? VARIABLE : variables[i];
    passed[size] = 0;
    system_call(SYS_EXECVE, hipkiln, line, (long)passed);
}

__attribute__((visibility("hidden"))) void intercept(int count, char **arguments,
                                                     char **variables) {
    char *program = program_path(variables);
    if (!program || count < 1) return;
    char *name = after_last(program, '/');
    if (must_not_pass_on(name)) {
        withdraw(variables);
        return;
    }

    char *hipkiln = 0;
    for (char **variable = variables; *variable && !hipkiln; variable++)
        hipkiln = after(*variable, VARIABLE);
    if (!hipkiln || !*hipkiln) return;
    /* The two names differ for a script, and where clang is told to act under another name. */
    if (name == program || !equals(after_last(arguments[0], '/'), name)) return;
    if (is_launchers_line(name, count, arguments))
        start_launcher(hipkiln, program, count, arguments, variables);
}
