// Rank 1 claims a message to learn its size, and forgets to receive it.
// ranks: 2
// mpis: mpich
// verdict: stalled
// kind: missing-receive
// culprits: 1
#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv) {
    int rank, header = 0;
    MPI_Message message;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) puts("ready"), fflush(stdout);
    if (rank == 0) MPI_Ssend(&header, 1, MPI_INT, 1, 0, MPI_COMM_WORLD); // <- site
    else MPI_Mprobe(0, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE); // <- site
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
