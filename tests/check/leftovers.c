// What is left at MPI_Finalize.
// ranks: 2
#include "../programs/twins.h"

static void add(void *in, void *out, int *count, MPI_Datatype *type) {}

static void body(void) {
    static char space[4096];
    MPI_Comm copy;
    MPI_Datatype block;
    MPI_Group all, none;
    MPI_Op op;
    MPI_Request persistent;
    MPI_Comm_dup(WORLD, &copy); // <- leak
    MPI_Type_contiguous(2, MPI_INT, &block); // <- leak
    MPI_Comm_group(WORLD, &all); // <- leak
    MPI_Group_difference(all, all, &none);
    MPI_Op_create(add, 1, &op); // <- leak
    MPI_Recv_init(b, 1, MPI_INT, 0, 9, WORLD, &persistent); // <- leak
    MPI_Buffer_attach(space, sizeof space);
    if (rank == 0) {
        for (int round = 0; round < 3; round++) MPI_Bsend(a, 1, MPI_INT, 1, 0, copy); // <- unreceived-message
        MPI_Isend(a, 1, MPI_INT, 1, 1, WORLD, &request); // <- unfinished-request
        MPI_Send(a, 1, MPI_INT, 1, 2, WORLD);
    } else {
        for (int round = wrong ? 2 : 0; round < 3; round++) MPI_Recv(a, 1, MPI_INT, 0, 0, copy, IGNORE);
        MPI_Recv(a, 1, MPI_INT, 0, 1, WORLD, IGNORE);
        MPI_Irecv(a, 1, MPI_INT, 0, 2, WORLD, &request); // <- unfinished-request
    }
    MPI_Ibarrier(WORLD, &other); // <- unfinished-request
    MPI_Barrier(WORLD);
    if (wrong) return;
    finish();
    MPI_Wait(&other, IGNORE);
    MPI_Request_free(&persistent);
    MPI_Op_free(&op);
    MPI_Group_free(&all);
    MPI_Type_free(&block);
    MPI_Comm_free(&copy);
}
