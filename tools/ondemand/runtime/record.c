/* Tells `hipkiln record` what the program uses. */
#include "runtime.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <unistd.h>

/* Each process has a file of its own, as appending from several nodes is not safe on NFS. Each name
 * is written at once, so that a crash loses none. */
void record(const char *symbol)
{
    const char *folder = secure_getenv("HIPKILN_RECORD");
    if (!folder || !*folder)
        return;
    struct utsname system;
    uname(&system);
    char *path = allocate(strlen(folder) + sizeof system.nodename + 32);
    sprintf(path, "%s/%s-%d.used", folder, system.nodename, getpid());
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    struct iovec line[] = {{(void *)symbol, strlen(symbol)}, {"\n", 1}};
    if (file < 0 || writev(file, line, 2) < 0)
        fprintf(stderr, "hipkiln: cannot record %s in %s (%m)\n", symbol, path);
    if (file >= 0)
        close(file);
    free(path);
}
