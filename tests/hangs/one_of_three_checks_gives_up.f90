! Every check ends in one routine, which finalizes where it should abort. Only rank 0 opens the seed file, so only
! rank 0 gives up. The useful line is that of the check which failed.
! ranks: 3
! verdict: deadlock
! kind: collective-missing
! culprits: 0
! innocent: 1 2
module checks
  use mpi_f08
  implicit none
contains
  subroutine give_up(reason)
    character(*), intent(in) :: reason
    write (0, '(2a)') 'fatal: ', reason
    call MPI_Finalize() ! <- site
    stop 1
  end subroutine give_up
end module checks

program one_of_three_checks_gives_up
  use checks
  implicit none
  integer :: rank, ranks, unit, failed, seeds(8)

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  if (ranks > size(seeds)) call give_up('more ranks than seeds')
  if (rank == 0) then
    print '(a)', 'ready'
    flush (6)
    open (newunit=unit, file='seeds_of_the_last_run.txt', status='old', iostat=failed)
    if (failed /= 0) call give_up('no seed file') ! <- site
    read (unit, *, iostat=failed) seeds
    if (failed /= 0) call give_up('the seed file is too short')
  end if
  call MPI_Bcast(seeds, size(seeds), MPI_INTEGER, 0, MPI_COMM_WORLD)
  call MPI_Finalize()
end program one_of_three_checks_gives_up
