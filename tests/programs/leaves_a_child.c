/* Rank 0 forks a child that stays on. Given an argument, the child first gives up the output that it has inherited. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0 && fork() == 0) {
        setsid();
        printf("child %d\n", getpid());
        fflush(stdout);
        for (int descriptor = 0; argc > 1 && descriptor < 1024; descriptor++)
            close(descriptor);
        sleep(100);
        _exit(0);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
