// On a ring of patches, the one without water skips the exchange with its neighbours and goes on to the sum.
// ranks: 4
// verdict: deadlock
// kind: collective-missing
// culprits: 2
// innocent: 0 1 3
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, patches = 4, periodic = 1;
    double depth, beside[2], volume;
    MPI_Comm ring;
    MPI_Init(&argc, &argv);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &patches, &periodic, 0, &ring);
    MPI_Comm_rank(ring, &rank);
    depth = rank == 2 ? 0 : 1.5;
    if (rank == 0) { puts("ready"); fflush(stdout); }
    if (depth > 0) MPI_Neighbor_allgather(&depth, 1, MPI_DOUBLE, beside, 1, MPI_DOUBLE, ring); // <- site
    MPI_Allreduce(&depth, &volume, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return MPI_Finalize();
}
