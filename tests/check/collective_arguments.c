// Operations and counts that differ, among what is allowed: MPI_IN_PLACE, arguments that do not count, and two groups.
// ranks: 4
#include "../programs/twins.h"

static void body(void) {
    int counts[] = {1, 2, 0, 3}, places[] = {0, 1, 3, 3}, is_odd = wrong && rank == 2;
    MPI_Comm half, both;
    MPI_Allreduce(a, b, 2, MPI_INT, is_odd ? MPI_MAX : MPI_SUM, WORLD); // <- collective-mismatch
    MPI_Ireduce(a, b, 2, MPI_INT, is_odd ? MPI_MAX : MPI_MIN, 1, WORLD, &request); finish(); // <- collective-mismatch
    MPI_Gatherv(a, counts[rank] - (wrong && rank == 3), MPI_INT, b, counts, places, MPI_INT, 0, WORLD); // <- type-mismatch

    MPI_Gatherv(rank == 1 ? MPI_IN_PLACE : a, rank == 1 ? 99 : counts[rank], MPI_INT, b, rank == 1 ? counts : NULL, places, MPI_INT, 1, WORLD);
    MPI_Scatter(a, rank ? 77 : 2, rank ? MPI_DOUBLE : MPI_INT, rank ? b : MPI_IN_PLACE, rank ? 1 : 0, MPI_2INT, 0, WORLD);
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, b, counts, places, MPI_INT, WORLD);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, b, 2, MPI_INT, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, b, 2, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter(MPI_IN_PLACE, b, counts, MPI_INT, MPI_SUM, WORLD);
    MPI_Bcast(a, rank ? 2 : 8, rank ? MPI_INT : MPI_PACKED, 0, WORLD);
    MPI_Ibcast(a, 0, rank ? MPI_INT : MPI_FLOAT, 0, WORLD, &request); finish();

    MPI_Comm_split(WORLD, rank == 0, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank == 0, 0, &both);
    int root = rank == 0 ? 1 : rank == 2 ? MPI_ROOT : MPI_PROC_NULL;
    MPI_Bcast(a, 2, is_odd ? MPI_FLOAT : MPI_INT, root, both); // <- type-mismatch
    MPI_Reduce(a, b, 2, MPI_INT, MPI_SUM, root, both);
    MPI_Allgather(a, rank ? 1 : 2, MPI_INT, b, rank ? 2 : 1, MPI_INT, both);
    MPI_Comm_free(&both);
    MPI_Comm_free(&half);
}
