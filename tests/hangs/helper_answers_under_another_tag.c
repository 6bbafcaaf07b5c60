// A spawned helper answers under another tag than its parent expects.
// ranks: 1
// verdict: deadlock
// kind: tag-mismatch
// culprits: 0
// mpis: openmpi mpich5
// env: OMPI_MCA_btl=self,vader,tcp OMPI_MCA_btl_tcp_if_include=lo
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int answer = 42;
    MPI_Comm link;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&link);
    if (link == MPI_COMM_NULL) {
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &link, MPI_ERRCODES_IGNORE);
        puts("ready"); fflush(stdout);
        MPI_Recv(&answer, 1, MPI_INT, 0, 1, link, MPI_STATUS_IGNORE); // <- site
    } else {
        MPI_Ssend(&answer, 1, MPI_INT, 0, 2, link); // <- site
    }
    MPI_Comm_disconnect(&link);
    return MPI_Finalize();
}
