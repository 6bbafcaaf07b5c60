// Rank 1 leaves a Gather early, frees its communicator and goes on to other work. Rank 2 is slow.
// ranks: 3
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int c, char **v) {
    int r, x = 1, s[8];
    MPI_Comm t;
    MPI_Init(&c, &v);
    MPI_Comm_rank(MPI_COMM_WORLD, &r);
    MPI_Comm_dup(MPI_COMM_WORLD, &t);
    if (r == 2) sleep(3);
    MPI_Gather(&x, 1, MPI_INT, s, 1, MPI_INT, 0, t);
    MPI_Comm_free(&t);
    for (int i = 0, n = c > 1 ? atoi(v[1]) : 1000; i < n; i++) {
        MPI_Datatype d;
        MPI_Type_vector(i + 1, 1, 2, MPI_INT, &d);
        MPI_Type_commit(&d);
        MPI_Type_free(&d);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (!r) puts("ok");
    MPI_Finalize();
}
