//! `mpitask check` on jobs that span hosts.

use crate::support::{Mpi, Testbed};

#[test]
#[ignore = "needs root"]
fn errors_between_hosts_are_found_under_each_launcher() {
    let testbed = Testbed::up("--slurm");
    for (mpi, launch, source, words) in [
        ("openmpi", "salloc -N2 srun --mpi=pmix", "signatures", "Type mismatch"),
        ("openmpi", "mpirun.openmpi --host n1,n2 -n 2", "both_send_first", "only through"),
        ("mpich", "mpirun.mpich -hosts n1,n2 -n 2", "leftovers", "Unreceived message"),
    ] {
        testbed.control(&format!("put {}", Mpi::named(mpi).compile(&format!("check/{source}.c")).display()));
        let reply = testbed.start(&format!("mpitask check -- {launch} {source}")).finish();
        let report = reply.stderr.replace('\n', " ");
        assert!(reply.status == Some(3) && report.contains(words) && report.contains("2 nodes"), "{reply:#?}");
        assert!(report.contains(&format!("{source}.c:")), "{reply:#?}");
        testbed.await_idle();
        if mpi == "mpich" {
            let reply = testbed.start(&format!("mpitask check -- {launch} {source} twin")).finish();
            assert!(reply.status == Some(0) && reply.stderr.contains("no errors found in 1 job"), "{reply:#?}");
        }
    }
}
