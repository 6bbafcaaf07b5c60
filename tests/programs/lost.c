/* Rank 1 is lost in its own code, in the way that the argument names, and the others wait for it. */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

static volatile int converged;

static inline __attribute__((always_inline)) void relax(void) {
    while (!converged) {} /* computing */
}

static __attribute__((noinline)) void *solve(void *unused) {
    /* The frames above this one lie far from the top of the stack. */
    volatile char grid[1 << 20];
    grid[0] = 0;
    relax(); /* calls relax */
    return (char *)unused + grid[0];
}

static void *doze(void *unused) {
    while (!converged) pause();
    return unused;
}

static __attribute__((noinline)) void wander(const char *how) {
    char byte;
    pthread_t worker;
    if (!strcmp(how, "hidden")) prctl(PR_SET_DUMPABLE, 0);
    if (!strcmp(how, "computing")) solve(NULL); /* calls solve */
    if (!strcmp(how, "thread") && !pthread_create(&worker, NULL, solve, NULL)) pthread_join(worker, NULL);
    if (!strcmp(how, "sleeping-thread") && !pthread_create(&worker, NULL, doze, NULL)) pthread_join(worker, NULL);
    if (!strcmp(how, "reading") && !mkfifo("input", 0600))
        converged = read(open("input", O_RDWR), &byte, 1); /* reading */
    while (!converged) sleep(100); /* sleeping */
}

int main(int argc, char **argv) {
    int rank, sum;
    if (!strcmp(argv[1], "late") && !strcmp(getenv("PMI_RANK"), "1")) wander(argv[1]);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) wander(argv[1]); /* calls wander */
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
}
