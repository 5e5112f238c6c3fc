/* Turns a start of clang for HIP into `hipkiln cc clang ...`, and gives the hook back to a Python whose
 * PYTHONPATH a build has replaced. It leaves every other program alone.
 *
 * LD_PRELOAD brings this library into every program of a build. So it needs no C library, and has
 * no symbol, no relocation and no thread-local data: only `intercept`, which the loader calls once.
 */

#define VARIABLE "HIPKILN_INTERCEPT="
#define LIBRARY "hipkiln-intercept.so"
#define PYTHON_PATH "PYTHONPATH="
#define PATH_BYTES 4096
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

/* Puts the program's real path into `path`, and gives its name. Both are empty if it is unknown. */
static char *real_name(char path[PATH_BYTES]) {
    long length = system_call(SYS_READLINK, "/proc/self/exe", path, PATH_BYTES - 1);
    path[length < 0 ? 0 : length] = 0;
    return after_last(path, '/');
}

/* Whether the program is clang behind a link of another name, such as c++. */
static int is_link_to_clang(void) {
    char path[PATH_BYTES];
    return is_clang(real_name(path));
}

static char *value_of(char **variables, const char *start) {
    char *value = 0;
    for (; *variables && !value; variables++) value = after(*variables, start);
    return value;
}

static int length_of(const char *text) {
    int length = 0;
    while (text[length]) length++;
    return length;
}

/* Gives the new end. */
static char *append(char *end, const char *text) {
    while ((*end = *text++)) end++;
    return end;
}

/* Starts a Python again, unless the hook is first on its path already. */
static void restore_hook(char **arguments, char **variables) {
    char *hook = value_of(variables, "HIPKILN_HOOK="), *path = value_of(variables, PYTHON_PATH);
    if (!hook || !*hook) return;
    char *rest = path ? after(path, hook) : 0;
    char program[PATH_BYTES];
    if ((rest && (!*rest || *rest == ':')) || !after(real_name(program), "python")) return;

    char entry[sizeof PYTHON_PATH + length_of(hook) + 1 + (path ? length_of(path) : 0)];
    char *end = append(append(entry, PYTHON_PATH), hook);
    /* An empty entry would stand for the working folder. */
    if (path && *path) append(append(end, ":"), path);
    int size = 0;
    while (variables[size]) size++;
    char *passed[size + 2], **next = passed;
    for (int i = 0; i < size; i++)
        if (!after(variables[i], PYTHON_PATH)) *next++ = variables[i];
    next[0] = entry;
    next[1] = 0;
    system_call(SYS_EXECVE, program, arguments, (long)passed);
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
    if (after(after_last(arguments[0], '/'), "python")) restore_hook(arguments, variables);

    char *hipkiln = value_of(variables, VARIABLE);
    if (!hipkiln || !*hipkiln) return;
    /* The two names differ for a script, and where clang is told to act under another name. */
    if (name == program || !equals(after_last(arguments[0], '/'), name)) return;
    if (is_launchers_line(name, count, arguments))
        start_launcher(hipkiln, program, count, arguments, variables);
}
