/* Never pauses. Every argument follows from the tag, so a row that mixes two calls shows. */
#include <mpi.h>

int main(int argc, char **argv)
{
    static int out[97], in[97];
    MPI_Init(&argc, &argv);
    MPI_Datatype types[] = {MPI_INT, MPI_SHORT, MPI_CHAR};
    MPI_Comm comms[] = {MPI_COMM_WORLD, MPI_COMM_SELF};
    for (int tag = 0;; tag = (tag + 1) % 30000) {
        MPI_Request request;
        MPI_Irecv(in, tag % 97, types[tag % 3], 0, tag, comms[tag % 2], &request);
        MPI_Send(out, tag % 97, types[tag % 3], 0, tag, comms[tag % 2]);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}
