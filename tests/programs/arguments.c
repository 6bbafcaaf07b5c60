// Each rank blocks in a call whose arguments are easy to misread from its caller's frame.
// ranks: 12
#include <mpi.h>
#include <pthread.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define LARGE (1 << 20)

static int data[LARGE];
int shared_tag = 40, size;
struct link { int peer, tag; MPI_Comm comm; struct link *next; };

APART static void changes_them_before_the_call(int peer, int tag) {
    for (int round = 0; round < size; round++) MPI_Recv(data, 3, MPI_INT, peer++, tag--, WORLD, IGNORE);
}

/* When optimized it jumps on, and leaves no frame. */
APART int with_other_parameters(void *into, int count, MPI_Datatype type, int tag, int peer, MPI_Comm comm) {
    return MPI_Ssend(into, count + 1, type, peer, tag, comm);
}

static void *change_the_tag(void *unused) {
    usleep(50000);
    shared_tag = 41;
    for (;;) pause();
    return unused;
}

/* The receive completes, and overwrites what the send has got its peer and tag from. */
APART static void receives_into_its_arguments(int partner) {
    int envelope[2] = {0, 50};
    MPI_Sendrecv(data, LARGE, MPI_INT, envelope[0], envelope[1], envelope, 2, MPI_INT, partner, 51, WORLD, IGNORE);
}

/* The compiler makes one call of these. */
APART void chooses(int choice) {
    switch (choice) {
    case 3: MPI_Recv(data, 1, MPI_INT, 1, 61, WORLD, IGNORE); break;
    case 4: MPI_Recv(data, 2, MPI_INT, 2, 62, WORLD, IGNORE); break;
    case 5: MPI_Recv(data, 3, MPI_CHAR, 3, 63, WORLD, IGNORE); break;
    case 6: MPI_Recv(data, 4, MPI_FLOAT, 4, 64, WORLD, IGNORE); break;
    case 7: MPI_Recv(data, 5, MPI_INT, 5, 65, WORLD, IGNORE); break;
    }
    data[0] = 0;
}

APART void follows_links(struct link *volatile first) {
    struct link *link = first;
    while (link) {
        struct link *own = link;
        link = link->next;
        MPI_Recv(data, 1, MPI_INT, own->peer, own->tag, own->comm, IGNORE);
    }
}

APART int next_tag(void) { return shared_tag++; }

int main(int argc, char **argv) {
    int rank, level, other[2] = {7, 77};
    int (*volatile send)(const void *, int, MPI_Datatype, int, int, MPI_Comm) = MPI_Ssend;
    pthread_t thread;
    MPI_Comm reversed;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    if (rank == 0) changes_them_before_the_call(size - 2, size * 3);
    if (rank == 1) data[1] = with_other_parameters(data, 4, MPI_INT, 5, 2, WORLD);
    if (rank == 2) {
        pthread_create(&thread, NULL, change_the_tag, NULL);
        MPI_Recv(data, 1, MPI_INT, 3, shared_tag, WORLD, IGNORE);
    }
    if (rank == 3) receives_into_its_arguments(4);
    if (rank == 4) MPI_Send(other, 2, MPI_INT, 3, 51, WORLD);
    if (rank == 4 || rank == 5) chooses(rank);
    if (rank == 6) follows_links(&(struct link){1, 70, reversed, &(struct link){2, 71, WORLD, NULL}});
    if (rank == 7) data[1] = send(data, size, MPI_SHORT, (rank + size - 1) % size, 80, WORLD);
    if (rank == 8) MPI_Recv(data, 1, MPI_INT, rank % 2 ? 1 : MPI_ANY_SOURCE, next_tag(), WORLD, IGNORE);
    if (rank == 9) MPI_Probe(rank > size / 2 ? 0 : MPI_PROC_NULL, argc > 1 ? 90 : MPI_ANY_TAG, reversed, IGNORE);
    if (rank == 10) MPI_Allreduce(MPI_IN_PLACE, &size, size / 12, MPI_INT, MPI_MAX, WORLD);
    if (rank == 11) MPI_Bcast(data, size * 2, MPI_DOUBLE, size - 3, reversed);
    return MPI_Finalize();
}
