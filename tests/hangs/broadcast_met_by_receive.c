// Rank 0 broadcasts the grid size, and the others try to take it with a receive.
// ranks: 3
// verdict: deadlock
// kind: missing-send
// culprits: 0
// innocent: 1 2
// mpis: mpich
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, cells = 64;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) { puts("ready"); fflush(stdout); }
    if (rank == 0) MPI_Bcast(&cells, 1, MPI_INT, 0, MPI_COMM_WORLD); // <- site
    else MPI_Recv(&cells, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // <- site
    return MPI_Finalize();
}
