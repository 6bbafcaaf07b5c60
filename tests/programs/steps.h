/* Lets a test decide when a program goes on: each line on rank 0's stdin is one "go". */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static inline void await_go(void)
{
    fflush(stdout);
    while (getchar() > '\n')
        ;
}

static inline int world_rank(void)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

static inline void sleep_for_good(void)
{
    fflush(stdout);
    for (;;)
        pause();
}
