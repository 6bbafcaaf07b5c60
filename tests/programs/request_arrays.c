// One rank does random things to arrays of receives: `request_arrays SEED ROUNDS THREADS`. Threads take the arrays in turn.
//
// Each round ends in a loop of tests or a Waitany on one array, until a line comes on stdin. Before that it prints the tags that the
// array waits for, those of all active requests, and those of the wildcards whose message has been sent.
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ARRAYS = 6, MOST = 400, STEPS = 1500, RELEASE = 1 };
#define IGNORE MPI_STATUS_IGNORE

static struct array {
    pthread_mutex_t lock;
    int length;
    MPI_Request requests[MOST + 1];
    // `tag` is 0 for a null request.
    struct fact {
        int tag, is_persistent, is_wildcard, is_active, is_sent;
    } facts[MOST];
} arrays[ARRAYS];

static atomic_int last_tag = RELEASE;
static _Thread_local unsigned dice;

static int below(int limit) { return rand_r(&dice) % limit; }

static void done(struct array *array, int at) {
    struct fact *fact = &array->facts[at];
    *fact = fact->is_persistent ? (struct fact){fact->tag, 1, fact->is_wildcard} : (struct fact){0};
}

static void post(struct array *array, int at) {
    struct fact *fact = &array->facts[at];
    int source = below(4) ? 0 : MPI_ANY_SOURCE;
    if (!fact->tag) {
        *fact = (struct fact){++last_tag, !below(4), source == MPI_ANY_SOURCE};
        (fact->is_persistent ? MPI_Recv_init : MPI_Irecv)(NULL, 0, MPI_INT, source, fact->tag, MPI_COMM_WORLD, &array->requests[at]);
    }
    if (fact->is_persistent && !fact->is_active) MPI_Start(&array->requests[at]);
    fact->is_active = 1;
}

static void send_to(struct fact *fact) {
    if (fact->is_active && !fact->is_sent) MPI_Send(NULL, 0, MPI_INT, 0, fact->tag, MPI_COMM_WORLD), fact->is_sent = 1;
}

static void finish_alone(struct array *array, int at) {
    struct fact *fact = &array->facts[at];
    if (fact->is_active && !fact->is_sent && !fact->is_persistent && below(2)) MPI_Cancel(&array->requests[at]);
    else send_to(fact);
    MPI_Wait(&array->requests[at], IGNORE);
    done(array, at);
}

static void complete_some(struct array *array, int way) {
    int count = 0, indices[MOST], flag, length = array->length;
    MPI_Status statuses[MOST];
    if (way == 0) MPI_Testany(length, array->requests, indices, &flag, IGNORE), count = indices[0] != MPI_UNDEFINED;
    if (way == 1) MPI_Testsome(length, array->requests, &count, indices, statuses);
    if (way == 2) MPI_Waitany(length, array->requests, indices, IGNORE), count = indices[0] != MPI_UNDEFINED;
    if (way == 3) MPI_Waitsome(length, array->requests, &count, indices, statuses);
    for (int i = 0; i < count; i++) done(array, indices[i]);
}

static void step(struct array *array) {
    int at = below(array->length), other = below(array->length), way = below(14), flag = 0;
    MPI_Request request = array->requests[at];
    struct fact fact = array->facts[at];
    MPI_Status statuses[MOST];
    if (way < 4) {
        for (int left = 1 + below(array->length / 4); left--;) post(array, below(array->length));
    } else if (way < 7) {
        complete_some(array, below(2));
    } else if (way < 9) {
        post(array, at), send_to(&array->facts[at]), send_to(&array->facts[other]);
        complete_some(array, below(4));
    } else if (way < 11) {
        // The new request tends to get the handle of the old.
        finish_alone(array, at), post(array, at);
    } else if (way == 11) {
        array->requests[at] = array->requests[other], array->facts[at] = array->facts[other];
        array->requests[other] = request, array->facts[other] = fact;
    } else if (way == 12) {
        int length = 4 + below(below(4) ? 40 : MOST - 4);
        for (int i = length; i < array->length; i++) finish_alone(array, i);
        array->length = length;
    } else if (!below(8)) {
        for (int i = 0; i < array->length; i++) send_to(&array->facts[i]);
        while (!flag) MPI_Testall(array->length, array->requests, &flag, statuses);
        for (int i = 0; i < array->length; i++) done(array, i);
    }
}

static void *work(void *seed) {
    dice = (size_t)seed;
    for (int left = STEPS; left > 0;) {
        struct array *array = &arrays[below(ARRAYS)];
        pthread_mutex_lock(&array->lock);
        for (int steps = 1 + below(20); steps--; left--) step(array);
        pthread_mutex_unlock(&array->lock);
    }
    return NULL;
}

static void *release(void *nothing) {
    if (getchar() == EOF) exit(0);
    MPI_Send(NULL, 0, MPI_INT, 0, RELEASE, MPI_COMM_WORLD);
    return nothing;
}

static void print_tags(const struct array *first, int count) {
    for (const struct array *array = first; array < first + count; array++)
        for (int at = 0; at < array->length; at++)
            if (array->facts[at].is_active) printf(" %d", array->facts[at].tag);
    printf(" %d;", RELEASE);
}

static void print_served_wildcards(void) {
    for (const struct array *array = arrays; array < arrays + ARRAYS; array++)
        for (int at = 0; at < array->length; at++)
            if (array->facts[at].is_wildcard && array->facts[at].is_sent) printf(" %d", array->facts[at].tag);
}

static void hold(struct array *array, int round) {
    int index = MPI_UNDEFINED, flag;
    pthread_t releaser;
    for (int at = 0; at < array->length; at++)
        while (array->facts[at].is_sent) complete_some(array, 2);
    MPI_Request spare = array->requests[array->length];
    MPI_Irecv(NULL, 0, MPI_INT, 0, RELEASE, MPI_COMM_WORLD, &array->requests[array->length]);
    printf("round %d:", round), print_tags(array, 1), print_tags(arrays, ARRAYS);
    print_served_wildcards(), puts(""), fflush(stdout);
    pthread_create(&releaser, NULL, release, NULL);
    if (round % 2) MPI_Waitany(array->length + 1, array->requests, &index, IGNORE);
    while (index == MPI_UNDEFINED) MPI_Testany(array->length + 1, array->requests, &index, &flag, IGNORE);
    pthread_join(releaser, NULL);
    array->requests[array->length] = spare;
}

int main(int argc, char **argv) {
    int provided, count = atoi(argv[3]);
    pthread_t threads[count];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    dice = atoi(argv[1]);
    for (int i = 0; i < ARRAYS; i++) {
        pthread_mutex_init(&arrays[i].lock, NULL);
        arrays[i].length = 12;
        for (int at = 0; at <= MOST; at++) arrays[i].requests[at] = MPI_REQUEST_NULL;
    }
    for (int round = 0; round < atoi(argv[2]); round++) {
        for (int i = 1; i < count; i++) pthread_create(&threads[i], NULL, work, (void *)(size_t)rand_r(&dice));
        work((void *)(size_t)rand_r(&dice));
        for (int i = 1; i < count; i++) pthread_join(threads[i], NULL);
        hold(&arrays[below(ARRAYS)], round);
    }
    getchar();
}
