// One member gives another datatype, in each collective.
// ranks: 3
#include "../programs/twins.h"

static void body(void) {
    int twos[] = {2, 2, 2}, places[] = {0, 2, 4}, bytes[] = {0, 8, 16};
    MPI_Aint offsets[] = {0, 8};
    MPI_Datatype type = wrong && rank == 1 ? MPI_UNSIGNED : MPI_INT, types[] = {type, type, type}, ints[] = {MPI_INT, MPI_INT, MPI_INT};
    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &line);
    MPI_Bcast(a, 2, type, 0, line); // <- type-mismatch
    MPI_Gather(a, 2, type, b, 2, MPI_INT, 0, line); // <- type-mismatch
    MPI_Gatherv(a, 2, type, b, twos, places, MPI_INT, 0, line); // <- type-mismatch
    MPI_Scatter(a, 2, MPI_INT, b, 2, type, 0, line); // <- type-mismatch
    MPI_Scatterv(a, twos, places, MPI_INT, b, 2, type, 0, line); // <- type-mismatch
    MPI_Allgather(a, 2, type, b, 2, MPI_INT, line); // <- type-mismatch
    MPI_Allgatherv(a, 2, type, b, twos, places, MPI_INT, line); // <- type-mismatch
    MPI_Alltoall(a, 2, type, b, 2, MPI_INT, line); // <- type-mismatch
    MPI_Alltoallv(a, twos, places, type, b, twos, places, MPI_INT, line); // <- type-mismatch
    MPI_Alltoallw(a, twos, bytes, types, b, twos, bytes, ints, line); // <- type-mismatch
    MPI_Reduce(a, b, 2, type, MPI_SUM, 0, line); // <- type-mismatch
    MPI_Allreduce(a, b, 2, type, MPI_SUM, line); // <- type-mismatch
    MPI_Reduce_scatter(a, b, twos, type, MPI_SUM, line); // <- type-mismatch
    MPI_Reduce_scatter_block(a, b, 2, type, MPI_SUM, line); // <- type-mismatch
    MPI_Scan(a, b, 2, type, MPI_SUM, line); // <- type-mismatch
    MPI_Exscan(a, b, 2, type, MPI_SUM, line); // <- type-mismatch
    MPI_Neighbor_allgather(a, 2, type, b, 2, MPI_INT, line); // <- type-mismatch
    MPI_Neighbor_allgatherv(a, 2, type, b, twos, places, MPI_INT, line); // <- type-mismatch
    MPI_Neighbor_alltoall(a, 2, type, b, 2, MPI_INT, line); // <- type-mismatch
    MPI_Neighbor_alltoallv(a, twos, places, type, b, twos, places, MPI_INT, line); // <- type-mismatch
    MPI_Neighbor_alltoallw(a, twos, offsets, types, b, twos, offsets, ints, line); // <- type-mismatch
    MPI_Ibcast(a, 2, type, 0, line, &request); finish(); // <- type-mismatch
    MPI_Igather(a, 2, type, b, 2, MPI_INT, 0, line, &request); finish(); // <- type-mismatch
    MPI_Igatherv(a, 2, type, b, twos, places, MPI_INT, 0, line, &request); finish(); // <- type-mismatch
    MPI_Iscatter(a, 2, MPI_INT, b, 2, type, 0, line, &request); finish(); // <- type-mismatch
    MPI_Iscatterv(a, twos, places, MPI_INT, b, 2, type, 0, line, &request); finish(); // <- type-mismatch
    MPI_Iallgather(a, 2, type, b, 2, MPI_INT, line, &request); finish(); // <- type-mismatch
    MPI_Iallgatherv(a, 2, type, b, twos, places, MPI_INT, line, &request); finish(); // <- type-mismatch
    MPI_Ialltoall(a, 2, type, b, 2, MPI_INT, line, &request); finish(); // <- type-mismatch
    MPI_Ialltoallv(a, twos, places, type, b, twos, places, MPI_INT, line, &request); finish(); // <- type-mismatch
    MPI_Ialltoallw(a, twos, bytes, types, b, twos, bytes, ints, line, &request); finish(); // <- type-mismatch
    MPI_Ireduce(a, b, 2, type, MPI_SUM, 0, line, &request); finish(); // <- type-mismatch
    MPI_Iallreduce(a, b, 2, type, MPI_SUM, line, &request); finish(); // <- type-mismatch
    MPI_Ireduce_scatter(a, b, twos, type, MPI_SUM, line, &request); finish(); // <- type-mismatch
    MPI_Ireduce_scatter_block(a, b, 2, type, MPI_SUM, line, &request); finish(); // <- type-mismatch
    MPI_Iscan(a, b, 2, type, MPI_SUM, line, &request); finish(); // <- type-mismatch
    MPI_Iexscan(a, b, 2, type, MPI_SUM, line, &request); finish(); // <- type-mismatch
    MPI_Ineighbor_allgather(a, 2, type, b, 2, MPI_INT, line, &request); finish(); // <- type-mismatch
    MPI_Ineighbor_allgatherv(a, 2, type, b, twos, places, MPI_INT, line, &request); finish(); // <- type-mismatch
    MPI_Ineighbor_alltoall(a, 2, type, b, 2, MPI_INT, line, &request); finish(); // <- type-mismatch
    MPI_Ineighbor_alltoallv(a, twos, places, type, b, twos, places, MPI_INT, line, &request); finish(); // <- type-mismatch
    MPI_Ineighbor_alltoallw(a, twos, offsets, types, b, twos, offsets, ints, line, &request); finish(); // <- type-mismatch
    MPI_Comm_free(&line);
}
