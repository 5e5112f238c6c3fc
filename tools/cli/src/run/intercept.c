/* Turns a start of clang for HIP into `hipkiln cc clang ...`, and leaves every other program alone.
 *
 * glibc's loader runs this library, which LD_AUDIT names, before it loads the program's own
 * libraries. It uses no C library, so it works with any loader and costs next to nothing.
 */

#define VARIABLE "HIPKILN_INTERCEPT="
#define AT_EXECFN 31
#define SYS_EXECVE 59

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

/* clang or clang++, perhaps with "amd" before it and a version after it. */
static int is_clang(char *name) {
    char *rest = after(name, "clang");
    if (!rest) rest = after(name, "amdclang");
    if (!rest) return 0;
    if (after(rest, "++")) rest += 2;
    return !*rest || (rest[0] == '-' && rest[1] >= '0' && rest[1] <= '9');
}

/* The launcher judges the line in full. This only keeps plain C and C++ from paying for that. */
static int may_be_hip(char **arguments) {
    if (arguments[0] && after(arguments[0], "-cc1")) return 0;
    for (; *arguments; arguments++) {
        char *word = *arguments;
        if (equals(after_last(word, '.'), "hip") || equals(word, "-xhip") ||
            equals(word, "--hip-link") || word[0] == '@')
            return 1;
    }
    return 0;
}

__attribute__((constructor)) static void intercept(int count, char **arguments, char **variables) {
    char *hipkiln = 0, *program = 0;
    int size = 0;
    for (; variables[size]; size++)
        if (after(variables[size], VARIABLE)) hipkiln = after(variables[size], VARIABLE);
    /* The kernel's notes follow the variables. One is the path by which the program was started. */
    for (unsigned long *note = (unsigned long *)(variables + size + 1); note[0]; note += 2)
        if (note[0] == AT_EXECFN) program = (char *)note[1];
    if (!hipkiln || !program || count < 1) return;

    /* The two names differ for a script, and where clang is told to act under another name. */
    char *name = after_last(program, '/');
    if (!is_clang(name) || !equals(after_last(arguments[0], '/'), name)) return;
    if (name == program || !may_be_hip(arguments + 1)) return;

    char *line[count + 3], *kept[size + 1];
    line[0] = hipkiln, line[1] = "cc", line[2] = program;
    for (int i = 1; i <= count; i++) line[i + 2] = arguments[i];
    /* Without the variable, the launcher can start this very compiler. */
    int length = 0;
    for (int i = 0; i <= size; i++)
        if (!variables[i] || !after(variables[i], VARIABLE)) kept[length++] = variables[i];

    /* If this fails, clang runs after all. */
    long call = SYS_EXECVE;
    __asm__ volatile("syscall" : "+a"(call) : "D"(hipkiln), "S"(line), "d"(kept) : "rcx", "r11", "memory");
}

/* With this answer the loader drops the library, and audits nothing. */
unsigned la_version(unsigned version) {
    (void)version;
    return 0;
}
