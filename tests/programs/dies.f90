! Rank 1 writes through a null pointer.
program dies
  use mpi_f08
  implicit none
  integer :: rank
  integer, pointer, volatile :: cell => null()

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Barrier(MPI_COMM_WORLD)
  if (rank == 1) cell = 1 ! the segfault
  call MPI_Barrier(MPI_COMM_WORLD)
  call MPI_Finalize()
end program dies
