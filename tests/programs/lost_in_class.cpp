// Rank 1 is lost in a method of a template, inside the standard library, and the others wait for it.
#include <mpi.h>

#include <chrono>
#include <thread>

namespace mesh {
template <class Cell> struct Grid {
    __attribute__((noinline)) void refine(Cell) {
        for (;;) std::this_thread::sleep_for(std::chrono::hours(1)); // sleeping
    }
};
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1) mesh::Grid<double>().refine(argc);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
