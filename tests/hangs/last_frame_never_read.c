// The solver sends frames 0 to 3, and the writer, which counts from 1, leaves after three.
// ranks: 2
// verdict: deadlock
// kind: missing-receive
// culprits: 1
#include <mpi.h>
#include <stdio.h>

static float frame[1 << 18];

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        puts("ready"); fflush(stdout);
        for (int step = 0; step <= 3; step++)
            MPI_Send(frame, 1 << 18, MPI_FLOAT, 1, 0, MPI_COMM_WORLD); // <- site
    } else {
        for (int step = 1; step <= 3; step++)
            MPI_Recv(frame, 1 << 18, MPI_FLOAT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
