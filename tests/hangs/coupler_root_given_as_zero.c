// The atmosphere broadcasts over an intercommunicator, and its leader gives 0 where MPI_ROOT is due.
// So it waits for the ocean's leader, which waits for it.
// ranks: 4
// verdict: deadlock
// kind: collective-mismatch
// culprits: 0
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank;
    double time_step = 60;
    MPI_Comm model, coupler;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int is_ocean = rank >= 2;
    MPI_Comm_split(MPI_COMM_WORLD, is_ocean, rank, &model);
    MPI_Intercomm_create(model, 0, MPI_COMM_WORLD, is_ocean ? 0 : 2, 99, &coupler);
    if (rank == 0) { puts("ready"); fflush(stdout); }
    MPI_Bcast(&time_step, 1, MPI_DOUBLE, rank == 1 ? MPI_PROC_NULL : 0, coupler); // <- site
    return MPI_Finalize();
}
