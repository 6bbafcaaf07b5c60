/* Sends known amounts in many ways, and then waits. Rank 0 sends to 1 and to the last; the last sends to 0. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static char buffer[4096];
static int rank;

static void pass(int count, MPI_Datatype type, int from, int to, int tag, MPI_Comm comm) {
    int me;
    MPI_Comm_rank(comm, &me);
    if (me == from) MPI_Send(buffer, count, type, to, tag, comm);
    if (me == to) MPI_Recv(buffer, count, type, from, tag, comm, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    int size;
    MPI_Datatype column;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int last = size - 1;

    /* 0 to 1: 102 messages, 1,000 bytes. The size changes on one channel, and a vector has holes. */
    MPI_Type_vector(5, 1, 3, MPI_INT, &column);
    MPI_Type_commit(&column);
    for (int i = 0; i < 100; i++) pass(i % 2 ? 1 : 3, MPI_INT, 0, 1, 0, MPI_COMM_WORLD);
    pass(10, column, 0, 1, 0, MPI_COMM_WORLD);
    pass(0, MPI_INT, 0, 1, 0, MPI_COMM_WORLD);
    MPI_Type_free(&column);

    /* 0 to the last: 1,500 messages, 3,000 bytes, on communicators in reverse order that are soon forgotten. */
    for (int i = 0; i < 1500; i++) {
        MPI_Comm reversed;
        MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
        pass(2, MPI_BYTE, last, 0, 0, reversed);
        MPI_Comm_free(&reversed);
    }

    /* The last to 0: 6,003 messages, 6,024 bytes, with more tags than are counted singly, and a persistent send. */
    for (int tag = 0; tag < 6000; tag++) pass(1, MPI_CHAR, last, 0, tag, MPI_COMM_WORLD);
    if (rank == last) MPI_Send_init(buffer, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &request);
    if (rank == 0) MPI_Recv_init(buffer, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
    for (int i = 0; i < 3 && (rank == 0 || rank == last); i++) {
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Send(buffer, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    MPI_Bcast(buffer, 100, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) puts("ready");
    fflush(stdout);
    pause();
}
