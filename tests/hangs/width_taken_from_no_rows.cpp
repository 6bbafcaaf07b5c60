// All ranks gather a table, and each takes its width from its own first row. Rank 1 has no rows, so all its counts
// are zero: it leaves the gather at once, and passes nothing on.
// ranks: 4
// verdict: deadlock|stalled
// kind: collective-mismatch
// culprits: 1
// innocent: 0 2 3
// says: Allgatherv
#include <cstdio>
#include <mpi.h>
#include <vector>

int main(int argc, char **argv) {
    int rank, size, total = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    std::vector<std::vector<double>> rows(rank == 1 ? 0 : 5 + rank, std::vector<double>(6, rank));
    int height = rows.size(), width = rows.empty() ? 0 : rows[0].size();
    std::vector<int> counts(size), starts(size);
    MPI_Allgather(&height, 1, MPI_INT, counts.data(), 1, MPI_INT, MPI_COMM_WORLD);
    for (int peer = 0; peer < size; peer++) {
        starts[peer] = total;
        total += counts[peer] *= width;
    }
    std::vector<double> mine, table(total + 1);
    for (const auto &row : rows) mine.insert(mine.end(), row.begin(), row.end());
    if (rank == 0) { std::puts("ready"); std::fflush(stdout); }
    MPI_Allgatherv(mine.data(), mine.size(), MPI_DOUBLE, table.data(), counts.data(), starts.data(), MPI_DOUBLE, MPI_COMM_WORLD); // <- site
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
