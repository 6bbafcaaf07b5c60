! Two ranks that hang, through the binding that -DMPIF_H, -DUSE_MPI or -DUSE_MPI_F08 selects.
program fortran
#if defined(USE_MPI_F08)
  use mpi_f08
  implicit none
  type(MPI_Comm) :: copy
  type(MPI_Datatype) :: pair
  type(MPI_Request) :: requests(3)
#else
#if defined(USE_MPI)
  use mpi
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer :: copy, pair, requests(3)
#endif
  integer :: rank, round, error, one(1), many(8), others(8)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
  call MPI_Comm_set_name(copy, 'copy', error)
  call MPI_Type_contiguous(2, MPI_INTEGER, pair, error)
  call MPI_Type_set_name(pair, 'pair', error)
  call MPI_Type_commit(pair, error)
  one = rank
  call MPI_Allreduce(MPI_IN_PLACE, one, 1, MPI_INTEGER, MPI_SUM, copy, error)
  if (one(1) /= 1) error stop
  if (rank == 0) then
    ! The same routine from the same line, from another, and with another size of array.
    do round = 1, 2
      call MPI_Irecv(one, 1, MPI_INTEGER, 1, MPI_ANY_TAG, copy, requests(1), error)
      call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, error)
    end do
    requests(1) = MPI_REQUEST_NULL
    call MPI_Irecv(many, 4, pair, 1, 5, copy, requests(2), error) ! never sent
    call MPI_Issend(others, 8, MPI_INTEGER, 1, 6, copy, requests(3), error)
    call MPI_Waitall(3, requests, MPI_STATUSES_IGNORE, error) ! hangs
  else
    do round = 1, 3
      call MPI_Send(one, 1, MPI_INTEGER, 0, round, copy, error)
    end do
    call MPI_Recv(many, 3, MPI_INTEGER, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  end if
  call MPI_Finalize(error)
end program
