// Some sends go through the library's own handle, as with ctypes. Rank 2 is slow.
// ranks: 3
#define _GNU_SOURCE
#include <mpi.h>
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>
int main(int c, char **v) {
    int r, x = 1, y;
    MPI_Request q[2];
    MPI_Comm W;
    MPI_Init(&c, &v);
    W = MPI_COMM_WORLD;
    MPI_Comm_rank(W, &r);
    Dl_info library;
    dladdr(dlsym(RTLD_NEXT, "MPI_Get_version"), &library);
    __typeof__(MPI_Send) *send = dlsym(dlopen(library.dli_fname, RTLD_NOW), "MPI_Send");
    if (r == 0) {
        MPI_Irecv(&x, 1, MPI_INT, 1, 0, W, q);
        MPI_Irecv(&y, 1, MPI_INT, 2, 0, W, q + 1);
        MPI_Waitall(2, q, MPI_STATUSES_IGNORE);
    } else {
        if (r == 2) sleep(3);
        send(&x, 1, MPI_INT, 0, 0, W);
    }
    MPI_Barrier(W);
    if (!r) puts("ok");
    MPI_Finalize();
}
