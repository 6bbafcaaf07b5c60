/* What the shim adds to patterns other than the ping-pong. One rank talks to itself, so the ratios are as bad as they get.
 *
 * Batches go in turn through the shim and past it, as in overhead.c. Each line has a pattern's name, a colon, and the medians of its
 * nanoseconds bare, of those that the shim adds, and of the ratio. An argument picks the patterns that have it in their names.
 */
#include "paired.h"

#include <link.h>
#include <stdlib.h>

enum { ROUNDS = 41, MOST = 50000, BATCH_NANOSECONDS = 300000 };

#define FUNCTIONS(X) \
    X(Isend) X(Irecv) X(Send) X(Waitall) X(Waitany) X(Test) X(Testall) X(Testany) X(Testsome) X(Iprobe) X(Cancel) X(Startall) \
    X(Send_init) X(Recv_init) X(Request_free) X(Type_vector) X(Type_indexed) X(Type_free) X(Comm_dup) X(Comm_free) X(Put) X(Get) \
    X(Win_flush)
#define FIELD(name) __typeof__(MPI_##name) *name;
#define FIND(name) sides[0].name = as_built("MPI_" #name), sides[1].name = MPI_##name;
#define WORLD MPI_COMM_WORLD

/* Past the shim, and through it. */
static struct side {
    FUNCTIONS(FIELD)
    MPI_Request requests[MOST];
    unsigned turn;
} sides[2];

static const char *wanted = "";
static int size, flag, found, indices[MOST], lengths[MOST], places[MOST];
static long in[MOST], out[MOST];
static MPI_Status *volatile ignored = MPI_STATUSES_IGNORE;
static MPI_Comm comms[10000];
static MPI_Win window;
/* Runs before each batch. */
static void (*prepare)(int side);

static int ascending(const void *a, const void *b)
{
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static double batch(void step(struct side *), int side, int steps)
{
    if (prepare)
        prepare(side);
    double start = nanoseconds();
    for (int i = 0; i < steps; i++)
        step(&sides[side]);
    return (nanoseconds() - start) / steps;
}

/* `name` may have a %d for the size. */
static void measure(const char *name, void step(struct side *))
{
    char full[100];
    double figures[3][ROUNDS], times[2];
    snprintf(full, sizeof full, name, size);
    if (!strstr(full, wanted))
        return;
    batch(step, 0, 2);
    int steps = 1 + BATCH_NANOSECONDS / batch(step, 0, 3);
    for (int round = 0; round < ROUNDS; round++) {
        times[round % 2] = batch(step, round % 2, steps);
        times[1 - round % 2] = batch(step, 1 - round % 2, steps);
        figures[0][round] = times[0], figures[1][round] = times[1] - times[0], figures[2][round] = times[1] / times[0];
    }
    for (int i = 0; i < 3; i++)
        qsort(figures[i], ROUNDS, sizeof(double), ascending);
    printf("%s: %.1f %.1f %.3f\n", full, figures[0][ROUNDS / 2], figures[1][ROUNDS / 2], figures[2][ROUNDS / 2]);
}

static void exchange_of(struct side *mpi, MPI_Datatype type, int source, int tag, int expected, MPI_Comm comm)
{
    MPI_Request both[2];
    mpi->Irecv(in, 1, type, source, expected, comm, &both[0]);
    mpi->Isend(out, 1, type, 0, tag, comm, &both[1]);
    mpi->Waitall(2, both, ignored);
}

static void exchange(struct side *mpi) { exchange_of(mpi, MPI_LONG, 0, 1, 1, WORLD); }
static void wildcards(struct side *mpi) { exchange_of(mpi, MPI_LONG, MPI_ANY_SOURCE, 1, MPI_ANY_TAG, WORLD); }
static void next_comm(struct side *mpi) { exchange_of(mpi, MPI_LONG, 0, 1, 1, comms[mpi->turn++ % size]); }
static void test_all(struct side *mpi) { mpi->Testall(size, mpi->requests, &flag, ignored); }
static void test_any(struct side *mpi) { mpi->Testany(size, mpi->requests, &found, &flag, ignored); }
static void test_some(struct side *mpi) { mpi->Testsome(size, mpi->requests, &found, indices, ignored); }
static void test_next(struct side *mpi) { mpi->Test(&mpi->requests[mpi->turn++ % size], &flag, ignored); }
static void probe_next(struct side *mpi) { mpi->Iprobe(0, 100 + mpi->turn++ % size, WORLD, &flag, ignored); }
static void put(struct side *mpi) { mpi->Put(out, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window); }
static void get(struct side *mpi) { mpi->Get(in, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window), mpi->Win_flush(0, window); }
static void restart(struct side *mpi) { mpi->Startall(2 * size, mpi->requests), mpi->Waitall(2 * size, mpi->requests, ignored); }

static void new_tag(struct side *mpi)
{
    int tag = mpi->turn++ % 1000000;
    exchange_of(mpi, MPI_LONG, 0, tag, tag, WORLD);
}

static void exchange_and_free(struct side *mpi, MPI_Datatype type)
{
    MPI_Type_commit(&type);
    exchange_of(mpi, type, 0, 1, 1, WORLD);
    mpi->Type_free(&type);
}

static void same_vector(struct side *mpi)
{
    MPI_Datatype type;
    mpi->Type_vector(4, 1, 2, MPI_LONG, &type);
    exchange_and_free(mpi, type);
}

/* These datatypes are unlike the last 999. */
static void new_vector(struct side *mpi)
{
    MPI_Datatype type;
    mpi->Type_vector(4, 1, 2 + mpi->turn++ % 1000, MPI_LONG, &type);
    exchange_and_free(mpi, type);
}

static void new_indexed(struct side *mpi)
{
    MPI_Datatype type;
    mpi->Type_indexed(size, lengths, places + mpi->turn++ % 1000, MPI_LONG, &type);
    exchange_and_free(mpi, type);
}

static void new_comm(struct side *mpi)
{
    MPI_Comm copy;
    mpi->Comm_dup(WORLD, &copy);
    mpi->Comm_free(&copy);
}

static void post(struct side *mpi, MPI_Comm comm)
{
    for (int i = 0; i < size; i++)
        mpi->Irecv(in + i, 1, MPI_LONG, 0, 7, comm, &mpi->requests[i]);
}

static void post_and_send(struct side *mpi)
{
    post(mpi, WORLD);
    for (int i = 0; i < size; i++)
        mpi->Send(out, 1, MPI_LONG, 0, 7, WORLD);
}

static void drain_at_once(struct side *mpi) { post_and_send(mpi), mpi->Waitall(size, mpi->requests, ignored); }

static void drain_singly(struct side *mpi)
{
    post_and_send(mpi);
    for (int i = 0; i < size; i++)
        mpi->Waitany(size, mpi->requests, &found, ignored);
}

#define SIZES(...) for (int *next = (int[]){__VA_ARGS__, 0}; (size = *next); next++)
#define SIDES for (struct side *mpi = sides; mpi < sides + 2; mpi++)

static void measure_requests(void)
{
    SIZES(2, 26, 100, 1000, 10000) {
        SIDES post(mpi, comms[0]);
        measure("Testall of %d", test_all);
        measure("Testany of %d", test_any);
        measure("Testsome of %d", test_some);
        measure("Test of %d in turn", test_next);
        SIDES {
            for (int i = 0; i < size; i++)
                mpi->Cancel(&mpi->requests[i]);
            mpi->Waitall(size, mpi->requests, ignored);
        }
    }
    SIZES(4, 26) measure("Iprobe of %d tags in turn", probe_next);
    SIZES(26, 100, 1000, 4000) {
        measure("Waitany drains %d", drain_singly);
        measure("Waitall drains %d", drain_at_once);
    }
    size = 26;
    SIDES for (int i = 0; i < size; i++) {
        mpi->Recv_init(in + i, 1, MPI_LONG, 0, i, WORLD, &mpi->requests[i]);
        mpi->Send_init(out, 1, MPI_LONG, 0, i, WORLD, &mpi->requests[size + i]);
    }
    measure("persistent halo of %d", restart);
    SIDES for (int i = 0; i < 2 * size; i++) mpi->Request_free(&mpi->requests[i]);
}

/* Fortran's binding calls C through these slots, which are pointed at each side in turn. */
static struct slot {
    void **address, *targets[2];
} slots[8];
static int slot_count;
static void (*iprobe_)(), (*irecv_)(), (*isend_)(), (*waitall_)();

static void find_slots(void *binding)
{
    struct link_map *map;
    ElfW(Addr) dynamic[DT_NUM];
    dlinfo(binding, RTLD_DI_LINKMAP, &map);
    for (ElfW(Dyn) *entry = map->l_ld; entry->d_tag; entry++)
        if (entry->d_tag < DT_NUM)
            dynamic[entry->d_tag] = entry->d_un.d_ptr;
    for (size_t i = 0; i < dynamic[DT_PLTRELSZ] / sizeof(ElfW(Rela)); i++) {
        ElfW(Rela) *relocation = (ElfW(Rela) *)dynamic[DT_JMPREL] + i;
        const char *name = (char *)dynamic[DT_STRTAB] + ((ElfW(Sym) *)dynamic[DT_SYMTAB])[ELF64_R_SYM(relocation->r_info)].st_name;
        char word[100];
        snprintf(word, sizeof word, " %s ", name + (*name == 'P'));
        if (!strstr(" MPI_Iprobe MPI_Irecv MPI_Isend MPI_Waitall ", word))
            continue;
        void **address = (void **)(map->l_addr + relocation->r_offset);
        mprotect((void *)((size_t)address & -getpagesize()), getpagesize(), PROT_READ | PROT_WRITE);
        slots[slot_count++] = (struct slot){address, {as_built(name), as_linked(name)}};
    }
}

static void point_slots(int side)
{
    for (int i = 0; i < slot_count; i++)
        *slots[i].address = slots[i].targets[side];
}

static MPI_Fint fortran_world, fortran_long, zero, one = 1, two = 2, error, statuses[20];

static void fortran_probe(struct side *mpi) { iprobe_(&zero, &two, &fortran_world, &flag, statuses, &error), mpi->turn++; }

static void fortran_exchange(struct side *mpi)
{
    MPI_Fint both[2];
    irecv_(in, &one, &fortran_long, &zero, &one, &fortran_world, &both[0], &error);
    isend_(out, &one, &fortran_long, &zero, &one, &fortran_world, &both[1], &error);
    waitall_(&two, both, statuses, &error);
}

static void measure_fortran(void)
{
#ifdef OPEN_MPI
    void *binding = dlopen("libmpi_mpifh.so.40", RTLD_NOW);
#else
    void *binding = dlopen("libmpichfort.so.12", RTLD_NOW);
#endif
    if (!binding)
        return;
    iprobe_ = dlsym(binding, "mpi_iprobe_"), irecv_ = dlsym(binding, "mpi_irecv_");
    isend_ = dlsym(binding, "mpi_isend_"), waitall_ = dlsym(binding, "mpi_waitall_");
    fortran_world = MPI_Comm_c2f(WORLD), fortran_long = MPI_Type_c2f(MPI_LONG);
    find_slots(binding);
    prepare = point_slots;
    measure("Fortran Iprobe", fortran_probe);
    measure("Fortran exchange", fortran_exchange);
    prepare = NULL;
}

int main(int argc, char **argv)
{
    long *exposed;
    MPI_Init(&argc, &argv);
    wanted = argc > 1 ? argv[1] : wanted;
    FUNCTIONS(FIND)
    MPI_Comm_dup(WORLD, &comms[0]);
    for (int i = 0; i < MOST; i++)
        lengths[i] = 1, places[i] = 3 * i + i * i % 7 % 2;

    measure("exchange", exchange);
    measure("exchange with wildcards", wildcards);
    measure_fortran();
    measure("new communicator", new_comm);
    measure_requests();
    measure("the same vector anew", same_vector);
    measure("new vector", new_vector);
    SIZES(100, 1000, 10000) measure("new indexed type of %d", new_indexed);

    MPI_Win_allocate_shared(8, 8, MPI_INFO_NULL, WORLD, &exposed, &window);
    MPI_Win_lock_all(0, window);
    measure("Put", put);
    measure("Get and flush", get);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    measure("new tag", new_tag);

    size = *wanted && !strstr(wanted, "burst") ? 1 : MOST;
    drain_at_once(&sides[1]);
    measure("after a burst, exchange", exchange);
    measure("after a burst, new communicator", new_comm);
    measure("after a burst, the same vector anew", same_vector);
    measure("after a burst, new vector", new_vector);
    SIZES(1000, 10000) measure("after a burst, new indexed type of %d", new_indexed);

#ifdef OPEN_MPI
    size = 10000;
#else
    size = 2000;
#endif
    size = *wanted && !strstr(wanted, "many") ? 1 : size;
    for (int i = 1; i < size; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    batch(next_comm, 0, size), batch(next_comm, 1, size);
    measure("many communicators, in turn", next_comm);
    measure("many communicators, new communicator", new_comm);
    measure("many communicators, new vector", new_vector);
    size = 1000;
    measure("many communicators, new indexed type of %d", new_indexed);
    return MPI_Finalize();
}
