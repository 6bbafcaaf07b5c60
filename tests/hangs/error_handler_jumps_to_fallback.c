// A receive is refused, the error handler jumps out, and rank 0 takes its time over a fallback.
// ranks: 2
// verdict: waiting
// kind: straggler
// culprits: 0
// innocent: 1
#include <mpi.h>
#include <setjmp.h>
#include <stdio.h>
#include <unistd.h>
static jmp_buf fallback;
static void on_error(MPI_Comm *comm, int *code, ...) { longjmp(fallback, 1); }
int main(int argc, char **argv) {
    int rank, value = 0;
    MPI_Errhandler handler;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    if (rank == 0) {
        if (!setjmp(fallback)) MPI_Recv(&value, 1, MPI_DATATYPE_NULL, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        puts("ready"), fflush(stdout);
        sleep(60);
    }
    if (rank == 0) MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    else MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
