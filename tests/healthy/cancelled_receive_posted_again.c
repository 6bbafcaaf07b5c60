// A receive is cancelled and posted again, and all requests are completed together. Rank 2 is slow.
// ranks: 3
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int c, char **v) {
    int r, x = 1, y, z;
    MPI_Request q[3];
    MPI_Comm W;
    MPI_Init(&c, &v);
    W = MPI_COMM_WORLD;
    MPI_Comm_rank(W, &r);
    if (!r) {
        MPI_Irecv(&z, 1, MPI_INT, 1, 0, W, q + 2);
        MPI_Cancel(q + 2);
    }
    MPI_Barrier(W);
    if (r == 0) {
        MPI_Irecv(&x, 1, MPI_INT, 1, 0, W, q);
        MPI_Irecv(&y, 1, MPI_INT, 2, 0, W, q + 1);
        MPI_Waitall(3, q, MPI_STATUSES_IGNORE);
    } else {
        if (r == 2) sleep(3);
        MPI_Send(&x, 1, MPI_INT, 0, 0, W);
    }
    MPI_Barrier(W);
    if (!r) puts("ok");
    MPI_Finalize();
}
