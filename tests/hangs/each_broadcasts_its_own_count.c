// Each rank takes itself for the root, so the broadcast returns and leaves them with different counts.
// The hang comes later, in a receive. Under MPICH this program runs to its end.
// ranks: 2
// mpis: openmpi
// verdict: deadlock
// kind: collective-mismatch
// culprits: 0 1
// also: missing-send 0 1
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, block = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int blocks = 3 + rank;
    MPI_Bcast(&blocks, 1, MPI_INT, rank, MPI_COMM_WORLD); // <- site
    if (rank == 0) { puts("ready"); fflush(stdout); }
    for (int done = 0; done < blocks; done++) {
        if (rank == 0) MPI_Send(&block, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        else MPI_Recv(&block, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
