// Stands for a library that sends before it receives, with types that do not match. With -DCALLER, a program that uses it.
#include <mpi.h>

void exchange(int rank);

#ifdef CALLER
int main(void) {
    int rank, number = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    exchange(rank);
    MPI_Bcast(&number, 1, rank ? MPI_UNSIGNED : MPI_INT, 0, MPI_COMM_WORLD); /* own */
    return MPI_Finalize();
}
#else
void exchange(int rank) {
    int number = rank;
    MPI_Send(&number, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    MPI_Recv(&number, 1, MPI_FLOAT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
#endif
