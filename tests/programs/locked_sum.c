/* Two threads add under a lock, after a pause. With an argument they leave the lock out. */
#include "steps.h"
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int sum, is_careful;

static void *add(void *unused)
{
    if (is_careful)
        pthread_mutex_lock(&lock);
    sum++;
    if (is_careful)
        pthread_mutex_unlock(&lock);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    int provided;

    is_careful = argc == 1;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    puts("started");
    await_go();
    pthread_create(&thread, NULL, add, NULL);
    add(NULL);
    pthread_join(thread, NULL);
    printf("sum %d\n", sum);
    MPI_Finalize();
}
