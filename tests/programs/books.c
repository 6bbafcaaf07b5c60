/* Two ranks. argv[1] names a scene, which leaves rank 0 in a state worth looking at. */
#include "steps.h"
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static int data[64];
static MPI_Status *volatile no_statuses = MPI_STATUSES_IGNORE;

static int query(void *state, MPI_Status *status) { return MPI_SUCCESS; }
static int release(void *state) { return MPI_SUCCESS; }
static int cancel(void *state, int complete) { return MPI_SUCCESS; }

/* The test fails many times before it succeeds. */
static void ask_and_poll(MPI_Request *request)
{
    MPI_Send(data, 0, MPI_INT, 1, 8, MPI_COMM_WORLD);
    for (int index, done = 0; !done;)
        MPI_Testany(1, request, &index, &done, MPI_STATUS_IGNORE);
}

static void requests(void)
{
    MPI_Request held[5], awaited[4];
    MPI_Message message;
    MPI_Datatype pair;

    if (world_rank() == 1) {
        for (int tag = 1; tag <= 3; tag++)
            MPI_Send(data, 1, MPI_INT, 0, tag, MPI_COMM_WORLD);
        for (int tag = 5; tag <= 6; tag++)
            MPI_Send(data, 1, MPI_INT, 0, tag, MPI_COMM_WORLD);
        for (int late = 0; late < 2; late++) {
            MPI_Recv(data, 0, MPI_INT, 0, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            usleep(20000);
            MPI_Send(data, 1, MPI_INT, 0, late ? 1 : 7, MPI_COMM_WORLD);
        }
        MPI_Recv(data, 1, MPI_INT, 0, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return;
    }
    /* Both are done with, though only the second needs its status read. */
    MPI_Irecv(data, 1, MPI_INT, 1, 5, MPI_COMM_WORLD, &awaited[0]);
    MPI_Irecv(data + 1, 1, MPI_INT, MPI_ANY_SOURCE, 6, MPI_COMM_WORLD, &awaited[1]);
    MPI_Waitall(2, awaited, no_statuses);

    MPI_Send_init(data, 1, MPI_INT, 1, 10, MPI_COMM_WORLD, &held[0]);
    MPI_Recv_init(data, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, &held[1]);
    MPI_Start(&held[1]);
    MPI_Wait(&held[1], MPI_STATUS_IGNORE);
    MPI_Irecv(data, 1, MPI_INT, MPI_ANY_SOURCE, 7, MPI_COMM_WORLD, &awaited[0]);
    ask_and_poll(&awaited[0]);
    MPI_Start(&held[1]);
    ask_and_poll(&held[1]);
    MPI_Irecv(data + 1, 1, MPI_INT, 1, 11, MPI_COMM_WORLD, &held[2]);
    MPI_Cancel(&held[2]);
    MPI_Irecv(data + 2, 1, MPI_INT, 1, 12, MPI_COMM_WORLD, &held[3]);
    MPI_Request_free(&held[3]);
    MPI_Grequest_start(query, release, cancel, NULL, &held[4]);
    MPI_Mprobe(MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);

    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_set_name(pair, "pair");
    MPI_Type_commit(&pair);
    MPI_Irecv(data + 3, 1, MPI_INT, 1, 3, MPI_COMM_WORLD, &awaited[0]);
    MPI_Irecv(data + 4, 1, pair, 1, 13, MPI_COMM_WORLD, &awaited[1]);
    MPI_Type_free(&pair);
    MPI_Issend(data, 1, MPI_INT, 1, 4, MPI_COMM_WORLD, &awaited[2]);
    MPI_Ibarrier(MPI_COMM_WORLD, &awaited[3]);
    MPI_Waitall(4, awaited, no_statuses);
}

static void polling(void)
{
    MPI_Request pending[2] = {MPI_REQUEST_NULL};
    int done;

    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Irecv(data, 3, MPI_INT, 1 - world_rank(), 7, MPI_COMM_WORLD, &pending[1]);
    for (;;) {
        for (int i = 0; i < 2; i++)
            MPI_Test(&pending[i], &done, MPI_STATUS_IGNORE);
        if (world_rank() == 0)
            MPI_Iprobe(MPI_ANY_SOURCE, 8, MPI_COMM_WORLD, &done, MPI_STATUS_IGNORE);
    }
}

static void polled_once(void)
{
    int done;
    for (int i = 0; i < 1000; i++)
        MPI_Iprobe(0, 8, MPI_COMM_WORLD, &done, MPI_STATUS_IGNORE);
}

static void collectives(void)
{
    MPI_Comm ring, copy;
    MPI_Request request;

    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){2}, (int[]){1}, 0, &ring);
    MPI_Comm_set_name(ring, "ring");
    for (int i = 0; i < 100; i++)
        MPI_Barrier(ring);
    MPI_Comm_dup(ring, &copy);
    MPI_Barrier(copy);
    MPI_Neighbor_allgather(data, 2, MPI_INT, data + 8, 2, MPI_INT, ring);
    MPI_Iallreduce(MPI_IN_PLACE, data, 3, MPI_INT, MPI_SUM, ring, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (world_rank() == 0)
        MPI_Bcast(data, 4, MPI_INT, 1, ring);
}

static MPI_Win window(const char *name)
{
    MPI_Win made;
    int *memory;
    MPI_Win_allocate(256, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &made);
    MPI_Win_set_name(made, name);
    return made;
}

static void windows(void)
{
    MPI_Win fenced = window("fenced"), locked = window("locked"), all = window("all"), paired = window("paired");
    MPI_Group world, other;
    MPI_Datatype strided;

    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_excl(world, 1, (int[]){world_rank()}, &other);
    MPI_Type_vector(2, 1, 4, MPI_INT, &strided);
    MPI_Type_set_name(strided, "strided");
    MPI_Type_commit(&strided);
    MPI_Win_fence(0, fenced);
    MPI_Put(data, 1, MPI_INT, 1 - world_rank(), 0, 1, MPI_INT, fenced);
    MPI_Win_fence(0, fenced); /* the fence that opens the epoch */
    MPI_Win_post(other, 0, paired);
    MPI_Win_start(other, 0, paired);
    if (world_rank() == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, locked);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 1) {
        MPI_Win_complete(paired);
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, locked);
        MPI_Win_unlock(1, locked);
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, locked);
        MPI_Get(data, 1, MPI_INT, 0, 0, 1, MPI_INT, locked);
        MPI_Win_unlock(0, locked);
    }
    MPI_Win_lock_all(0, all);
    MPI_Put(data, 1, MPI_INT, 1, 0, 1, MPI_INT, all);
    MPI_Win_flush(1, all);
    for (int i = 0; i < 3; i++)
        MPI_Put(data, 2, MPI_INT, 1, 8 * i, 1, strided, fenced);
    MPI_Type_free(&strided);
    MPI_Win_fence(0, fenced);
}

static void file(void)
{
    MPI_File output;
    MPI_File_open(MPI_COMM_WORLD, "./result.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &output);
    if (world_rank() == 0)
        MPI_File_write_ordered(output, data, 5, MPI_INT, MPI_STATUS_IGNORE);
    else
        sleep_for_good();
    MPI_File_close(&output);
}

static void *receive_tag(void *tag)
{
    MPI_Recv(data + (long)tag, 1, MPI_INT, 1, (long)tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static void *exchange(void *number)
{
    for (int i = 0; i < 50; i++) {
        int in, out = 0;
        MPI_Request pair[2];
        MPI_Irecv(&in, 1, MPI_INT, 0, (long)number, MPI_COMM_SELF, &pair[0]);
        MPI_Isend(&out, 1, MPI_INT, 0, (long)number, MPI_COMM_SELF, &pair[1]);
        MPI_Waitall(2, pair, no_statuses);
    }
    return NULL;
}

/* 320 threads come and go, and then 64 stay. */
static void threads(void)
{
    pthread_t all[64];
    for (int round = 0; round <= 5 && world_rank() == 0; round++) {
        for (long i = 0; i < 64; i++)
            pthread_create(&all[i], NULL, round < 5 ? exchange : receive_tag, (void *)i);
        for (int i = 0; i < 64; i++)
            pthread_join(all[i], NULL);
    }
}

static void many_requests(void)
{
    enum { COUNT = 100000 };
    static MPI_Request all[COUNT];
    for (int i = 0; i < COUNT && world_rank() == 0; i++)
        MPI_Irecv(NULL, 0, MPI_INT, 1, i, MPI_COMM_WORLD, &all[i]);
    for (int i = 0; i < 10 && world_rank() == 1; i++)
        MPI_Send(NULL, 0, MPI_INT, 0, i, MPI_COMM_WORLD);
    if (world_rank() == 0)
        MPI_Waitall(COUNT, all, no_statuses);
}

static void print_memory(const char *when)
{
    long pages = 0;
    FILE *statm = fopen("/proc/self/statm", "r");
    if (fscanf(statm, "%*d %ld", &pages) == 1)
        printf("KiB %s %ld\n", when, pages * getpagesize() / 1024);
    fclose(statm);
}

/* Runs `step` very often on rank 0, with a look at its memory after a tenth and at the end. */
static void repeat(int times, void (*step)(int))
{
    for (int i = 0; i < times && world_rank() == 0; i++) {
        if (i == times / 10)
            print_memory("early");
        step(i);
    }
}

static void message_to_self(int tag, MPI_Datatype type, MPI_Comm comm)
{
    MPI_Sendrecv(data, 1, type, 0, tag, data + 8, 1, type, 0, tag, comm, MPI_STATUS_IGNORE);
}

static void new_tag(int i) { message_to_self(i, MPI_INT, MPI_COMM_WORLD); }

static void new_objects(int i)
{
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Type_contiguous(1 + i % 4, MPI_INT, &type);
    MPI_Type_commit(&type);
    message_to_self(1, type, comm);
    MPI_Type_free(&type);
    MPI_Comm_free(&comm);
}

/* Leaves three messages unreceived, two of them in one bucket of tags. */
static void leave_messages(void)
{
    MPI_Request request;
    MPI_Comm last;
    if (world_rank() > 0)
        return;
    MPI_Comm_dup(MPI_COMM_SELF, &last);
    MPI_Comm_set_name(last, "last");
    MPI_Isend(data, 1, MPI_INT, 0, 20000000, MPI_COMM_WORLD, &request);
    MPI_Isend(data, 2, MPI_INT, 0, 20000061, MPI_COMM_WORLD, &request);
    MPI_Isend(data, 3, MPI_INT, 0, 7, last, &request);
    print_memory("late");
}

static void many_tags(void) { repeat(10000000, new_tag), leave_messages(); }
static void many_objects(void) { repeat(1000000, new_objects), leave_messages(); }
static void new_halo(int i)
{
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    for (int face = 0; face < 6; face++)
        MPI_Sendrecv(&i, 1, MPI_INT, 0, face, data, 1, MPI_INT, 0, face, copy, MPI_STATUS_IGNORE);
    MPI_Comm_free(&copy);
}

static void many_halos(void) { repeat(100000, new_halo), leave_messages(); }
static void usual(void) { repeat(100, new_tag), repeat(100, new_objects), leave_messages(); }

#if MPI_VERSION >= 4
static void large(void)
{
    MPI_Request request;
    MPI_Datatype huge;
    if (world_rank() == 1)
        return;
    MPI_Type_contiguous_c(3000000000, MPI_CHAR, &huge);
    MPI_Type_commit(&huge);
    MPI_Irecv(data, 1, huge, 1, 1, MPI_COMM_WORLD, &request);
    MPI_Recv_c(data, 5000000000, MPI_CHAR, 1, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
#endif

int main(int argc, char **argv)
{
#define SCENE(name) {#name, name}
    static const struct { const char *name; void (*play)(void); } scenes[] = {
        SCENE(requests), SCENE(polling), SCENE(polled_once), SCENE(collectives), SCENE(windows), SCENE(file),
        SCENE(threads), SCENE(many_requests), SCENE(many_tags), SCENE(many_objects), SCENE(many_halos),
        SCENE(usual),
#if MPI_VERSION >= 4
        SCENE(large),
#endif
    };
    int provided;

    MPI_Init_thread(&argc, &argv, strcmp(argv[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &provided);
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
        if (strcmp(argv[1], scenes[i].name) == 0)
            scenes[i].play();
    sleep_for_good();
}
