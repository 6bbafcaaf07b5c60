/* Each rank writes its rows of many datasets into one file, collectively. */
#include <hdf5.h>
#include <mpi.h>
#include <stdio.h>

enum { ROWS = 64, COLUMNS = 128, DATASETS = 400 };

int main(int argc, char **argv)
{
    static int cells[ROWS][COLUMNS];
    int rank, size, failed = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    hsize_t whole[] = {ROWS * size, COLUMNS}, own[] = {ROWS, COLUMNS}, start[] = {rank, 0}, stride[] = {size, 1};
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
    H5Pset_chunk(creation, 2, own);
    /* Times would make every file differ. */
    H5Pset_obj_track_times(creation, 0);
    hid_t file = H5Fcreate("out.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hid_t space = H5Screate_simple(2, whole, NULL), memory = H5Screate_simple(2, own, NULL);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, start, stride, own, NULL);

    for (int step = 0; step < DATASETS; step++) {
        char name[16];
        snprintf(name, sizeof name, "step%d", step);
        for (int cell = 0; cell < ROWS * COLUMNS; cell++)
            cells[cell / COLUMNS][cell % COLUMNS] = cell * step + rank;
        hid_t dataset = H5Dcreate2(file, name, H5T_NATIVE_INT, space, H5P_DEFAULT, creation, H5P_DEFAULT);
        failed |= H5Dwrite(dataset, H5T_NATIVE_INT, memory, space, transfer, cells) < 0;
        H5Dclose(dataset);
    }
    /* The file is left open: HDF5 closes it from an attribute callback, inside MPI_Finalize. */
    MPI_Finalize();
    return failed;
}
