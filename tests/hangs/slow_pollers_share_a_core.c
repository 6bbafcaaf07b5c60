// Each rank looks twice a second for a message that the other will send only afterwards. All share one CPU.
// ranks: 4
// verdict: stalled
// kind: cycle
// culprits: 0 1
// innocent: 2 3
// setup: one-core
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, has_come = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) { puts("ready"); fflush(stdout); }
    while (rank < 2 && !has_come) {
        MPI_Iprobe(1 - rank, 0, MPI_COMM_WORLD, &has_come, MPI_STATUS_IGNORE); // <- site
        usleep(500000);
    }
    if (rank < 2) MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
