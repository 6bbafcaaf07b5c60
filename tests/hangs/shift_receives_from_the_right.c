// A ring shift sends to the right, and by a slip also receives from the right.
// ranks: 3
// verdict: deadlock
// kind: peer-mismatch
// culprits: 0 1 2
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size;
    double out[4] = {0}, in[4];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int right = (rank + 1) % size;
    if (rank == 0) { puts("ready"); fflush(stdout); }
    MPI_Sendrecv(out, 4, MPI_DOUBLE, right, 0, in, 4, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // <- site
    return MPI_Finalize();
}
