// Point-to-point statements. Each rank posts its sends and receives in the order of the statements, so equal tags and
// MPI_ANY_TAG meet the right message. MPI_ANY_SOURCE gets a tag of its own.

typedef struct {
    MPI_Comm comm;
    int is_sender, is_receiver, from, to, tag, count;
} Link;

static Link any_link(void) {
    const Team *team = any_team();
    int first = below(team->border ? team->border : team->size);
    int second = team->border ? team->border + below(team->size - team->border)
                              : (first + 1 + below(team->size - 1)) % team->size;
    int is_reversed = below(2), from = is_reversed ? second : first, to = is_reversed ? first : second;
    Link link = {team->comm, seat(team) == from, seat(team) == to, address(team, from), address(team, to), 0, 0};
    link.tag = below(3) ? below(3) : fresh_tag();
    link.count = below(3) ? 1 : LARGE;
    return link;
}

enum { SENDS = 8, RECEIVES = 8 };

static void send_by(Link link, int way) {
    MPI_Request request;
    MPI_Status status;
    int is_cancelled;
    step();
#define ARGUMENTS data, link.count, MPI_INT, link.to, link.tag, link.comm
    switch (way) {
    case 0: MPI_Send(ARGUMENTS); break;
    case 1: MPI_Ssend(ARGUMENTS); break;
    case 2: MPI_Bsend(ARGUMENTS); break;
    case 3: MPI_Isend(ARGUMENTS, later(NULL)); break;
    case 4: MPI_Issend(ARGUMENTS, later(NULL)); break;
    case 5:
        MPI_Send_init(ARGUMENTS, &request);
        step();
        MPI_Start(&request);
        *later(NULL) = request;
        break;
    case 6:
        MPI_Isend(ARGUMENTS, &request);
        MPI_Request_free(&request);
        break;
    default:
        MPI_Isend(ARGUMENTS, &request);
#ifdef OPEN_MPI // MPICH 5 crashes in it.
        MPI_Cancel(&request);
#endif
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &is_cancelled);
        if (is_cancelled) MPI_Send(ARGUMENTS);
    }
#undef ARGUMENTS
}

static void receive_by(Link link, int way) {
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;
    int *buffer = room(link.count), flag = 0;
    step();
#define ARGUMENTS buffer, link.count, MPI_INT, link.from, link.tag, link.comm
    switch (way) {
    case 0: MPI_Recv(ARGUMENTS, MPI_STATUS_IGNORE); break;
    case 1:
    case 2: MPI_Irecv(ARGUMENTS, later(buffer)); return;
    case 3:
        MPI_Recv_init(ARGUMENTS, &request);
        MPI_Startall(1, &request);
        *later(buffer) = request;
        return;
    case 4:
        MPI_Probe(link.from, link.tag, link.comm, &status);
        step();
        MPI_Recv(buffer, link.count, MPI_INT, status.MPI_SOURCE, status.MPI_TAG, link.comm, &status);
        break;
    case 5:
        MPI_Mprobe(link.from, link.tag, link.comm, &message, MPI_STATUS_IGNORE);
        step();
        MPI_Imrecv(buffer, link.count, MPI_INT, &message, later(buffer));
        return;
    case 6:
        while (!flag) MPI_Iprobe(link.from, link.tag, link.comm, &flag, MPI_STATUS_IGNORE);
        MPI_Recv(ARGUMENTS, &status);
        break;
    default:
        // The cancellation races with the message.
        MPI_Irecv(ARGUMENTS, &request);
        MPI_Cancel(&request);
        step();
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &flag);
        if (flag) MPI_Recv(ARGUMENTS, &status);
    }
#undef ARGUMENTS
    free(buffer);
}

static void message(void) {
    Link link = any_link();
    int send = below(SENDS), receive = below(RECEIVES), takes_any_tag = !below(4);
    if (link.is_sender) send_by(link, send);
    if (takes_any_tag) link.tag = MPI_ANY_TAG;
    if (link.is_receiver) receive_by(link, receive);
}

// Enough requests and tags to fill a small table.
static void burst(void) {
    Link link = any_link();
    link.count = 1;
    for (int left = 1 + below(60); left--;) {
        link.tag = fresh_tag();
        if (link.is_sender) MPI_Issend(data, 1, MPI_INT, link.to, link.tag, link.comm, later(NULL));
        int *buffer = link.is_receiver ? room(1) : NULL;
        if (buffer) MPI_Irecv(buffer, 1, MPI_INT, link.from, link.tag, link.comm, later(buffer));
    }
}

static void from_any_source(void) {
    const Team *team = any_intra_team();
    int root = below(team->size), senders = 1 + below(team->size < 5 ? team->size - 1 : 4), own = seat(team);
    Link link = {team->comm, 0, 0, MPI_ANY_SOURCE, root, fresh_tag(), below(3) ? 1 : LARGE};
    for (int sender = 1; sender <= senders; sender++) {
        int send = below(SENDS), receive = below(RECEIVES);
        if (own == (root + sender) % team->size) send_by(link, send);
        if (own == root) receive_by(link, receive);
    }
}

// The cancelled request is completed only later, with others.
static void cancel_and_post_again(void) {
    Link link = any_link();
    int send = below(SENDS), receive = below(RECEIVES), is_wild = !below(3), go = fresh_tag(), word;
    link.tag = fresh_tag();
    if (link.is_receiver) {
        int *buffer = room(link.count);
        MPI_Request *request = later(buffer);
        MPI_Irecv(buffer, link.count, MPI_INT, is_wild ? MPI_ANY_SOURCE : link.from, link.tag, link.comm, request);
        MPI_Cancel(request);
        MPI_Send(data, 1, MPI_INT, link.from, go, link.comm);
        receive_by(link, receive);
    } else if (link.is_sender) {
        MPI_Recv(&word, 1, MPI_INT, link.to, go, link.comm, MPI_STATUS_IGNORE);
        send_by(link, send);
    }
}

static void persistent_ring(void) {
    const Team *team = any_intra_team();
    int own = seat(team), tag = below(3), count = below(3) ? 1 : LARGE, turns = 1 + below(3), way = below(6);
    if (own < 0) return;
    MPI_Request requests[2];
    int *buffer = room(count);
    MPI_Recv_init(buffer, count, MPI_INT, (own + team->size - 1) % team->size, tag, team->comm, &requests[0]);
    MPI_Ssend_init(data, count, MPI_INT, (own + 1) % team->size, tag, team->comm, &requests[1]);
    while (--turns) {
        step();
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Startall(2, requests);
    complete(requests, 2, way);
    free(buffer);
}

static void shift(void) {
    const Team *team = any_intra_team();
    int own = seat(team), tag = below(3), count = below(3) ? 1 : LARGE, is_closed = below(2), last = team->size - 1;
    if (own < 0) return;
    int next = own < last ? own + 1 : is_closed ? 0 : MPI_PROC_NULL;
    int previous = own > 0 ? own - 1 : is_closed ? last : MPI_PROC_NULL;
    int *buffer = room(count);
    step();
    MPI_Sendrecv_replace(buffer, count, MPI_INT, next, tag, previous, tag, team->comm, MPI_STATUS_IGNORE);
    free(buffer);
}

static void *ping_pong(void *argument) {
    const Link *link = argument;
    int *buffer = room(link->count), peer = link->is_sender ? link->to : link->from;
    for (int turn = 0; turn < 2; turn++) {
        step();
        if (link->is_sender == !turn)
            MPI_Ssend(data, link->count, MPI_INT, peer, link->tag, link->comm);
        else
            MPI_Recv(buffer, link->count, MPI_INT, peer, link->tag, link->comm, MPI_STATUS_IGNORE);
    }
    free(buffer);
    return NULL;
}

static void in_threads(void) {
    Link links[3];
    pthread_t threads[3];
    if (!has_threads) return;
    for (int at = 0; at < 3; at++) links[at] = any_link(), links[at].tag = fresh_tag();
    for (int at = 1; at < 3; at++)
        if (links[at].is_sender || links[at].is_receiver) pthread_create(&threads[at], NULL, ping_pong, &links[at]);
    if (links[0].is_sender || links[0].is_receiver) ping_pong(&links[0]);
    for (int at = 1; at < 3; at++)
        if (links[at].is_sender || links[at].is_receiver) pthread_join(threads[at], NULL);
}
