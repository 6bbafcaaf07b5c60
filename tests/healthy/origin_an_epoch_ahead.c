// Rank 1 has begun its second epoch on rank 0, whose first still waits for the slow rank 2.
// ranks: 3
// mpis: openmpi
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, word = 0, exposed[3];
    MPI_Group all, partners;
    MPI_Win window;
    setenv("OMPI_MCA_osc", "pt2pt", 1); // With it, MPI_Win_start does not wait for the post.
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    (rank ? MPI_Group_incl : MPI_Group_excl)(all, 1, (int[]){0}, &partners);
    MPI_Win_create(exposed, sizeof exposed, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (int epoch = 0; epoch < 2; epoch++) {
        if (rank == 0) {
            MPI_Win_post(partners, 0, window);
            MPI_Send(&word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
            MPI_Win_wait(window);
            continue;
        }
        if (rank == 2 && epoch == 0) sleep(3);
        MPI_Win_start(partners, 0, window);
        if (rank == 1) MPI_Recv(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Put(&word, 1, MPI_INT, 0, rank, 1, MPI_INT, window);
        MPI_Win_complete(window);
    }
    MPI_Win_free(&window);
    if (rank == 0) puts("ok");
    return MPI_Finalize();
}
