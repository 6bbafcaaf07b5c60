/* Preloaded into mpitask. For each pause of a thread, it appends the thread and the microseconds to the file $PAUSES. The time runs
 * from the request to stop, so it includes the thread's wait for a CPU on which to stop. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { DETACH = 17, INTERRUPT = 0x4207 };

static double microseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

long ptrace(int request, pid_t thread, void *address, void *data)
{
    static __thread double asked;
    long (*next)(int, pid_t, void *, void *) = dlsym(RTLD_NEXT, "ptrace");

    if (request == INTERRUPT)
        asked = microseconds();
    if (request != DETACH)
        return next(request, thread, address, data);
    double paused = microseconds() - asked;
    long result = next(request, thread, address, data);
    FILE *file = fopen(getenv("PAUSES"), "a");
    fprintf(file, "%s:%d %.0f\n", getenv("SLURMD_NODENAME"), thread, paused);
    fclose(file);
    return result;
}
