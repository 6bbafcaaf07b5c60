//! Jobs that span hosts, seen from the login host. Making hosts takes root.

mod checking;
mod failures;
mod firewalls;
mod keeping;
mod launchers;
mod machines;
mod profiles;
mod strangers;
mod unprepared;
mod watching;

/// 6 ranks, 2 on each node.
const SRUN: &str = "srun -N3 --ntasks-per-node=2 --mpi=pmix mpitask run across.openmpi";
const OVER_SSH: &str = "mpirun.openmpi --host n1:2,n2:2,n3:2 -n 6 mpitask run across.openmpi";
