/* Steps of work and communication, in which one rank may be slow. Each rank prints the share of its time that it has measured in MPI.
 *
 *     uneven PATTERN SLOW_RANK FACTOR STEP_MILLISECONDS SECONDS [SEED]
 *
 * Work is sleep, so that many ranks fit on few cores, or with SPIN=1 a busy loop. With a seed other than 0, each piece of it varies by
 * up to 5%. With LAST_SLOW=RANK, all from SLOW_RANK to that one are slow. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { LARGE = 4 << 20, STEPS_PER_WRITE = 10 };

static int rank, size, left, right, is_slow;
static unsigned seed;
static double factor, step_seconds, worked, in[2], out[2];

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void work_for(double seconds)
{
    static int spins = -1;
    double start = now();
    spins = spins < 0 ? getenv("SPIN") != NULL : spins;
    if (spins) {
        /* By CPU time, so that a rank which shares its CPU takes longer. */
        for (clock_t end = clock() + seconds * CLOCKS_PER_SEC; clock() < end;)
            for (volatile int turn = 0; turn < 20000; turn++)
                ;
    } else {
        usleep(seconds * 1e6);
    }
    worked += now() - start;
}

static void work(double steps)
{
    work_for(steps * step_seconds * (seed ? 0.95 + 0.1 * rand() / RAND_MAX : 1));
}

static double own_load(void)
{
    return is_slow ? factor : 1;
}

static void stencil(int step)
{
    MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); // stencil: before
    work(0.7 + own_load() - 1);
    MPI_Sendrecv(out, 1, MPI_DOUBLE, right, 0, in, 1, MPI_DOUBLE, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // stencil: after
    work(0.3);
}

/* Each rank waits only for its neighbours, and so most wait for the slow one through others. */
static void chain(int step)
{
    int from = rank > 0 ? left : MPI_PROC_NULL, to = rank + 1 < size ? right : MPI_PROC_NULL;
    MPI_Recv(in, 1, MPI_DOUBLE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // chain: before
    work(own_load());
    MPI_Ssend(out, 1, MPI_DOUBLE, to, 0, MPI_COMM_WORLD); // chain: after
}

static void writer(int step)
{
    static char block[64 << 10];
    work(1);
    MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); // writer: before
    if (step % STEPS_PER_WRITE > 0)
        return;
    if (is_slow) {
        int file = open("/dev/null", O_WRONLY);
        if (write(file, block, sizeof block) < 0 || close(file) < 0)
            abort();
        work((factor - 1) * STEPS_PER_WRITE);
    }
    MPI_Barrier(MPI_COMM_WORLD); // writer: after
}

static void post(MPI_Request requests[4])
{
    MPI_Irecv(&in[0], 1, MPI_DOUBLE, left, 0, MPI_COMM_WORLD, &requests[0]); // nonblocking: after // polling: after // napping: after
    MPI_Irecv(&in[1], 1, MPI_DOUBLE, right, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(&out[0], 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(&out[1], 1, MPI_DOUBLE, left, 1, MPI_COMM_WORLD, &requests[3]);
}

static void nonblocking(int step)
{
    MPI_Request requests[4];
    MPI_Status statuses[4];
    post(requests);
    work(0.3);
    MPI_Waitall(4, requests, statuses); // nonblocking: before
    work(0.7 + own_load() - 1);
}

static void poll_with_naps(int microseconds)
{
    MPI_Request requests[4];
    MPI_Status statuses[4];
    post(requests);
    for (int is_done = 0; !is_done;) {
        MPI_Testall(4, requests, &is_done, statuses); // polling: before // napping: before
        if (!is_done && microseconds)
            usleep(microseconds);
    }
    work(own_load());
}

static void polling(int step)
{
    poll_with_naps(0);
}

static void napping(int step)
{
    poll_with_naps(300);
}

/* Tests now and then while it works, and waits for what is left. */
static void testing(int step)
{
    MPI_Request request;
    int is_done = 0;
    MPI_Iallreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    for (int part = 0; part < 4; part++) {
        work(own_load() / 4);
        if (!is_done)
            MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Hundreds of quick calls, and then the step's work and wait. */
static void bursting(int step)
{
    for (int message = 0; message < 300; message++)
        MPI_Send(out, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    work(own_load());
    MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

/* Only the "slow" rank makes those calls, which cost it next to nothing unless they are timed. */
static void chatting(int step)
{
    if (is_slow)
        return bursting(step);
    work(1);
    MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

/* Polls that fail between a hundred pieces of work, and then a wait. */
static void peeking(int step)
{
    for (int part = 0, has_come; part < 100 * own_load(); part++) {
        MPI_Iprobe(left, 0, MPI_COMM_WORLD, &has_come, MPI_STATUS_IGNORE);
        work(0.01);
    }
    MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

/* Polls that fail, with work between them. No rank ever waits. */
static void overlapping(int step)
{
    int has_come;
    MPI_Iprobe(left, 0, MPI_COMM_WORLD, &has_come, MPI_STATUS_IGNORE);
    work(1);
}

/* One long loop of failing polls, which naps for a step and works for FACTOR steps. */
static void dozing(int step)
{
    int has_come;
    MPI_Iprobe(left, 0, MPI_COMM_WORLD, &has_come, MPI_STATUS_IGNORE);
    work(factor);
    usleep(step_seconds * 1e6);
}

/* Rank 0 has always sent by the time that rank 1 asks, and works while rank 1 fetches the data. */
static void fetching(int step)
{
    static char blocks[2][8 * LARGE];
    static MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    if (step == 0)
        memset(blocks, 1, sizeof blocks);
    if (rank == 0) {
        MPI_Wait(&requests[step % 2], MPI_STATUS_IGNORE);
        MPI_Isend(blocks[step % 2], sizeof *blocks, MPI_BYTE, 1, step % 1000, MPI_COMM_WORLD, &requests[step % 2]);
        work(factor);
    } else {
        MPI_Recv(blocks, sizeof *blocks, MPI_BYTE, 0, step % 1000, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        work(1);
    }
}

/* The slow rank also reads a mapped file, $PAGES, and has its pages evicted each time, as a full memory would. */
static void paging(int step)
{
    static char block[LARGE], *mapped;
    static int file;
    if (is_slow && step == 0) {
        file = open(getenv("PAGES"), O_RDWR);
        if (write(file, block, LARGE) < 0 || fsync(file) < 0)
            abort();
        mapped = mmap(NULL, LARGE, PROT_READ, MAP_SHARED, file, 0);
        madvise(mapped, LARGE, MADV_RANDOM);
    }
    MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); // paging: before
    for (double end = now() + (factor - 1) * step_seconds; is_slow && now() < end;) {
        madvise(mapped, LARGE, MADV_DONTNEED);
        posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
        for (size_t at = 0; at < LARGE && now() < end; at += 4096)
            out[1] += mapped[at];
    }
    work(1);
    MPI_Barrier(MPI_COMM_WORLD); // paging: after
}

static void moving(int step)
{
    unsigned same_on_all = step * 2654435761u + seed;
    MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); // moving: before
    work(rand_r(&same_on_all) % size == rank ? factor - 0.7 : 0.3);
    MPI_Barrier(MPI_COMM_WORLD); // moving: after
    work(0.7);
}

static void transfer(int step)
{
    static char sent[LARGE], received[LARGE];
    MPI_Allreduce(sent, received, LARGE, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD); // transfer
}

static void file(int step)
{
    static char block[LARGE];
    static MPI_File handle;
    if (step == 0)
        MPI_File_open(MPI_COMM_WORLD, "out", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &handle);
    for (double end = now() + (factor - 1) * step_seconds; is_slow && now() < end;)
        MPI_File_write_at(handle, 0, block, LARGE, MPI_BYTE, MPI_STATUS_IGNORE); // file
    work(1);
    MPI_Barrier(MPI_COMM_WORLD);
}

#define PATTERN(function) {#function, function}
static const struct {
    const char *name;
    void (*step)(int);
} patterns[] = {PATTERN(stencil), PATTERN(chain),       PATTERN(writer), PATTERN(nonblocking), PATTERN(polling),
                PATTERN(napping), PATTERN(overlapping), PATTERN(moving), PATTERN(transfer),    PATTERN(file),
                PATTERN(dozing),  PATTERN(fetching),    PATTERN(paging), PATTERN(testing),     PATTERN(bursting),
                PATTERN(peeking), PATTERN(chatting)};

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    left = (rank + size - 1) % size, right = (rank + 1) % size;
    is_slow = rank >= atoi(argv[2]) && rank <= atoi(getenv("LAST_SLOW") ?: argv[2]);
    factor = atof(argv[3]), step_seconds = atof(argv[4]) / 1e3;
    seed = argc > 6 ? atoi(argv[6]) : 0;
    srand(seed * 1000 + rank);
    int pattern = 0;
    while (strcmp(patterns[pattern].name, argv[1]))
        pattern++;

    double start = now();
    for (int step = 0; step < atof(argv[5]) / (factor * step_seconds); step++)
        patterns[pattern].step(step);
    printf("rank %d in MPI %.4f\n", rank, 1 - worked / (now() - start));
    MPI_Finalize();
}
