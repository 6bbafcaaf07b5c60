! Reals are received as integers, and a datatype is not freed.
! ranks: 2
program reals_for_integers
  use mpi
  implicit none
  integer :: rank, error, block, numbers(2) = 0
  logical :: wrong
  wrong = command_argument_count() == 0
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Type_contiguous(2, merge(MPI_REAL, MPI_INTEGER, wrong), block, error) ! <- leak
  call MPI_Type_commit(block, error)
  if (rank == 0) call MPI_Send(numbers, 1, block, 1, 0, MPI_COMM_WORLD, error) ! <- type-mismatch
  if (rank == 1) call MPI_Recv(numbers, 2, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error) ! <- type-mismatch
  call MPI_Allreduce(MPI_IN_PLACE, numbers, 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  if (.not. wrong) call MPI_Type_free(block, error)
  call MPI_Finalize(error)
end program
