// Rank 0 has made over 4,096 communicators with MPI_Comm_create_group, and the others none.
// ranks: 3
// mpis: mpich
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int c, char **v) {
    int r;
    MPI_Comm m;
    MPI_Group w, g;
    MPI_Init(&c, &v);
    MPI_Comm_rank(MPI_COMM_WORLD, &r);
    MPI_Comm_group(MPI_COMM_WORLD, &w);
    MPI_Group_incl(w, 1, &r, &g);
    if (!r)
        for (int t = 1; t <= 4096; t++) {
            MPI_Comm_create_group(MPI_COMM_WORLD, g, t, &m);
            MPI_Comm_free(&m);
        }
    MPI_Comm_create_group(MPI_COMM_WORLD, w, 0, &m);
    if (r == 2) sleep(3);
    MPI_Barrier(m);
    if (!r) puts("ok");
    MPI_Finalize();
}
