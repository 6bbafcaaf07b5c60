// What the standard allows beside equal datatypes, and what only looks like it.
// ranks: 2
#include "../programs/twins.h"

static MPI_Datatype pair(MPI_Datatype first, MPI_Datatype second) {
    MPI_Datatype made;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){first, second}, &made);
    MPI_Type_commit(&made);
    return made;
}

static void allowed(int sent, MPI_Datatype sent_type, int room, MPI_Datatype room_type) {
    if (rank == 0) MPI_Send(a, sent, sent_type, 1, 0, WORLD);
    else MPI_Recv(a, room, room_type, 0, 0, WORLD, IGNORE);
}

static void body(void) {
    MPI_Datatype column, mixed = pair(MPI_DOUBLE, MPI_INT), swapped = pair(MPI_INT, MPI_DOUBLE);
    MPI_Type_vector(3, 2, 5, MPI_INT, &column);
    MPI_Type_commit(&column);
    allowed(2, MPI_INT, 9, MPI_INT);
    allowed(6, MPI_INT, 1, column);
    allowed(2, column, 13, MPI_INT);
    allowed(5, MPI_INT, 3, MPI_2INT);
    allowed(3, mixed, 4, MPI_DOUBLE_INT);
    allowed(1, MPI_DOUBLE, 1, mixed);
    allowed(0, MPI_FLOAT, 0, MPI_INT);
    allowed(2, mixed, 24, MPI_PACKED);
    allowed(8, MPI_PACKED, 2, MPI_INT);
    allowed(8, MPI_BYTE, 9, MPI_BYTE);

    /* The receives complete in the opposite order to that in which they have matched. */
    if (rank == 0) {
        MPI_Send(a, 1, MPI_FLOAT, 1, 1, WORLD);
        MPI_Send(a, 1, MPI_INT, 1, 1, WORLD);
        MPI_Barrier(WORLD);
        MPI_Send(a, 1, wrong ? swapped : mixed, 1, 2, WORLD); // <- type-mismatch
        MPI_Send(a, 8, wrong ? MPI_BYTE : MPI_CHAR, 1, 3, WORLD); // <- type-mismatch
    } else {
        MPI_Irecv(a, 1, MPI_FLOAT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
        MPI_Recv(b, 1, MPI_INT, 0, 1, WORLD, IGNORE);
        finish();
        MPI_Irecv(b, 1, MPI_DOUBLE, 0, 2, WORLD, &request);
        MPI_Cancel(&request);
        finish();
        MPI_Barrier(WORLD);
    }
    MPI_Type_free(&column);
    if (rank == 1) {
        MPI_Recv(a, 2, mixed, 0, 2, WORLD, IGNORE); // <- type-mismatch
        MPI_Recv(a, 8, MPI_CHAR, 0, 3, WORLD, IGNORE); // <- type-mismatch
    }
    MPI_Type_free(&mixed);
    MPI_Type_free(&swapped);
}
