/* The last rank sleeps, so that only a pause can wake it. With an argument, the others wait for it. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == size - 1) {
        printf("sleeper %d\n", getpid());
        fflush(stdout);
    } else if (argc > 1) {
        MPI_Barrier(MPI_COMM_WORLD);
    }
    for (;;)
        sleep(1000);
}
