// A reduction function as Open MPI's Java binding makes it, which is given seven arguments.
#include <mpi.h>
#include <stdio.h>

void ompi_op_set_java_callback(MPI_Op op, void *environment, void *object, int base_type);

static void reduce(void *in, void *inout, int *length, MPI_Datatype *type, int base_type, void *environment, void *object) {
    printf("%d %s %s\n", base_type, (char *)environment, (char *)object);
}

int main(int argc, char **argv) {
    int in = 1, inout = 2;
    MPI_Op op;
    MPI_Init(&argc, &argv);
    MPI_Op_create((MPI_User_function *)reduce, 1, &op);
    ompi_op_set_java_callback(op, "environment", "object", 7);
    MPI_Reduce_local(&in, &inout, 1, MPI_INT, op);
    return MPI_Finalize();
}
