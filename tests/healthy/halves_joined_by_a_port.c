// Two halves of one world couple through a port. Rank 2 is slow before a barrier.
// ranks: 3
// mpis: openmpi
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int c, char **v) {
    int r;
    char p[MPI_MAX_PORT_NAME];
    MPI_Comm h, i, m;
    MPI_Init(&c, &v);
    MPI_Comm_rank(MPI_COMM_WORLD, &r);
    MPI_Comm_split(MPI_COMM_WORLD, r > 0, r, &h);
    if (!r) MPI_Open_port(MPI_INFO_NULL, p);
    MPI_Bcast(p, sizeof p, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (!r)
        MPI_Comm_accept(p, MPI_INFO_NULL, 0, h, &i);
    else
        MPI_Comm_connect(p, MPI_INFO_NULL, 0, h, &i);
    MPI_Intercomm_merge(i, r > 0, &m);
    if (r == 2) sleep(3);
    MPI_Barrier(m);
    MPI_Comm_free(&m);
    MPI_Comm_disconnect(&i);
    if (!r) puts("ok");
    MPI_Finalize();
}
