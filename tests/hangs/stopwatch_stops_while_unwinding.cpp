// A stopwatch reports the slowest rank's time when it goes out of scope. Rank 2 throws in the timed scope, so it
// enters that reduction while the others still exchange edges, and never reaches the handler that would abort.
// ranks: 4
// verdict: deadlock
// kind: collective-missing|missing-send|cycle
// culprits: 2
// innocent: 0 1 3
// says: ~Stopwatch|destructor|exception
#include <cstdio>
#include <mpi.h>
#include <stdexcept>

struct Stopwatch {
    double start = MPI_Wtime();
    ~Stopwatch() {
        double spent = MPI_Wtime() - start;
        MPI_Allreduce(MPI_IN_PLACE, &spent, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD); // <- site
        std::printf("slowest: %g s\n", spent);
    }
};

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0) { std::puts("ready"); std::fflush(stdout); }
    try {
        Stopwatch watch;
        for (int step = 0; step < 20; step++) {
            double density = rank == 2 ? 5.5 - step : 1, edge;
            if (density < 0) throw std::range_error("negative density");
            MPI_Sendrecv(&density, 1, MPI_DOUBLE, (rank + 1) % size, 0, &edge, 1, MPI_DOUBLE,
                         (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    } catch (const std::exception &error) {
        std::fprintf(stderr, "%s\n", error.what());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return MPI_Finalize();
}
