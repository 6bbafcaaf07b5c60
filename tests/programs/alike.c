// Communicators that are hard to tell apart, or whose members come to them by different ways. Needs 19 ranks.
// Each member posts a receive on each, with the communicator's own tag.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static int rank, word;

static void mark(MPI_Comm comm, int tag) {
    MPI_Request request;
    if (comm != MPI_COMM_NULL) MPI_Irecv(&word, 1, MPI_INT, 0, tag, comm, &request);
}

// Ranks 0 to `last`, and `extra` unless it is negative.
static MPI_Comm team(int last, int extra, int tag) {
    MPI_Group world, group;
    MPI_Comm comm = MPI_COMM_NULL;
    int ranges[][3] = {{0, last, 1}, {extra, extra, 1}};
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_range_incl(world, extra < 0 ? 1 : 2, ranges, &group);
    if (rank <= last || rank == extra) MPI_Comm_create_group(MPI_COMM_WORLD, group, tag, &comm);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    return comm;
}

int main(int argc, char **argv) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm half, comm, merged;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    mark(team(16, 17, 0), 1);
    mark(team(16, 18, 0), 2);
    mark(team(16, 17, 0), 3);

    for (int tag = 0; rank < 2 && tag < 4100; tag++) comm = team(1, -1, tag), MPI_Comm_free(&comm);
    mark(team(2, -1, 0), 4);

    MPI_Comm_split(MPI_COMM_WORLD, rank >= 9, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, rank < 9 ? 9 : 0, rank == 9 ? 0 : rank, &comm);
    mark(comm, 5);

    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
    (rank < 9 ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, half, &comm);
    MPI_Intercomm_merge(comm, rank >= 9, &merged);
    mark(comm, 6);
    mark(merged, 7);

    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) puts("ready"), fflush(stdout);
    pause();
}
