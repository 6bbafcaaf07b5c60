/* A library that the tests link programs with, so that a rank which waits inside MPI sleeps between polls. Ranks that
 * spin would take the cores from the tests that run beside them. The rank stays in the same MPI call either way. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <time.h>

enum { POLLS_BETWEEN_NAPS = 64, NAP_MICROSECONDS = 2000 };

static long nap_microseconds = NAP_MICROSECONDS;
static __thread unsigned idle_polls;

/* A nap delays the rank, so a test of timing may ask for shorter ones. */
__attribute__((constructor)) static void read_setting(void)
{
    const char *setting = getenv("NAP_MICROSECONDS");
    if (setting)
        nap_microseconds = atol(setting);
}

static void after_idle_poll(void)
{
    if (++idle_polls % POLLS_BETWEEN_NAPS == 0) {
        int earlier = errno;
        nanosleep(&(struct timespec){.tv_nsec = nap_microseconds * 1000}, NULL);
        errno = earlier;
    }
}

/* Open MPI calls this after each idle poll, given mpi_yield_when_idle. */
int sched_yield(void)
{
    after_idle_poll();
    return 0;
}

/* MPICH polls UCX. */
unsigned ucp_worker_progress(void *worker)
{
    static unsigned (*progress)(void *);
    if (!progress)
        progress = dlsym(RTLD_NEXT, "ucp_worker_progress");
    unsigned events = progress(worker);
    if (events)
        idle_polls = 0;
    else
        after_idle_poll();
    return events;
}
