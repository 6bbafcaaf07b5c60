/* Four ranks. At each step, all poll on a communicator of another kind, with the step as the tag. */
#include "steps.h"
#include <fcntl.h>

/* The ranks learn of a "go" through a file, so that their only MPI call is the poll. */
static void show(MPI_Comm comm)
{
    static int step;
    char name[32], line;
    int found;

    sprintf(name, "step%d", step);
    while (access(name, F_OK) != 0) {
        MPI_Iprobe(0, step, comm, &found, MPI_STATUS_IGNORE);
        if (world_rank() == 0 && read(0, &line, 1) == 1)
            close(creat(name, 0600));
        usleep(1000);
    }
    step++;
}

int main(int argc, char **argv)
{
    MPI_Comm half, grid, side, bridge, made;
    MPI_Request request;
    MPI_Group world, shuffled;

    MPI_Init(&argc, &argv);
    int rank = world_rank();
    if (rank == 0)
        fcntl(0, F_SETFL, O_NONBLOCK);

    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    MPI_Comm_set_name(half, "odd\nhalf");
    show(half);
    MPI_Comm_idup(half, &made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    show(made);

    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, 2}, (int[]){1, 0}, 0, &grid);
    show(grid);
    MPI_Comm_free(&made);
    MPI_Comm_dup(grid, &made);
    show(made);
    MPI_Cart_sub(grid, (int[]){1, 0}, &made);
    show(made);

    MPI_Graph_create(MPI_COMM_WORLD, 4, (int[]){1, 3, 5, 6}, (int[]){1, 0, 2, 1, 3, 2}, 0, &made);
    show(made);
    int previous = (rank + 3) % 4, next = (rank + 1) % 4, *none = MPI_UNWEIGHTED;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &previous, none, 1, &next, none, MPI_INFO_NULL, 0, &made);
    show(made);

    MPI_Comm_split(MPI_COMM_WORLD, rank == 1, -rank, &side);
    MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank == 1 ? 3 : 1, 99, &bridge);
    MPI_Comm_set_name(bridge, "bridge");
    show(bridge);
    MPI_Comm_dup(bridge, &made);
    MPI_Comm_set_name(made, "");
    show(made);
    MPI_Intercomm_merge(bridge, rank == 1, &made);
    show(made);

    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 4, (int[]){2, 0, 3, 1}, &shuffled);
    MPI_Comm_create_group(MPI_COMM_WORLD, shuffled, 7, &made);
    show(made);

    MPI_Comm_split(MPI_COMM_WORLD, rank == 2 ? MPI_UNDEFINED : 0, 0, &made);
    MPI_Comm_dup(MPI_COMM_WORLD, &made); /* after a split that left a rank out */
    show(made);
    return MPI_Finalize();
}
