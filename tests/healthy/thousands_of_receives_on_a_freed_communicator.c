// After much making and freeing, rank 0 posts thousands of receives through one variable, and frees their communicator. Rank 1 is slow.
// ranks: 2
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

enum { OBJECTS = 1500, MESSAGES = 6000 };

int main(int argc, char **argv) {
    static MPI_Request requests[MESSAGES];
    static MPI_Status statuses[MESSAGES];
    static int data[MESSAGES];
    int rank;
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < OBJECTS; i++) {
        MPI_Datatype type;
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Type_vector(2, 1, 2 + i, MPI_INT, &type);
        MPI_Type_commit(&type);
        if (i / 300 % 2) MPI_Sendrecv(data, 1, type, 0, i, data + 2 * OBJECTS, 1, type, 0, i, comm, statuses);
        MPI_Type_free(&type);
        MPI_Comm_free(&comm);
    }
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Request request = MPI_REQUEST_NULL;
        if (rank == 1 && i == MESSAGES / 2) sleep(3);
        if (rank == 1) MPI_Send(data, 1, MPI_INT, 0, 7, comm);
        else MPI_Irecv(data + i, 1, MPI_INT, 1, 7, comm, &request);
        requests[MESSAGES - 1 - i] = request;
    }
    MPI_Comm_free(&comm);
    MPI_Waitall(MESSAGES, requests, statuses);
    if (rank == 0) puts("ok");
    MPI_Finalize();
}
