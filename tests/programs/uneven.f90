! The stencil of uneven.c, with the same arguments.
program uneven
  use mpi
  use iso_c_binding, only: c_int
  implicit none
  interface
    integer(c_int) function usleep(microseconds) bind(c)
      import c_int
      integer(c_int), value :: microseconds
    end function
  end interface
  integer :: rank, ranks, error, step, left, right, state
  double precision :: mine(1), theirs(1), load, start, worked

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  load = merge(number(3), 1d0, rank == nint(number(2)))
  state = nint(number(6)) * 1000 + rank + 1
  mine = 0
  worked = 0
  start = MPI_Wtime()
  do step = 1, nint(min(number(5) / (number(3) * number(4) / 1d3), 1d9))
    call MPI_Allreduce(mine, theirs, 1, MPI_REAL8, MPI_SUM, MPI_COMM_WORLD, error) ! stencil: before
    call work(0.7d0 + load - 1)
    call MPI_Sendrecv_replace(mine, 1, MPI_REAL8, right, 0, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error) ! stencil: after
    call work(0.3d0)
  end do
  print '(a, i0, a, f6.4)', 'rank ', rank, ' in MPI ', 1 - worked / (MPI_Wtime() - start)
  call MPI_Finalize(error)
contains
  double precision function number(position)
    integer, intent(in) :: position
    character(32) :: word
    call get_command_argument(position, word)
    read (word, *) number
  end function

  subroutine work(steps)
    double precision, intent(in) :: steps
    double precision :: began
    state = modulo(state * 75, 65537)
    began = MPI_Wtime()
    error = usleep(nint(steps * number(4) * 1d3 * (0.95d0 + 0.1d0 * state / 65537)))
    worked = worked + MPI_Wtime() - began
  end subroutine
end program
