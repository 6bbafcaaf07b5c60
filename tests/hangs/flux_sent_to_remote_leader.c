// Ocean rank 1 (world rank 3) sends its flux to remote rank 0, though its partner is remote rank 1.
// ranks: 4
// verdict: deadlock
// kind: peer-mismatch
// culprits: 1 3
// innocent: 0 2
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank;
    double flux[8] = {0};
    MPI_Comm model, coupler;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int is_ocean = rank >= 2;
    MPI_Comm_split(MPI_COMM_WORLD, is_ocean, rank, &model);
    MPI_Intercomm_create(model, 0, MPI_COMM_WORLD, is_ocean ? 0 : 2, 99, &coupler);
    MPI_Comm_set_name(coupler, "coupler");
    if (rank == 0) { puts("ready"); fflush(stdout); }
    if (is_ocean) MPI_Send(flux, 8, MPI_DOUBLE, 0, 5, coupler); // <- site
    else MPI_Recv(flux, 8, MPI_DOUBLE, rank, 5, coupler, MPI_STATUS_IGNORE); // <- site
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
