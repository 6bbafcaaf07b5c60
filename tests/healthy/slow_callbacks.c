// Rank 0 is slow in the callbacks that copy and delete an attribute, and in that of a generalized request.
// ranks: 2
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static int rank;

static void take_long(void) {
    if (rank == 0) sleep(2);
}

static int copy(MPI_Comm old, int key, void *state, void *in, void *out, int *keep) {
    take_long();
    *(void **)out = in;
    *keep = 1;
    return MPI_SUCCESS;
}

// It has made more calls than a thread's history holds, and is still in the callback.
static int delete(MPI_Comm comm, int key, void *value, void *state) {
    if (comm == MPI_COMM_WORLD) return MPI_SUCCESS;
    for (int call = 0; call < 100; call++) MPI_Barrier(MPI_COMM_SELF);
    take_long();
    return MPI_SUCCESS;
}

static int query(void *state, MPI_Status *status) {
    take_long();
    return MPI_Status_set_cancelled(status, 0);
}

static int release(void *state) { return MPI_SUCCESS; }

static int cancel(void *state, int is_complete) { return MPI_SUCCESS; }

int main(int argc, char **argv) {
    int key;
    MPI_Comm twin;
    MPI_Request request;
    MPI_Status status;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_create_keyval(copy, delete, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, &key);
    MPI_Comm_dup(MPI_COMM_WORLD, &twin);
    MPI_Comm_free(&twin);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Grequest_start(query, release, cancel, NULL, &request);
    MPI_Grequest_complete(request);
    MPI_Wait(&request, &status);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) puts("ok");
    return MPI_Finalize();
}
