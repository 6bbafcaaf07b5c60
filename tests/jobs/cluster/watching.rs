//! `mpitask watch` on a job that spans hosts.

use std::fs;

use super::{OVER_SSH, SRUN};
use crate::support::{Testbed, eventually, repository};

const REPORT: &str = "Tag mismatch on WORLD: rank 0 sends tag 1, rank 5 waits for tag 2.";

fn batch_script() -> String {
    let manual = fs::read_to_string(repository("docs/batch.md")).unwrap();
    manual.split("```sh\n").find(|block| block.contains("#SBATCH")).unwrap().split("```").next().unwrap().to_owned()
}

#[test]
#[ignore = "needs root"]
fn the_batch_script_of_the_manual_ends_a_deadlock_and_leaves_the_report() {
    let testbed = Testbed::up("--slurm");
    let script = batch_script();
    for (job, launch) in
        (1..).zip(["srun --mpi=pmix across.openmpi", "mpirun.openmpi across.openmpi", "mpirun.mpich across.mpich"])
    {
        fs::write(testbed.home().join("job.sh"), script.replace("srun ./app", launch)).unwrap();
        testbed.on("alice", "login", "sbatch -N3 --ntasks-per-node=2 job.sh");
        let record = eventually(
            || testbed.on("alice", "login", &format!("scontrol show job {job}")),
            |it| !it.contains("ExitCode=0:0"),
        );
        assert!(record.contains("ExitCode=3:0"), "{launch}: {record}");
        let output = fs::read_to_string(testbed.home().join(format!("slurm-{job}.out"))).unwrap();
        assert!(output.contains("(6 ranks, 3 nodes)") && output.contains(REPORT), "{output}");
        assert!(testbed.mpitask(&format!("why --from hang-{job}.json")).stdout.contains(REPORT));
        testbed.await_idle();
    }
}

#[test]
#[ignore = "needs root"]
fn the_batch_script_of_the_manual_reports_near_the_time_limit_and_the_job_finishes() {
    let testbed = Testbed::up("--slurm");
    let script = batch_script().replace("./app", "--mpi=pmix across.openmpi over");
    fs::write(testbed.home().join("job.sh"), script).unwrap();
    testbed.on("alice", "login", "sbatch -N2 --ntasks-per-node=1 --time=1 job.sh");
    let output = || fs::read_to_string(testbed.home().join("slurm-1.out")).unwrap_or_default();
    eventually(output, |output| output.contains("ready"));
    eventually(output, |output| output.contains("time limit is near") && output.contains("(2 ranks, 2 nodes)"));
    testbed.on("alice", "login", "touch over");
    eventually(|| testbed.on("alice", "login", "scontrol show job 1"), |record| record.contains("JobState=COMPLETED"));
    assert!(output().contains("done") && testbed.home().join("hang-1.json").exists(), "{}", output());
    testbed.await_idle();
}

#[test]
#[ignore = "needs root"]
fn a_sweep_across_hosts_loses_only_its_deadlocked_member() {
    let testbed = Testbed::up("--slurm");
    let steps = "srun --overlap -N3 -n3 --mpi=pmi2 across.mpich";
    let over_ssh = "mpirun.mpich -hosts n1,n2,n3 -n 3 across.mpich";
    for (allocation, launch) in [("salloc -N3 -n6", steps), ("", over_ssh)] {
        let script = format!("rm -f over; {launch} over & {launch}; touch over; wait $! && echo all over");
        fs::write(testbed.home().join("sweep.sh"), script).unwrap();
        let reply = testbed.start(&format!("mpitask watch -- {allocation} sh sweep.sh")).finish();
        assert!(reply.status == Some(3) && reply.stdout.ends_with("done\nall over\n"), "{reply:#?}");
        assert!(reply.stderr.matches("DEADLOCK").count() == 1 && !reply.stderr.contains("CRASH"), "{reply:#?}");
        testbed.await_idle();
    }
}

#[test]
#[ignore = "needs root"]
fn from_the_login_host_it_leaves_no_rank_on_any_node() {
    let testbed = Testbed::up("--slurm");
    for launch in
        ["mpirun.openmpi --host n1:2,n2:2,n3:2 -n 6 across.openmpi", "mpirun.mpich -hosts n1,n2,n3 -n 6 across.mpich"]
    {
        let reply = testbed.start(&format!("mpitask watch -- {launch}")).finish();
        assert!(reply.status == Some(3) && reply.stderr.contains(REPORT), "{reply:#?}");
        testbed.await_idle();
    }
    for launch in [SRUN, OVER_SSH] {
        let mut job = testbed.start(launch);
        testbed.await_deadlock(1, "");
        assert!(testbed.mpitask("watch").stderr.contains("is left running") && job.is_running());
        let reply = testbed.mpitask("watch --kill-stalled");
        assert!(reply.status == Some(3) && reply.stderr.ends_with("which hangs\n"), "{reply:#?}");
        job.finish();
        testbed.await_idle();
    }
}

#[test]
#[ignore = "needs root"]
fn a_silent_node_is_reported_and_its_job_never_ended() {
    let testbed = Testbed::up("--slurm");
    let job = testbed
        .start("mpitask watch --stall 1 --kill-stalled -- srun -N3 --ntasks-per-node=2 --mpi=pmix across.openmpi over");
    job.await_output("ready");
    testbed.kill("n3", "STOP", " agentd ");
    job.await_output("No answer from n2 (n3)");
    testbed.kill("n3", "CONT", " agentd ");
    testbed.on("alice", "login", "touch over");
    let reply = job.finish();
    assert!(
        reply.status == Some(0) && reply.stdout.contains("done") && reply.stderr.matches("UNKNOWN").count() == 1,
        "{reply:#?}"
    );
    testbed.await_idle();
}

#[test]
#[ignore = "needs root"]
fn a_node_whose_ranks_have_finished_is_not_silent() {
    let testbed = Testbed::up("--slurm");
    let job =
        testbed.start("touch over; mpitask watch --stall 0.5 -- srun -N3 -n3 --mpi=pmix across.openmpi over written");
    job.await_output("ready");
    eventually(|| ["n2", "n3"].map(|node| testbed.processes(node)), |left| left.iter().all(Vec::is_empty));
    let reply = testbed.mpitask("");
    assert_eq!((reply.status, reply.stdout.lines().count(), reply.stderr.as_str()), (Some(0), 2, ""));
    testbed.on("alice", "login", "touch written");
    let reply = job.finish();
    assert_eq!((reply.status, reply.stdout.as_str(), reply.stderr.as_str()), (Some(0), "ready\ndone\n", ""));
    assert_eq!(fs::read_dir(testbed.state().join("jobs")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs root"]
fn it_says_so_when_it_cannot_see_a_job_or_its_end() {
    let testbed = Testbed::up("--slurm");
    let job = testbed.start("MPITASK_LISTEN=off mpitask watch -- srun -N3 -n3 --mpi=pmix across.openmpi");
    job.await_output("do not listen for other hosts");
    testbed.end(job);

    let job = testbed
        .start("rm -rf .local/state/mpitask/crashes; mpitask watch -- srun -N3 -n3 --mpi=pmix across.openmpi over");
    job.await_output("ready");
    ["n1", "n2", "n3"].iter().for_each(|node| testbed.kill(node, "KILL", " agentd "));
    testbed.on("alice", "login", "scancel --signal=KILL 2");
    assert!(job.finish().stderr.contains("its daemons were killed with it"));
    testbed.await_idle();
}
