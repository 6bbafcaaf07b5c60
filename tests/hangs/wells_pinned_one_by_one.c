// Each rank pins the rows of its own wells, with one collective call a well. Rank 1 has two wells and the others one.
// ranks: 3
// verdict: deadlock
// kind: collective-mismatch|collective-missing
// culprits: 1
// innocent: 0 2
// says: MatZeroRows
// mpis: openmpi
// packages: PETSc
#include <petscmat.h>

int main(int argc, char **argv) {
    Mat flow;
    PetscInt first, end, cells = 90, wells[] = {7, 38, 52, 80};
    PetscReal norm;
    PetscInitialize(&argc, &argv, NULL, NULL);
    MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, cells, cells, 2, NULL, 1, NULL, &flow);
    MatGetOwnershipRange(flow, &first, &end);
    for (PetscInt cell = first; cell < end; cell++) {
        MatSetValue(flow, cell, cell, 3, INSERT_VALUES);
        MatSetValue(flow, cell, (cell + 1) % cells, -1, INSERT_VALUES);
    }
    MatAssemblyBegin(flow, MAT_FINAL_ASSEMBLY);
    MatAssemblyEnd(flow, MAT_FINAL_ASSEMBLY);
    if (first == 0) { puts("ready"); fflush(stdout); }
    for (int well = 0; well < 4; well++) {
        if (wells[well] < first || wells[well] >= end) continue;
        MatZeroRows(flow, 1, &wells[well], 1, NULL, NULL); // <- site
    }
    MPI_Barrier(PETSC_COMM_WORLD);
    MatNorm(flow, NORM_FROBENIUS, &norm);
    PetscPrintf(PETSC_COMM_WORLD, "norm %g\n", (double)norm);
    MatDestroy(&flow);
    return PetscFinalize();
}
