# One task of a pool makes a collective, while the other worker has no task. The culprit is of the spawned world.
# ranks: 1
# verdict: stalled|deadlock
# kind: collective-missing
# certain: false
# says: only rank 0 of job|only rank 1 of job
# never: \.py is collective
# mpis: openmpi
# env: OMPI_MCA_btl=self,vader,tcp OMPI_MCA_btl_tcp_if_include=lo
from mpi4py import MPI
from mpi4py.futures import MPIPoolExecutor


def total(part):
    print("ready", flush=True)
    return MPI.COMM_WORLD.allreduce(part)  # <- site


if __name__ == "__main__":
    with MPIPoolExecutor(max_workers=2) as pool:
        print(pool.submit(total, 1).result())
