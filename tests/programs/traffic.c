/* Two ranks send and receive at random, in every way, and leave some messages unreceived. Both follow
 * the same plan from the seed in argv[1], so rank 0 can print what is left. With argv[2], that many tags
 * are used up first, which leaves no room to count the others singly. */
#include "steps.h"
#include <stdlib.h>

enum { STEPS = 1600, ROOM = 16, NEVER_SENT = 999 };

static struct message { int source, dest, comm, tag, count, type, taken; } messages[STEPS];
static int sent, rank;
static MPI_Comm comms[3];
static MPI_Datatype types[3];
static double out[ROOM], in[STEPS][ROOM];
static MPI_Status *volatile no_statuses = MPI_STATUSES_IGNORE;

/* The third communicator reverses the ranks. */
static int local(const struct message *message, int world) { return message->comm == 2 ? 1 - world : world; }

static void send_one(int way)
{
    struct message *m = &messages[sent++];
    int *fields[] = {&m->source, &m->dest, &m->comm, &m->tag, &m->count, &m->type}, ranges[] = {2, 2, 3, 7, 3, 3};
    for (int i = 0; i < 6; i++)
        *fields[i] = rand() % ranges[i];
    m->count++;
    if (rank != m->source)
        return;
    MPI_Request request;
#define ARGUMENTS out, m->count, types[m->type], local(m, m->dest), m->tag, comms[m->comm]
    switch (way % 5) {
    case 0: MPI_Bsend(ARGUMENTS); break;
    case 1: MPI_Issend(ARGUMENTS, &request); break;
    case 2: MPI_Isend(ARGUMENTS, &request); MPI_Request_free(&request); break;
    case 3: MPI_Ibsend(ARGUMENTS, &request); MPI_Wait(&request, MPI_STATUS_IGNORE); break;
    default:
        MPI_Bsend_init(ARGUMENTS, &request);
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Request_free(&request);
    }
}

static int fits(const struct message *m, const struct message *like, int any_source, int any_tag)
{
    return !m->taken && m->dest == like->dest && m->comm == like->comm && (any_source || m->source == like->source) &&
           (any_tag || m->tag == like->tag);
}

static void receive_one(int way, double *buffer)
{
    struct message *like = &messages[rand() % sent], *m = NULL;
    int any_source = rand() % 2, any_tag = rand() % 2;
    way %= 12;
    if (way >= 9)
        any_source = any_tag = 0;
    /* Which of two sources comes first is up to the library. */
    for (int i = 0; i < sent; i++)
        if (fits(&messages[i], like, 1, any_tag) && messages[i].source != like->source)
            any_source = 0;
    for (int i = 0; i < sent && !m; i++)
        if (fits(&messages[i], like, any_source, any_tag))
            m = &messages[i];
    if (!m)
        return;
    m->taken = 1;
    if (rank != m->dest)
        return;

    int source = any_source ? MPI_ANY_SOURCE : local(m, m->source), tag = any_tag ? MPI_ANY_TAG : m->tag;
    int done = 0, index, indices[40];
    MPI_Comm comm = comms[m->comm];
    MPI_Datatype type = types[m->type];
    MPI_Message matched;
    MPI_Request requests[40], *request = &requests[rand_r(&(unsigned){sent}) % 40];
    for (int i = 0; i < 40; i++)
        requests[i] = MPI_REQUEST_NULL;
#define RECEIVE buffer, ROOM, type, source, tag, comm
    switch (way) {
    case 0: MPI_Recv(RECEIVE, MPI_STATUS_IGNORE); break;
    case 1: MPI_Irecv(RECEIVE, request); MPI_Waitall(40, requests, no_statuses); break;
    case 2: MPI_Irecv(RECEIVE, request); MPI_Waitsome(40, requests, &done, indices, no_statuses); break;
    case 3:
        MPI_Irecv(RECEIVE, request);
        while (!done)
            MPI_Testany(40, requests, &index, &done, MPI_STATUS_IGNORE);
        break;
    case 4:
        MPI_Mprobe(source, tag, comm, &matched, MPI_STATUS_IGNORE);
        MPI_Mrecv(buffer, ROOM, type, &matched, MPI_STATUS_IGNORE);
        break;
    case 5:
        while (!done)
            MPI_Improbe(source, tag, comm, &done, &matched, MPI_STATUS_IGNORE);
        MPI_Imrecv(buffer, ROOM, type, &matched, request);
        MPI_Wait(request, &(MPI_Status){0});
        break;
    case 6:
        MPI_Recv_init(RECEIVE, request);
        MPI_Start(request);
        MPI_Waitany(40, requests, &index, MPI_STATUS_IGNORE);
        MPI_Request_free(request);
        break;
    case 7: MPI_Sendrecv(out, 1, type, MPI_PROC_NULL, 0, RECEIVE, MPI_STATUS_IGNORE); break;
    case 8:
        /* A cancel that succeeds, and one that comes too late. */
        MPI_Irecv(buffer, ROOM, type, source, NEVER_SENT, comm, request);
        MPI_Cancel(request);
        MPI_Wait(request, MPI_STATUS_IGNORE);
        MPI_Irecv(RECEIVE, request);
        while (!done)
            MPI_Request_get_status(*request, &done, MPI_STATUS_IGNORE);
        MPI_Cancel(request);
        MPI_Wait(request, MPI_STATUS_IGNORE);
        break;
    case 9: MPI_Irecv(RECEIVE, request); break;
    case 10: MPI_Irecv(RECEIVE, request); MPI_Request_free(request); break;
    default:
        /* Too short, so it fails, but it takes the message. Open MPI does not check a rank's own. */
        MPI_Recv(buffer, m->source == rank ? ROOM : 0, type, source, tag, comm, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv)
{
    static char pool[1 << 20];
    const char *comm_names[] = {"WORLD", "copy", "reversed"}, *type_names[] = {"MPI_INT", "MPI_CHAR", "MPI_DOUBLE"};

    MPI_Init(&argc, &argv);
    rank = world_rank();
    MPI_Buffer_attach(pool, sizeof pool);
    MPI_Comm_set_errhandler(comms[0] = MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comms[2]);
    for (int i = 1; i < 3; i++)
        MPI_Comm_set_name(comms[i], comm_names[i]);
    types[0] = MPI_INT, types[1] = MPI_CHAR, types[2] = MPI_DOUBLE;
    for (int tag = 1000; tag < 1000 + atoi(argv[2]); tag++)
        MPI_Sendrecv(out, 1, MPI_INT, rank, tag, in, 1, MPI_INT, rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    srand(atoi(argv[1]));
    for (int step = 0; step < STEPS; step++) {
        int sends = sent == 0 || rand() % 100 < 48, way = rand(), was_sent = sent;
        if (sends)
            send_one(way);
        else
            receive_one(way, in[step]);
        /* A message must not be sent before an earlier wildcard has had its choice. */
        if (was_sent == sent)
            MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        printf("left:");
        for (struct message *m = messages; m < messages + sent; m++)
            if (!m->taken)
                printf(" %d>%d,%s,%d=%dx%s", m->source, m->dest, comm_names[m->comm], m->tag, m->count, type_names[m->type]);
        puts("");
    }
    sleep_for_good();
}
