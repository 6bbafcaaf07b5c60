// Each member of a team gives its own rank as the tag.
// ranks: 3
// verdict: deadlock|stalled
// kind: tag-mismatch
// culprits: 0 1
// innocent: 2
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, members[] = {0, 1};
    MPI_Group all, pair;
    MPI_Comm team;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_incl(all, 2, members, &pair);
    if (rank == 0) { puts("ready"); fflush(stdout); }
    if (rank < 2) MPI_Comm_create_group(MPI_COMM_WORLD, pair, 10 + rank, &team); // <- site
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
