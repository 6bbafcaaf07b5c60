/* Rank 0 waits; the others sleep, so that many ranks fit on few cores. */
#include "steps.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (world_rank() > 0)
        sleep_for_good();
    MPI_Probe(1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
