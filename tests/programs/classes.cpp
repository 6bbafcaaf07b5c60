// Two ranks that hang in a C++ template's method, one of them while an exception unwinds.
#include <mpi.h>
#include <stdexcept>
#include <vector>

namespace halo {
template <typename T> struct Exchange {
    std::vector<T> cells = std::vector<T>(6);
    void receive(int from) { MPI_Recv(cells.data(), cells.size(), MPI_DOUBLE, from, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }
    ~Exchange() { MPI_Barrier(MPI_COMM_WORLD); }
};
} // namespace halo

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    try {
        halo::Exchange<double> exchange;
        if (rank == 1)
            throw std::runtime_error("no cells");
        exchange.receive(1);
    } catch (const std::runtime_error &) {
    }
    MPI_Finalize();
}
