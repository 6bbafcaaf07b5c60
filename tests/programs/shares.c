// Three ranks make each kind of collective whose counts are for each member. An item is 1 KiB.
#include "steps.h"

static char from[1 << 16], into[1 << 16];

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank = world_rank(), rising[] = {1, 2, 3}, offsets[] = {0, 4, 8}, own[] = {rank + 1, rank + 1, rank + 1};
    int byte_offsets[] = {0, 8192, 16384}, ones[] = {1, 1, 1};
    MPI_Comm world = MPI_COMM_WORLD, ring, side, bridge;
    MPI_Datatype items[3];
    MPI_Request request;
    for (int at = 0; at < 3; at++) {
        MPI_Type_contiguous(1024 * (at + 1), MPI_BYTE, &items[at]);
        MPI_Type_commit(&items[at]);
    }
    MPI_Datatype item = items[0], own_items[] = {items[rank], items[rank], items[rank]};
    MPI_Cart_create(world, 1, (int[]){3}, ones, 0, &ring);
    MPI_Comm_split(world, rank > 0, 0, &side);
    MPI_Intercomm_create(side, 0, world, rank == 0, 0, &bridge);

    MPI_Alltoall(from, 2, item, into, 2, item, world);
    MPI_Allgatherv(from, rank + 1, item, into, rising, offsets, item, world);
    MPI_Alltoallv(from, rising, offsets, item, into, own, offsets, item, world);
    MPI_Ialltoallw(from, ones, byte_offsets, own_items, into, ones, byte_offsets, items, world, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    // Only a root need pass counts that can be read.
    MPI_Gatherv(from, rank + 1, item, into, rank == 1 ? rising : (int *)8, offsets, item, 1, world);
    MPI_Scatter(from, 4, item, into, 4, item, 0, world);
    MPI_Reduce_scatter(from, into, (int[]){256, 512, 1024}, MPI_INT, MPI_SUM, world);
    MPI_Neighbor_alltoallv(from, (int[]){5, 5}, offsets, item, into, (int[]){5, 5}, (int[]){0, 5}, item, ring);
    MPI_Allgather(from, 1, item, into, 1, item, bridge);
    MPI_Probe(MPI_ANY_SOURCE, 0, world, MPI_STATUS_IGNORE);
}
