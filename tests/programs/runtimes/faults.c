/* The native methods of Faults.java. */
#include <mpi.h>

void Java_Faults_start(void) { MPI_Init(0, 0); }
void Java_Faults_finish(void) { MPI_Finalize(); }
