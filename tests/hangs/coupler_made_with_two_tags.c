// Each model gives its own number as the tag of the intercommunicator that is to join them.
// ranks: 2
// verdict: deadlock
// kind: tag-mismatch
// culprits: 0 1
// mpis: mpich
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Comm model, coupler;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int is_ocean = rank == 1;
    MPI_Comm_split(MPI_COMM_WORLD, is_ocean, rank, &model);
    if (rank == 0) { puts("ready"); fflush(stdout); }
    MPI_Intercomm_create(model, 0, MPI_COMM_WORLD, 1 - rank, is_ocean, &coupler); // <- site
    return MPI_Finalize();
}
