// Buffers that are changed too early, or that overlap.
// ranks: 2
#include "../programs/twins.h"

static void body(void) {
    int peer = 1 - rank;
    MPI_Datatype evens;
    MPI_Type_vector(4, 1, 2, MPI_INT, &evens);
    MPI_Type_commit(&evens);

    MPI_Isend(a, 1, evens, peer, 0, WORLD, &request); // <- buffer-conflict
    a[wrong ? 6 : 5]++;
    MPI_Recv(b, 4, MPI_INT, peer, 0, WORLD, IGNORE);
    finish();

    MPI_Send_init(a, 4, MPI_INT, peer, 0, WORLD, &request); // <- buffer-conflict
    a[0]++;
    MPI_Start(&request);
    MPI_Recv(b, 4, MPI_INT, peer, 0, WORLD, IGNORE);
    a[wrong ? 3 : 4]++;
    finish();
    MPI_Request_free(&request);

    MPI_Irecv(b, 1, evens, peer, 1, WORLD, &request); // <- buffer-conflict
    MPI_Irecv(b + (wrong ? 2 : 1), 1, evens, peer, 2, WORLD, &other); // <- buffer-conflict
    for (int tag = 1; tag <= 2; tag++) MPI_Send(a, 4, MPI_INT, peer, tag, WORLD);
    MPI_Wait(&other, IGNORE);
    finish();

    MPI_Isend(a, 4, MPI_INT, peer, 0, WORLD, &request);
    MPI_Isend(a, 4, MPI_INT, peer, 1, WORLD, &other); // <- buffer-conflict
    MPI_Recv(b, 4, MPI_INT, peer, 0, WORLD, IGNORE);
    finish();
    MPI_Recv(a + (wrong ? 3 : 4), 4, MPI_INT, peer, 1, WORLD, IGNORE); // <- buffer-conflict
    MPI_Wait(&other, IGNORE);

    MPI_Sendrecv(a, 4, MPI_INT, peer, 0, a + (wrong ? 2 : 4), 4, MPI_INT, peer, 0, WORLD, IGNORE); // <- buffer-conflict
    MPI_Iallreduce(a, b, 4, MPI_INT, MPI_SUM, WORLD, &request); // <- buffer-conflict
    a[wrong ? 1 : 9]++;
    finish();
    MPI_Allgatherv(a, 2, MPI_INT, b, (int[]){2, 2}, (int[]){0, wrong ? 1 : 2}, MPI_INT, WORLD); // <- buffer-conflict
    MPI_Type_free(&evens);
}
