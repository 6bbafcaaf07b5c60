// Rank 0 exposes its window twice, and rank 1 accesses it only once.
// ranks: 2
// verdict: deadlock
// kind: collective-missing
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, *exposed;
    MPI_Group all, other;
    MPI_Win window;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_excl(all, 1, &rank, &other);
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
    if (rank == 0) puts("ready"), fflush(stdout);
    for (int epoch = 0; rank == 0 && epoch < 2; epoch++) MPI_Win_post(other, 0, window), MPI_Win_wait(window);
    if (rank == 1) MPI_Win_start(other, 0, window), MPI_Win_complete(window);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
