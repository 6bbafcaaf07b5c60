! Rank 1 is lost in a procedure of a module, and the others wait for it.
module solver
  implicit none
  logical, volatile :: converged = .false.
contains
  subroutine relax()
    do while (.not. converged); end do ! computing
  end subroutine
end module

program lost
  use mpi
  use solver
  implicit none
  integer :: rank, error
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  if (rank == 1) call relax()
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program
