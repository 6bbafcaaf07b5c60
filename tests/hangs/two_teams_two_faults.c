// Two teams hang for reasons of their own: in one the tags differ, in the other both receive first.
// ranks: 4
// verdict: deadlock
// kind: tag-mismatch
// culprits: 0 1
// innocent: 2 3
// also: cycle 2 3
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, value = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        puts("ready"); fflush(stdout);
        MPI_Ssend(&value, 1, MPI_INT, 1, 10, MPI_COMM_WORLD); // <- site
    } else if (rank == 1) {
        MPI_Recv(&value, 1, MPI_INT, 0, 11, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // <- site
    } else {
        MPI_Recv(&value, 1, MPI_INT, rank ^ 1, 20, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(&value, 1, MPI_INT, rank ^ 1, 20, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
