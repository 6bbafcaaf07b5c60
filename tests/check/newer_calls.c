// Persistent collectives, large counts and MPI_Isendrecv.
// ranks: 3
// mpis: mpich5
#include "../programs/twins.h"

static void run(void) {
    for (int round = 0; round < 2; round++) { MPI_Start(&request); finish(); }
    MPI_Request_free(&request);
}

static void body(void) {
    int twos[] = {2, 2, 2}, places[] = {0, 2, 4}, bytes[] = {0, 8, 16};
    MPI_Aint offsets[] = {0, 8};
    MPI_Datatype type = wrong && rank == 1 ? MPI_UNSIGNED : MPI_INT, types[] = {type, type, type}, ints[] = {MPI_INT, MPI_INT, MPI_INT};
    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &line);
    MPI_Bcast_init(a, 2, type, 0, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Gather_init(a, 2, type, b, 2, MPI_INT, 0, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Gatherv_init(a, 2, type, b, twos, places, MPI_INT, 0, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Scatter_init(a, 2, MPI_INT, b, 2, type, 0, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Scatterv_init(a, twos, places, MPI_INT, b, 2, type, 0, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Allgather_init(a, 2, type, b, 2, MPI_INT, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Allgatherv_init(a, 2, type, b, twos, places, MPI_INT, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Alltoall_init(a, 2, type, b, 2, MPI_INT, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Alltoallv_init(a, twos, places, type, b, twos, places, MPI_INT, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Alltoallw_init(a, twos, bytes, types, b, twos, bytes, ints, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Reduce_init(a, b, 2, type, MPI_SUM, 0, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Allreduce_init(a, b, 2, type, MPI_SUM, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Reduce_scatter_init(a, b, twos, type, MPI_SUM, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Reduce_scatter_block_init(a, b, 2, type, MPI_SUM, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Scan_init(a, b, 2, type, MPI_SUM, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Exscan_init(a, b, 2, type, MPI_SUM, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Neighbor_allgather_init(a, 2, type, b, 2, MPI_INT, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Neighbor_allgatherv_init(a, 2, type, b, twos, places, MPI_INT, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Neighbor_alltoall_init(a, 2, type, b, 2, MPI_INT, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Neighbor_alltoallv_init(a, twos, places, type, b, twos, places, MPI_INT, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Neighbor_alltoallw_init(a, twos, offsets, types, b, twos, offsets, ints, line, MPI_INFO_NULL, &request); run(); // <- type-mismatch
    MPI_Allgatherv_c(a, 2, type, b, (MPI_Count[]){2, 2, 2}, (MPI_Aint[]){0, 2, 4}, MPI_INT, line); // <- type-mismatch
    int next = (rank + 1) % size, last = (rank + size - 1) % size;
    a[0] = rank;
    MPI_Isendrecv(a, 1, type, next, 0, b, 1, MPI_INT, last, 0, line, &request); finish(); // <- type-mismatch
    MPI_Isendrecv_replace(a, 1, type, next, 0, last, 0, line, &request); finish(); // <- type-mismatch
    assert(a[0] == last && b[0] == last);
    MPI_Sendrecv_c(a, 1, type, next, 0, b, 1, MPI_INT, last, 0, line, IGNORE); // <- type-mismatch
    MPI_Comm_free(&line);
}
