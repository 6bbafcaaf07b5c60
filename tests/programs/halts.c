/* Preloaded into one rank, which then stops for good before its HALT_AT-th send or collective. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void count_call(void) {
    static int calls;
    if (++calls < atoi(getenv("HALT_AT"))) return;
    puts("ready");
    fflush(stdout);
    for (;;) pause();
}

int MPI_Send(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
    count_call();
    return PMPI_Send(data, count, type, to, tag, comm);
}

int MPI_Sendrecv(const void *out, int sent, MPI_Datatype out_type, int to, int out_tag, void *in, int room,
                 MPI_Datatype in_type, int from, int in_tag, MPI_Comm comm, MPI_Status *status) {
    count_call();
    return PMPI_Sendrecv(out, sent, out_type, to, out_tag, in, room, in_type, from, in_tag, comm, status);
}

int MPI_Bcast(void *data, int count, MPI_Datatype type, int root, MPI_Comm comm) {
    count_call();
    return PMPI_Bcast(data, count, type, root, comm);
}

int MPI_Allreduce(const void *own, void *all, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    count_call();
    return PMPI_Allreduce(own, all, count, type, op, comm);
}
