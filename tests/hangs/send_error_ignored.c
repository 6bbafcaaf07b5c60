// Rank 0 sends to the last rank as `size`, not `size - 1`, and ignores the error that comes back.
// ranks: 2
// verdict: deadlock
// kind: peer-mismatch
// culprits: 0
// mpis: mpich
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size, seed = 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0) { puts("ready"); fflush(stdout); }
    if (rank == 0) MPI_Send(&seed, 1, MPI_INT, size, 0, MPI_COMM_WORLD); // <- site
    else MPI_Recv(&seed, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // <- site
    return MPI_Finalize();
}
