// Rank 1 never starts its side. It looks the same as one that has sent, freed its request and made another.
// ranks: 2
// mpis: mpich
// verdict: stalled
// kind: collective-missing|request-not-started
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, values[2] = {0};
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1) MPI_Psend_init(values, 2, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    if (rank == 0) {
        MPI_Precv_init(values, 2, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
        MPI_Start(&request);
        puts("ready"), fflush(stdout);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
