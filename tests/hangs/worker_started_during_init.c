// A pool starts its worker while MPI starts. The worker will send what the main threads wait for.
// ranks: 2
// mpis: openmpi
// verdict: deadlock
// kind: cycle
// culprits: 0 1
// certain: false
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
static int rank, value;
static pthread_t pool, worker;
static void *work(void *unused) {
    sleep(60);
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    return NULL;
}
static void *fill_pool(void *unused) {
    usleep(20000);
    pthread_create(&worker, NULL, work, NULL);
    return NULL;
}
int main(int argc, char **argv) {
    int level;
    pthread_create(&pool, NULL, fill_pool, NULL);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pthread_join(pool, NULL);
    if (rank == 0) puts("ready"), fflush(stdout);
    MPI_Recv(&value, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    pthread_join(worker, NULL);
    return MPI_Finalize();
}
