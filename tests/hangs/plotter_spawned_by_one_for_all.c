// Rank 0 alone starts a plotter, but names the world where MPI_COMM_SELF is due. The others wait for it in a barrier.
// ranks: 3
// verdict: deadlock
// kind: collective-mismatch|collective-missing
// culprits: 0
// innocent: 1 2
// says: Comm_spawn
// mpis: openmpi
// env: OMPI_MCA_btl=self,vader,tcp OMPI_MCA_btl_tcp_if_include=lo
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank;
    double curve[16] = {0};
    MPI_Comm link;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_get_parent(&link);
    if (link != MPI_COMM_NULL) {
        MPI_Recv(curve, 16, MPI_DOUBLE, 0, 0, link, MPI_STATUS_IGNORE);
        MPI_Comm_disconnect(&link);
        return MPI_Finalize();
    }
    if (rank == 0) {
        puts("ready");
        fflush(stdout);
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &link, MPI_ERRCODES_IGNORE); // <- site
        MPI_Send(curve, 16, MPI_DOUBLE, 0, 0, link);
        MPI_Comm_disconnect(&link);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
