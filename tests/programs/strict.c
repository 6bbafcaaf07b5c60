/* Fails unless every send and collective of rank 0 waits for rank 1, which is late. It also checks the results of each way to
 * complete a request that is held back. */
#include "twins.h"

static MPI_Comm line;

/* Rank 0 cannot have said that it is through before rank 1 has begun. */
static void before(void) {
    int has_word = 0;
    for (double start = MPI_Wtime(); rank == 1 && MPI_Wtime() - start < 0.01;)
        MPI_Iprobe(0, 99, WORLD, &has_word, IGNORE), assert(!has_word);
}

static void after(void) {
    MPI_Sendrecv(NULL, 0, MPI_INT, 1 - rank, 99, NULL, 0, MPI_INT, 1 - rank, 99, WORLD, IGNORE);
}

#define HELD(call) before(), call, after()
#define SENT(call) HELD(rank == 0 ? (void)(call) : (void)MPI_Recv(b, 1, MPI_INT, 0, 0, WORLD, IGNORE))
#define BOTH(blocking, nonblocking, ...) \
    HELD(MPI_##blocking(__VA_ARGS__, line)), HELD((MPI_##nonblocking(__VA_ARGS__, line, &request), finish()))

static void complete_in_each_way(void) {
    MPI_Request both[2];
    int flag = 0, index, count, indices[2];
    if (rank == 1) {
        MPI_Recv(b, 1, MPI_INT, 0, 1, WORLD, IGNORE);
        MPI_Recv(b, 1, MPI_INT, 0, 2, WORLD, IGNORE);
        MPI_Ibcast(a, 1, MPI_INT, 0, line, &request), finish();
        return;
    }
    MPI_Ibcast(a, 1, MPI_INT, 0, line, &both[0]);
    MPI_Isend(b, 1, MPI_INT, 1, 1, WORLD, &both[1]);
    MPI_Waitany(2, both, &index, IGNORE), assert(index == 1 && both[0] != MPI_REQUEST_NULL);
    MPI_Test(both, &flag, IGNORE), assert(!flag);
    MPI_Testall(2, both, &flag, MPI_STATUSES_IGNORE), assert(!flag);
    MPI_Testany(2, both, &index, &flag, IGNORE), assert(!flag && index == MPI_UNDEFINED);
    MPI_Testsome(2, both, &count, indices, MPI_STATUSES_IGNORE), assert(count == 0);
    MPI_Request_get_status(both[0], &flag, IGNORE), assert(!flag);
    MPI_Send(b, 1, MPI_INT, 1, 2, WORLD);
    MPI_Waitsome(2, both, &count, indices, MPI_STATUSES_IGNORE), assert(count == 1 && indices[0] == 0);
}

/* Not promised by MPI, but true without the checks, and so relied on. */
static void sends_to_self_are_complete_once_received(void) {
    MPI_Request sends[6];
    int flag;
    for (int at = 0; at < 6; at++) MPI_Isend(a, 1, MPI_INT, rank, 0, WORLD, &sends[at]);
    for (int at = 0; at < 6; at++) MPI_Recv(b, 1, MPI_INT, rank, 0, WORLD, IGNORE);
    MPI_Testall(6, sends, &flag, MPI_STATUSES_IGNORE), assert(flag);
}

static void body(void) {
    int twos[] = {2, 2}, places[] = {0, 2}, bytes[] = {0, 8}, none[] = {0, 0};
    MPI_Aint offsets[] = {0, 8};
    MPI_Datatype ints[] = {MPI_INT, MPI_INT};
    sends_to_self_are_complete_once_received();
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &line);
    SENT(MPI_Send(a, 1, MPI_INT, 1, 0, WORLD));
    SENT((MPI_Isend(a, 1, MPI_INT, 1, 0, WORLD, &request), finish()));
    SENT((MPI_Send_init(a, 1, MPI_INT, 1, 0, WORLD, &request), MPI_Start(&request), finish(), MPI_Request_free(&request)));
    SENT(MPI_Sendrecv(a, 1, MPI_INT, 1, 0, b, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, IGNORE));
    SENT(MPI_Sendrecv_replace(a, 1, MPI_INT, 1, 0, MPI_PROC_NULL, 0, WORLD, IGNORE));
    BOTH(Bcast, Ibcast, a, 2, MPI_INT, 0);
    BOTH(Gather, Igather, a, 2, MPI_INT, b, 2, MPI_INT, 1);
    BOTH(Gatherv, Igatherv, a, 2, MPI_INT, b, twos, places, MPI_INT, 1);
    BOTH(Scatter, Iscatter, a, 2, MPI_INT, b, 2, MPI_INT, 0);
    BOTH(Scatterv, Iscatterv, a, twos, places, MPI_INT, b, 2, MPI_INT, 0);
    BOTH(Allgather, Iallgather, a, 2, MPI_INT, b, 2, MPI_INT);
    BOTH(Allgatherv, Iallgatherv, a, 2, MPI_INT, b, twos, places, MPI_INT);
    BOTH(Alltoall, Ialltoall, a, 2, MPI_INT, b, 2, MPI_INT);
    BOTH(Alltoallv, Ialltoallv, a, twos, places, MPI_INT, b, twos, places, MPI_INT);
    BOTH(Alltoallw, Ialltoallw, a, twos, bytes, ints, b, twos, bytes, ints);
    BOTH(Reduce, Ireduce, a, b, 2, MPI_INT, MPI_SUM, 1);
    BOTH(Allreduce, Iallreduce, a, b, 2, MPI_INT, MPI_SUM);
    BOTH(Reduce_scatter, Ireduce_scatter, a, b, twos, MPI_INT, MPI_SUM);
    BOTH(Reduce_scatter_block, Ireduce_scatter_block, a, b, 2, MPI_INT, MPI_SUM);
    BOTH(Scan, Iscan, a, b, 2, MPI_INT, MPI_SUM);
    BOTH(Exscan, Iexscan, a, b, 2, MPI_INT, MPI_SUM);
    BOTH(Neighbor_allgather, Ineighbor_allgather, a, 2, MPI_INT, b, 2, MPI_INT);
    BOTH(Neighbor_allgatherv, Ineighbor_allgatherv, a, 2, MPI_INT, b, twos, places, MPI_INT);
    BOTH(Neighbor_alltoall, Ineighbor_alltoall, a, 2, MPI_INT, b, 2, MPI_INT);
    BOTH(Neighbor_alltoallv, Ineighbor_alltoallv, a, twos, places, MPI_INT, b, twos, places, MPI_INT);
    BOTH(Neighbor_alltoallw, Ineighbor_alltoallw, a, twos, offsets, ints, b, twos, offsets, ints);
    BOTH(Alltoallv, Ialltoallv, a, none, places, MPI_INT, b, none, places, MPI_INT);
    BOTH(Bcast, Ibcast, a, 0, MPI_INT, 0);
    complete_in_each_way();

    /* A library that cannot cancel a send must still let it complete. */
    MPI_Status status;
    int is_cancelled = 0;
    if (rank == 0) {
        MPI_Isend(a, 1, MPI_INT, 1, 5, WORLD, &request);
        MPI_Cancel(&request), MPI_Wait(&request, &status), MPI_Test_cancelled(&status, &is_cancelled);
    }
    MPI_Bcast(&is_cancelled, 1, MPI_INT, 0, WORLD);
    if (rank == 1 && !is_cancelled) MPI_Recv(a, 1, MPI_INT, 0, 5, WORLD, IGNORE);
    MPI_Comm_free(&line);
}
