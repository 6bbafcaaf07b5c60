// One call lasts until the file `done` exists, and is at work all the while: `long_call reduce|write`.
// With `large`, a send of 400 MB has its receive, and then both ranks wait for another message.
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *way;

static int is_done(void) { return access("done", F_OK) == 0; }

static void add(void *in, void *inout, int *length, MPI_Datatype *type) {
    while (!is_done()) {}
    for (int at = 0; at < *length; at++) ((int *)inout)[at] += ((int *)in)[at];
}

// Stands for a slow file system: the library's write keeps moving data, and does not return.
ssize_t pwrite(int file, const void *buffer, size_t size, off_t at) {
    static const char filler[1 << 16];
    while (strcmp(way, "write") == 0 && !is_done()) {
        syscall(SYS_pwrite64, file, filler, sizeof filler, at + size);
        usleep(20000);
    }
    return syscall(SYS_pwrite64, file, buffer, size, at);
}

int main(int argc, char **argv) {
    int rank, value = 1, sum = 2;
    const char *asked = argv[1];
    way = "";
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(asked, "reduce") == 0) {
        MPI_Op op;
        MPI_Op_create(add, 1, &op);
        MPI_Allreduce(&value, &sum, 1, MPI_INT, op, MPI_COMM_WORLD);
    } else if (strcmp(asked, "write") == 0) {
        MPI_File file;
        MPI_File_open(MPI_COMM_WORLD, "out", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
        way = asked;
        if (rank == 0) MPI_File_write_at(file, 0, &value, 1, MPI_INT, MPI_STATUS_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_File_close(&file);
    } else {
        enum { LARGE = 400000000 };
        MPI_Request requests[2];
        char *data = calloc(1, LARGE);
        if (rank == 0) {
            MPI_Isend(data, LARGE, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[0]);
            MPI_Recv(&value, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else {
            // The library could have buffered this send, and the receive be all that is left.
            MPI_Isend(data, LARGE, MPI_BYTE, 0, 2, MPI_COMM_WORLD, &requests[0]);
            MPI_Irecv(calloc(1, LARGE), LARGE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[1]);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        }
    }
    if (rank == 0) printf("sum %d\n", sum);
    MPI_Finalize();
}
