/* Ends at once, or given an argument when its input ends. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0 && argc > 1 && puts("ready") && !fflush(stdout))
        while (getchar() != EOF) {}
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
