// Solves Poisson's equation on a square with PETSc. Its options choose the method.
#include <petscksp.h>

int main(int argc, char **argv) {
    const PetscInt side = 120, size = side * side;
    Mat matrix;
    Vec x, b;
    KSP solver;
    KSPConvergedReason reason;
    PetscInt first, end, steps;
    PetscReal norm;
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, size, size, 5, NULL, 5, NULL, &matrix));
    PetscCall(MatGetOwnershipRange(matrix, &first, &end));
    // Each rank fills rows that are mostly another's, so that assembly has something to send.
    for (PetscInt row = size - end; row < size - first; row++) {
        PetscInt columns[] = {row, row % side ? row - 1 : -1, (row + 1) % side ? row + 1 : -1, row - side,
                              row + side < size ? row + side : -1};
        PetscCall(MatSetValues(matrix, 1, &row, 5, columns, (PetscScalar[]){4, -1, -1, -1, -1}, INSERT_VALUES));
    }
    PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
    PetscCall(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
    PetscCall(MatCreateVecs(matrix, &x, &b));
    PetscCall(VecSet(b, 1));
    PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
    PetscCall(KSPSetOperators(solver, matrix, matrix));
    PetscCall(KSPSetFromOptions(solver));
    for (int turn = 0; turn < 5; turn++) PetscCall(KSPSolve(solver, b, x));
    PetscCall(KSPGetConvergedReason(solver, &reason));
    PetscCall(KSPGetIterationNumber(solver, &steps));
    PetscCall(VecNorm(x, NORM_2, &norm));
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "%s after %d steps: %.6g\n", reason > 0 ? "converged" : "failed", (int)steps, norm));
    PetscCall(KSPDestroy(&solver));
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&b));
    PetscCall(MatDestroy(&matrix));
    return PetscFinalize();
}
