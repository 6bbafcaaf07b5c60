// The root of a broadcast frees its communicator before the others have come to that broadcast, and then goes on calling MPI.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int me, size, sum = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int round = 0; round < 10; round++) {
        MPI_Comm team;
        int value = me == 0 ? round : -1;
        MPI_Comm_split(MPI_COMM_WORLD, 0, me, &team);
        if (me > 0) usleep(20000);
        MPI_Bcast(&value, 1, MPI_INT, 0, team);
        MPI_Comm_free(&team);
        MPI_Reduce(&value, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    }
    if (me == 0) printf("sum %d\n", sum);
    return MPI_Finalize();
}
