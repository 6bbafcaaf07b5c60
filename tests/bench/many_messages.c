// Two ranks exchange 10 million messages of several kinds. Each prints its resident kilobytes after a tenth of them, and at the end.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { MESSAGES = 10000000, EACH_TURN = 8 };

static long resident(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (fscanf(file, "%*s %ld", &pages) != 1) abort();
    fclose(file);
    return pages * 4;
}

int main(void) {
    int rank, sent[2] = {0}, received[2];
    long early = 0;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Buffer_attach(malloc(1 << 16), 1 << 16);
    for (int turn = 0, peer = 1 - rank; turn < MESSAGES / EACH_TURN; turn++) {
        int tag = 1 + turn % 30000;
        MPI_Irecv(received, 1, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(received + 1, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Isend(sent, 1, MPI_INT, peer, tag, MPI_COMM_WORLD, &requests[2]);
        MPI_Isend(sent + 1, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[3]);
        MPI_Waitall(4, requests, statuses);
        MPI_Sendrecv(sent, 2, MPI_INT, peer, 0, received, 2, MPI_INT, peer, 0, MPI_COMM_WORLD, statuses);
        MPI_Bsend(sent, 1, MPI_INT, peer, 0, MPI_COMM_WORLD);
        MPI_Recv(received, 1, MPI_INT, peer, MPI_ANY_TAG, MPI_COMM_WORLD, statuses);
        if (turn % 8 == 0) MPI_Allreduce(sent, received, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        if (turn == MESSAGES / EACH_TURN / 10) early = resident();
    }
    printf("%ld %ld\n", early, resident());
    return MPI_Finalize();
}
