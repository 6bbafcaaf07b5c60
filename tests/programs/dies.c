/* The last rank comes to a bad end, in the way that the argument names, while the others wait for it. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void (*volatile nothing)(void);

__attribute__((noinline)) static void relax(volatile int *cell)
{
    *cell = 1; /* the segfault */
}

int main(int argc, char **argv)
{
    int rank, size, sum = 0;
    const char *how = argv[1];

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    /* With a second argument, the job first survives an error, and goes on until there is a file of that name. */
    if (argc > 2 && rank == size - 1) {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        MPI_Send(&sum, 1, MPI_INT, size, 0, MPI_COMM_WORLD);
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
        puts("survived");
        fflush(stdout);
    }
    for (int is_over = argc <= 2; !is_over; MPI_Allreduce(MPI_IN_PLACE, &is_over, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD))
        is_over = usleep(20000) == 0 && access(argv[2], F_OK) == 0;
    if (rank == size - 1) {
        printf("ready\n");
        fflush(stdout);
        printf("unflushed\n");
        if (!strcmp(how, "segfault"))
            relax((int *)(long)sum); /* the caller */
        else if (!strcmp(how, "jump"))
            nothing(); /* the jump */
        else if (!strcmp(how, "assert"))
            abort(); /* the assert */
        else if (!strcmp(how, "abort"))
            MPI_Abort(MPI_COMM_WORLD, 7); /* the abort */
        else if (!strcmp(how, "error"))
            MPI_Send(&sum, 1, MPI_INT, size, 0, MPI_COMM_WORLD); /* the error */
        else if (!strcmp(how, "exit"))
            exit(5); /* the exit */
        else if (!strcmp(how, "killed"))
            raise(SIGKILL);
        else if (!strcmp(how, "hang"))
            MPI_Recv(&sum, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* the hang */
        while (!strcmp(how, "late") && access("over", F_OK) != 0)
            usleep(20000); /* the late */
    }
    MPI_Barrier(MPI_COMM_WORLD);
    /* MPICH 4.0.2 may otherwise hang in MPI_Finalize across hosts. */
    usleep(200000);
    return MPI_Finalize();
}
