// Ranks 0 and 1 move stock between the depots at ranks 2 and 3, in opposite directions. Each locks the depot that
// it takes from, and then the one that it delivers to.
// ranks: 4
// verdict: deadlock|stalled
// kind: lock-held|cycle
// culprits: 0 1
// innocent: 2 3
// says: Win_lock|holds
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, *stock;
    MPI_Win depots;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate(4 * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &stock, &depots);
    *stock = 50;
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank < 2) {
        int from = 2 + rank, to = 3 - rank, none = 0, load;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, from, 0, depots);
        MPI_Fetch_and_op(&none, &load, MPI_INT, from, 0, MPI_REPLACE, depots);
        MPI_Win_flush(from, depots);
        usleep(400000); // The journey.
        if (rank == 0) { puts("ready"); fflush(stdout); }
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, to, 0, depots); // <- site
        MPI_Accumulate(&load, 1, MPI_INT, to, 0, 1, MPI_INT, MPI_SUM, depots);
        MPI_Win_unlock(to, depots);
        MPI_Win_unlock(from, depots);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_free(&depots);
    return MPI_Finalize();
}
