// A message of floats is received as ints, in each mode.
// ranks: 2
#include "../programs/twins.h"

static void send_all(MPI_Datatype type) {
    static char space[1 << 16];
    void *detached;
    int length;
    MPI_Buffer_attach(space, sizeof space);
    MPI_Send(a, 4, type, 1, 0, WORLD); // <- type-mismatch
    MPI_Ssend(a, 4, type, 1, 0, WORLD); // <- type-mismatch
    MPI_Bsend(a, 4, type, 1, 0, WORLD); // <- type-mismatch
    MPI_Isend(a, 4, type, 1, 0, WORLD, &request); finish(); // <- type-mismatch
    MPI_Issend(a, 4, type, 1, 0, WORLD, &request); finish(); // <- type-mismatch
    MPI_Ibsend(a, 4, type, 1, 0, WORLD, &request); finish(); // <- type-mismatch
    MPI_Send_init(a, 4, type, 1, 0, WORLD, &request); // <- type-mismatch
    for (int round = 0; round < 2; round++) { MPI_Start(&request); finish(); }
    MPI_Request_free(&request);
    MPI_Barrier(WORLD);
    MPI_Rsend(a, 4, type, 1, 0, WORLD); // <- type-mismatch
    MPI_Sendrecv(a, 4, type, 1, 0, b, 1, MPI_INT, 1, 0, WORLD, IGNORE); // <- type-mismatch
    MPI_Buffer_detach(&detached, &length);
}

static void receive_all(void) {
    MPI_Message message;
    int found = 0, index;
    MPI_Recv(a, 4, MPI_INT, 0, 0, WORLD, IGNORE); // <- type-mismatch
    MPI_Recv(a, 8, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE); // <- type-mismatch
    MPI_Irecv(a, 4, MPI_INT, 0, 0, WORLD, &request); finish(); // <- type-mismatch
    MPI_Irecv(a, 4, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request); // <- type-mismatch
    while (!found) MPI_Testany(1, &request, &index, &found, IGNORE);
    MPI_Mprobe(0, 0, WORLD, &message, IGNORE);
    MPI_Mrecv(a, 4, MPI_INT, &message, IGNORE); // <- type-mismatch
    for (found = 0; !found;) MPI_Improbe(0, MPI_ANY_TAG, WORLD, &found, &message, IGNORE);
    MPI_Imrecv(a, 4, MPI_INT, &message, &request); finish(); // <- type-mismatch
    MPI_Recv_init(a, 4, MPI_INT, 0, 0, WORLD, &request); // <- type-mismatch
    for (int round = 0; round < 2; round++) { MPI_Startall(1, &request); MPI_Waitsome(1, &request, &found, &index, MPI_STATUSES_IGNORE); }
    MPI_Request_free(&request);
    MPI_Irecv(a, 4, MPI_INT, 0, 0, WORLD, &request); // <- type-mismatch
    MPI_Barrier(WORLD);
    finish();
    a[0] = 7;
    MPI_Recv(b, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, IGNORE);
    MPI_Irecv(b, 4, MPI_INT, 0, 0, WORLD, &request); // <- type-mismatch
    MPI_Send(a, 1, MPI_INT, 0, 0, WORLD);
    finish();
}

static void body(void) {
    if (rank == 0) send_all(wrong ? MPI_FLOAT : MPI_INT);
    else receive_all();
    assert(rank == 1 || b[0] == 7);
    a[0] = rank;
    MPI_Sendrecv_replace(a, 1, wrong && rank ? MPI_UNSIGNED : MPI_INT, 1 - rank, 0, 1 - rank, 0, WORLD, IGNORE); // <- type-mismatch
    assert(a[0] == 1 - rank);
}
