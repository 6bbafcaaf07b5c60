/* Ranks 0 and 1 are deadlocked. Rank 2 goes on, in the way that the argument names, until the file "over" exists. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int is_over(void) { return access("over", F_OK) == 0; }

static void *compute(void *unused)
{
    while (!is_over())
        continue;
    puts("result");
    fflush(stdout);
    return unused;
}

int main(int argc, char **argv)
{
    int rank, value;
    pthread_t worker;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &value);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank < 2) {
        MPI_Recv(&value, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (!strcmp(argv[1], "thread")) {
        pthread_create(&worker, NULL, compute, NULL);
    } else {
        for (; !is_over(); usleep(10000))
            if (!strcmp(argv[1], "polling"))
                MPI_Iprobe(0, 0, MPI_COMM_WORLD, &value, MPI_STATUS_IGNORE);
        compute(NULL);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
