// Rank 0 takes one greeting a bidder from anyone, and then a bid from each by name, all under one tag. Rank 2 is
// late, so rank 1's bid is taken for the second greeting.
// ranks: 3
// verdict: deadlock
// kind: race
// culprits: 0
// innocent: 2
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, size, best = 0, greetings[4];
    MPI_Request pending[4];
    MPI_Status statuses[4];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0) {
        for (int i = 0; i < size - 1; i++)
            MPI_Irecv(&greetings[i], 1, MPI_INT, MPI_ANY_SOURCE, 5, MPI_COMM_WORLD, &pending[i]); // <- site
        MPI_Waitall(size - 1, pending, statuses);
        puts("ready");
        fflush(stdout);
        for (int bidder = 1, bid; bidder < size; bidder++) {
            MPI_Recv(&bid, 1, MPI_INT, bidder, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // <- site
            if (bid > best) best = bid;
        }
    } else {
        int bid = 100 * rank;
        if (rank == 2) usleep(200000);
        MPI_Send(&rank, 1, MPI_INT, 0, 5, MPI_COMM_WORLD);
        MPI_Send(&bid, 1, MPI_INT, 0, 5, MPI_COMM_WORLD);
    }
    MPI_Bcast(&best, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
