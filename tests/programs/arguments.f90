! Each rank blocks in another call, with arguments in variables, expressions, arrays and a module.
! ranks: 7
module grid
  implicit none
  integer :: neighbours(2), halo_tag = 30
  real(8), allocatable :: field(:)
contains
  subroutine pull(side, width)
    use mpi
    integer, intent(in) :: side, width
    integer :: error
    call MPI_Recv(field, width * 2, MPI_DOUBLE_PRECISION, neighbours(side), halo_tag + side, MPI_COMM_WORLD, &
                  MPI_STATUS_IGNORE, error)
    field(1) = 0
  end subroutine

  subroutine push(peer)
    use mpi_f08
    integer, intent(in) :: peer
    call MPI_Ssend(field, 5, MPI_DOUBLE_PRECISION, peer, halo_tag, MPI_COMM_WORLD)
    field(1) = 0
  end subroutine
end module

program arguments
  use mpi
  use grid
  implicit none
  integer :: rank, ranks, error, reversed, numbers(8), status(MPI_STATUS_SIZE)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, ranks - rank, reversed, error)
  allocate(field(100))
  neighbours = [mod(rank + ranks - 1, ranks), mod(rank + 1, ranks)]
  select case (rank)
  case (0)
    call MPI_Ssend(numbers, 8, MPI_INTEGER, rank + 1, 123, MPI_COMM_WORLD, error)
  case (1)
    call MPI_Recv(numbers, size(numbers), MPI_INTEGER, MPI_ANY_SOURCE, 456, MPI_COMM_WORLD, status, error)
  case (2)
    call pull(2, ranks)
  case (3)
    call MPI_Sendrecv(field, 1, MPI_REAL8, neighbours(2), 7, numbers, 2, MPI_INTEGER, neighbours(1), 8, reversed, &
                      status, error)
  case (4)
    call MPI_Probe(0, MPI_ANY_TAG, reversed, status, error)
  case (5)
    call push(neighbours(1))
  case (6)
    call MPI_Allreduce(MPI_IN_PLACE, field, 3, MPI_DOUBLE_PRECISION, MPI_MIN, MPI_COMM_WORLD, error)
  end select
  call MPI_Finalize(error)
end program
