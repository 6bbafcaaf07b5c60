/* Waits in system calls that a stop can disturb, and gets signals, until told to go on. It ends badly if it notices.
 * With an argument, one thread keeps entering such a call. */
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

static volatile sig_atomic_t signals, done;
static int ends[2];
static char data[1 << 20];

static void require(int condition, const char *what) {
    if (condition) return;
    perror(what);
    _exit(1);
}

static void note(int number) { signals += number == SIGRTMIN; }

/* Often on its way into the call, and often in it. */
static void *poller(void *unused) {
    struct epoll_event event;
    int events = epoll_create1(0);
    while (!done) {
        for (volatile int turn = 0; turn < 20000; turn++) {}
        require(epoll_wait(events, &event, 1, 1) == 0, "epoll_wait");
    }
    return unused;
}

static void *writer(void *unused) {
    require(write(ends[1], data, sizeof data) == sizeof data, "a write was cut short"); /* writing */
    return unused;
}

static void *signaller(void *unused) {
    for (int sent = 1; !done; sent++) {
        pthread_kill(pthread_self(), SIGRTMIN);
        require(signals == sent, "a signal was lost");
    }
    return unused;
}

int main(int argc, char **argv) {
    void *(*work[])(void *) = {writer, signaller, poller};
    pthread_t threads[3];
    MPI_Init(&argc, &argv);
    signal(SIGRTMIN, note);
    require(pipe(ends) == 0, "pipe");
    int count = argc > 1 ? 3 : 2;
    for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, work[i], NULL);
    puts("ready");
    fflush(stdout);
    require(getchar() != EOF, "getchar");
    done = 1;
    for (long got = 0; got < (long)sizeof data;) got += read(ends[0], data, sizeof data);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    MPI_Finalize();
}
