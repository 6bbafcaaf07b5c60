//! The launchers that the job tests cannot run, by the variables that they set.

use super::*;

/// Of `NAME=VALUE` words, the last of a name counts.
fn launch(variables: &str) -> Launch {
    let environment = &|name: &str| {
        variables.split_whitespace().rev().find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
    };
    identify(&LaunchedProcess { pid: std::process::id(), environment, server: None, socket: None })
}

/// `elsewhere` is what differs for rank 1 of 2, on another host, and each of `later` what may differ for another launch.
#[track_caller]
fn check(first: &str, elsewhere: &str, later: &[&str]) {
    let (job, second) = (launch(first).job, launch(&format!("{first} {elsewhere}")));
    assert_eq!((second.job, second.rank, second.size), (job, Some(WorldRank(1)), Some(2)));
    for change in later {
        assert_ne!(launch(&format!("{first} {change}")).job, job, "{change}");
    }
}

#[test]
fn flux_with_its_own_pmi_or_with_pmix() {
    for pmix in ["", "PMIX_NAMESPACE=f2Ab PMIX_RANK=0"] {
        check(
            &format!("FLUX_JOB_ID=f2Ab FLUX_JOB_ID_PATH=/f7/f2Ab FLUX_JOB_SIZE=2 FLUX_JOB_NNODES=2 FLUX_URI=a {pmix}"),
            "FLUX_TASK_RANK=1 PMIX_RANK=1 FLUX_URI=b",
            &["FLUX_JOB_ID_PATH=/f8/f2Ab", "SLURM_JOB_ID=3"],
        );
    }
    let one_host = "FLUX_JOB_ID=f2Ab FLUX_JOB_SIZE=2 FLUX_JOB_NNODES=1 FLUX_URI=a";
    check(one_host, "FLUX_TASK_RANK=1", &["FLUX_URI=b"]);
}

#[test]
fn jsrun() {
    check(
        "PMIX_NAMESPACE=1 PMIX_RANK=0 JSM_NAMESPACE_SIZE=2 LSB_JOBID=7 CSM_ALLOCATION_ID=20",
        "PMIX_RANK=1",
        &["PMIX_NAMESPACE=2", "LSB_JOBID=8", "LSB_JOBINDEX=2", "CSM_ALLOCATION_ID=21"],
    );
}

#[test]
fn mpirun_rsh_flat_or_as_a_tree() {
    let first = "MPIRUN_ID=70 MPIRUN_NPROCS=2 PMI_PORT=a:1 PMI_ID=0 MPISPAWN_MPIRUN_HOST=h MPISPAWN_MPIRUN_PORT=5";
    check(first, "PMI_PORT=b:2 PMI_ID=1", &["MPIRUN_ID=71", "MPISPAWN_MPIRUN_HOST=i", "MPISPAWN_MPIRUN_PORT=6"]);
    check(&format!("{first} USE_LINEAR_SSH=0"), "PMI_PORT=b:2 PMI_ID=1 MPISPAWN_MPIRUN_HOST=a", &["MPIRUN_ID=71"]);
}

#[test]
fn srun_with_pmi2_or_pmix() {
    for pmix in ["", "PMIX_NAMESPACE=slurm.pmix.7.0"] {
        check(
            &format!("SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_CLUSTER_NAME=a {pmix}"),
            "SLURM_PROCID=1 PMIX_RANK=1",
            &["SLURM_RESTART_COUNT=1", "SLURM_CLUSTER_NAME=b"],
        );
    }
}

#[test]
fn open_mpi_over_ssh_from_inside_an_allocation() {
    let four = "PMIX_NAMESPACE=9 OMPI_MCA_orte_hnp_uri=h OMPI_MCA_orte_precondition_transports=k";
    for launcher in [four, "PMIX_NAMESPACE=prterun-h-9@1"] {
        let first = format!("{launcher} OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=1 PMIX_SERVER_URI4=a");
        check(&first, "PMIX_RANK=1 PBS_JOBID=4 PMIX_SERVER_URI4=b", &["OMPI_MCA_orte_precondition_transports=l"]);
    }
}

#[test]
fn open_mpi_5_with_the_same_pid() {
    let first = "PMIX_NAMESPACE=prterun-h-9@1 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_SERVER_URI4=a";
    check(first, "PMIX_RANK=1", &["PMIX_SERVER_URI4=b"]);
}
