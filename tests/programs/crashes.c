/* Rank 1 comes to a bad end, in the way that the argument names, while the others wait for it. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static double cells[64];

static void put_to_nowhere(MPI_Win window, int size)
{
    MPI_Datatype column;

    MPI_Type_vector(8, 1, 8, MPI_DOUBLE, &column); /* the column */
    MPI_Type_set_name(column, "column");
    MPI_Type_commit(&column);
    MPI_Put(cells, 8, MPI_DOUBLE, size + 3, 0, 1, column, window); /* the put */
}

int main(int argc, char **argv)
{
    int rank, size, step = 0;
    const char *how = argv[1];
    MPI_Win window;
    double *exposed;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Win_allocate(sizeof cells, sizeof(double), MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
    MPI_Bcast(&step, 1, MPI_INT, 0, MPI_COMM_WORLD); /* the broadcast */
    MPI_Win_fence(0, window); /* the opening fence */
    if (rank == 1) {
        usleep(argc > 2 ? atoi(argv[2]) * 1000 : 0);
        if (!strcmp(how, "put"))
            put_to_nowhere(window, size);
        else if (!strcmp(how, "query"))
            MPI_Comm_size(MPI_COMM_NULL, &size);
        else if (!strcmp(how, "segfault"))
            *(volatile int *)(long)step = 1;
        else if (!strcmp(how, "abort"))
            MPI_Abort(MPI_COMM_WORLD, 7); /* the abort */
        else if (!strcmp(how, "exit"))
            exit(5);
        else if (!strcmp(how, "killed"))
            raise(SIGKILL);
    }
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
