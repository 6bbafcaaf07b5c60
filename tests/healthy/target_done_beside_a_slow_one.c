// Rank 1 has finished its exposure epoch, while the origin still waits for rank 2, which is slow between post and wait.
// ranks: 3
// mpis: openmpi mpich
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SIZE = 1 << 20 };

static signed char given[SIZE], exposed[SIZE];

int main(int argc, char **argv) {
    int rank, word = 0;
    MPI_Group all, partners;
    MPI_Win window;
    setenv("OMPI_MCA_osc", "pt2pt", 1); // With it, an accumulate needs its target's help.
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    (rank ? MPI_Group_incl : MPI_Group_excl)(all, 1, (int[]){0}, &partners);
    MPI_Win_create(exposed, SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (rank == 0) {
        MPI_Win_start(partners, 0, window);
        MPI_Put(given, 1, MPI_SIGNED_CHAR, 1, 0, 1, MPI_SIGNED_CHAR, window);
        MPI_Accumulate(given, SIZE, MPI_SIGNED_CHAR, 2, 0, SIZE, MPI_SIGNED_CHAR, MPI_SUM, window);
        MPI_Win_complete(window);
        MPI_Send(&word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Win_post(partners, 0, window);
        if (rank == 2) sleep(3);
        MPI_Win_wait(window);
        if (rank == 1) MPI_Recv(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Win_free(&window);
    if (rank == 0) puts("ok");
    return MPI_Finalize();
}
