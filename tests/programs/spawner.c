/* One parent spawns two worlds of two copies of the command in its arguments, and everyone waits. */
#include "steps.h"

int main(int argc, char **argv)
{
    MPI_Comm other;

    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        for (int world = 0; world < 2; world++)
            MPI_Comm_spawn(argv[1], argv + 2, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
        MPI_Comm_set_name(other, "children");
    }
    MPI_Probe(0, 1, other, MPI_STATUS_IGNORE);
}
