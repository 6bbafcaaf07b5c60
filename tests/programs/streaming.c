/* Makes large blocking transfers until told to go on, and ends badly if one returns short.
 * Two threads use a pipe. Without an argument, the main one reads a device. */
#include <fcntl.h>
#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static char from[16 << 20], to[1 << 16];
static int ends[2];

static void *fill(void *unused) {
    while (write(ends[1], from, sizeof from) == sizeof from) {}
    _exit(1);
    return unused;
}

static void *drain(void *unused) {
    while (read(ends[0], to, sizeof to) > 0) {}
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    struct pollfd input = {0, POLLIN, 0};
    int noise = open("/dev/urandom", O_RDONLY);
    MPI_Init(&argc, &argv);
    if (pipe(ends) || pthread_create(&thread, NULL, fill, NULL) || pthread_create(&thread, NULL, drain, NULL)) return 2;
    puts("ready");
    fflush(stdout);
    while (poll(&input, 1, 0) == 0)
        if (argc > 1 ? usleep(1000) != 0 : read(noise, from, sizeof from) != sizeof from) return 1;
    return MPI_Finalize();
}
