//! Nodes, daemons and file systems that fail.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::{OVER_SSH, SRUN};
use crate::support::{Testbed, eventually};

#[test]
#[ignore = "needs root"]
fn a_node_that_is_cut_off_is_named_and_comes_back() {
    let testbed = Testbed::up("");
    let job = testbed.start(OVER_SSH);
    testbed.await_deadlock(1, "");
    let whole = testbed.view("-gps");

    // Ranks 0 and 5 are deadlocked whatever this node's do.
    testbed.control("cut n2");
    let table = testbed.mpitask("-gps");
    assert!(table.status == Some(1) && table.stderr.contains("no answer from n1 (n2), with ranks 2-3"), "{table:#?}");
    assert_eq!(
        table.stdout.lines().collect::<Vec<_>>(),
        whole.lines().filter(|row| !row.starts_with("n1,")).collect::<Vec<_>>()
    );
    assert!(table.stderr.contains("keeps this host from n2, add --via ssh:n1"), "{table:#?}");
    let answer = testbed.json("why");
    let (job_record, silent) = (&answer["jobs"][0], &answer["unreachable"][0]);
    assert_eq!(
        json!([job_record["verdict"], job_record["certain"], silent["host"], silent["ranks"]]),
        json!(["deadlock", false, "n2", [2, 3]])
    );
    assert_eq!(
        json!([job_record["findings"][0]["kind"], job_record["findings"][1]["kind"]]),
        json!(["tag-mismatch", "node-silent"])
    );
    assert_eq!(testbed.json("nodes")["nodes"][1]["reachable"], false);
    testbed.control("heal n2");

    testbed.control("cut n3");
    let reply = testbed.mpitask("why");
    assert!(
        reply.status == Some(1) && reply.stdout.starts_with("UNKNOWN") && reply.stdout.contains("(4 of 6 ranks"),
        "{reply:#?}"
    );
    assert!(reply.stdout.contains("No answer from n2 (n3), with ranks 4-5"), "{reply:#?}");
    testbed.control("heal n3");
    eventually(|| testbed.mpitask("-gps"), |reply| reply.stdout == whole && reply.status == Some(0));
    testbed.end(job);
}

#[test]
#[ignore = "needs root"]
fn a_killed_daemon_harms_no_job_and_is_replaced() {
    let testbed = Testbed::up("--slurm");
    let job = testbed.start(&format!("MPITASK_LISTEN=eth0 {SRUN} over"));
    job.await_output("ready");
    let ranks = |words| testbed.json(words)["jobs"][0]["monitored"].clone();
    eventually(|| testbed.json("nodes --job 1")["nodes"][1]["ranks"].clone(), |ranks| *ranks == json!([2, 3]));
    testbed.kill("n2", "KILL", " agentd ");
    let reply = testbed.mpitask("");
    assert!(reply.status == Some(1) && reply.stderr.contains("--via slurm:1@n2"), "{reply:#?}");
    assert_eq!(ranks("--via slurm:1@n2"), 6);
    assert_eq!(ranks("--via ssh:n2"), 6);
    assert_eq!(ranks(""), 6);
    assert_eq!(testbed.json("n1 i0")["jobs"][0]["tasks"][0]["rank"], 2);

    // Slurm says that the job runs, so it stays listed with no daemon at all.
    ["n1", "n2", "n3"].iter().for_each(|node| testbed.kill(node, "KILL", " agentd "));
    assert_eq!(testbed.json("")["unreachable"].as_array().unwrap().len(), 3);
    testbed.on("alice", "login", "touch over");
    assert!(job.finish().stdout.contains("done"));
    testbed.await_idle();
}

#[test]
#[ignore = "needs root"]
fn a_job_that_is_taken_for_ended_is_found_again_on_its_host() {
    let testbed = Testbed::up("");
    let job = testbed.start("mpirun.openmpi --host n2:3 -n 3 mpitask run across.openmpi");
    testbed.await_deadlock(1, "");
    testbed.kill("n2", "KILL", " agentd ");
    let reply = testbed.mpitask("");
    assert!(reply.status == Some(0) && reply.stderr.contains("rejects: --via ssh:n2 finds it"), "{reply:#?}");
    assert_eq!(fs::read_dir(testbed.state().join("jobs")).unwrap().count(), 0);
    assert_eq!(testbed.json("why --via ssh:n2")["jobs"][0]["verdict"], "deadlock");
    testbed.await_deadlock(1, "");
    testbed.end(job);
}

#[test]
#[ignore = "needs root"]
fn a_cancelled_job_harms_no_other_and_leaves_nothing_listed() {
    let testbed = Testbed::up("--slurm");
    let healthy = testbed.start("srun -N3 -n3 --mpi=pmix mpitask run across.openmpi over");
    healthy.await_output("ready");
    for (id, signal) in [(2, ""), (3, "--signal=KILL")] {
        let job = testbed.start(SRUN);
        eventually(|| testbed.mpitask(&format!("why --job {id}")), |reply| reply.status == Some(3));
        testbed.on("alice", "login", &format!("scancel {signal} {id}"));
        job.finish();
        eventually(
            || testbed.mpitask(""),
            |reply| reply.status == Some(0) && reply.stdout.lines().count() == 4 && reply.stderr.is_empty(),
        );
    }
    testbed.on("alice", "login", "touch over");
    assert!(healthy.finish().stdout.contains("done"));
    testbed.await_idle();
}

#[test]
#[ignore = "needs root"]
fn a_rank_that_was_the_last_on_its_node_is_still_named_after_it_has_died() {
    // With cgroups, Slurm may kill an unoptimized daemon before it has saved the crash.
    let testbed = Testbed::up("--proctrack=pgid");
    let job = testbed.start("srun -N3 -n3 --mpi=pmi2 --kill-on-bad-exit=0 mpitask run across.mpich");
    testbed.await_deadlock(1, "");
    // The others must not notice, or their library would end them.
    ["n1", "n2"].iter().for_each(|node| testbed.kill(node, "STOP", "across."));
    testbed.kill("n3", "KILL", "across.");
    let finding =
        eventually(|| testbed.json("why")["jobs"][0]["findings"][0].clone(), |it| it["kind"] == "rank-exited");
    assert_eq!(finding["ranks"], json!([2]));
    eventually(|| testbed.processes("n3"), Vec::is_empty);
    assert_eq!(testbed.json("why")["jobs"][0]["findings"][0]["ranks"], json!([2]));
    testbed.end(job);
    assert!(testbed.mpitask("why --last --job 1.0").stdout.starts_with("CRASH in across.mpich (3 ranks, 3 nodes)"));
}

/// A small file system that all hosts see.
struct SmallHome;

impl SmallHome {
    const PATH: &str = "/var/lib/mpitask-testbed-full";

    fn shell(line: &str) -> bool {
        Command::new("sh").args(["-c", line]).env("SMALL", Self::PATH).output().unwrap().status.success()
    }
}

impl Drop for SmallHome {
    fn drop(&mut self) {
        Self::shell("umount $SMALL; rmdir $SMALL");
    }
}

#[test]
#[ignore = "needs root"]
fn a_full_home_directory_harms_no_job() {
    let mount =
        || assert!(SmallHome::shell("mkdir -p $SMALL && mount -t tmpfs -o size=8m,nr_inodes=64,mode=777 tmpfs $SMALL"));
    let (testbed, _home) = (Testbed::up_after("--slurm", mount), SmallHome);
    let within = |line: &str| format!("export MPITASK_DIR={}/state; {line}", SmallHome::PATH);
    let (no_blocks, no_inodes) =
        ("cat /dev/zero > $MPITASK_DIR-fill", "for n in $(seq 64); do touch $MPITASK_DIR-$n; done");
    // Without room for the library, for the key, and for any file.
    for (has_library, fill, seen_on_node) in [(false, no_blocks, 0), (true, no_blocks, 2), (true, no_inodes, 2)] {
        let prepare = if has_library { "mpitask run true" } else { "mkdir $MPITASK_DIR" };
        testbed.run_as("alice", "login", &within(&format!("rm -rf over $MPITASK_DIR*; {prepare}; {fill}")));
        let job = testbed.start(&within(&format!("{SRUN} over")));
        job.await_output("ready");
        let rows = || testbed.run_as("alice", "n2", &within("mpitask h")).stdout.lines().count() - 1;
        eventually(rows, |rows| *rows == seen_on_node);
        if has_library {
            testbed.on("alice", "login", &within("rm $MPITASK_DIR-*"));
            eventually(
                || testbed.run_as("alice", "login", &within("mpitask")),
                |reply| reply.stdout.lines().count() == 7,
            );
        }
        testbed.on("alice", "login", "touch over");
        let reply = job.finish();
        assert_eq!((reply.status, reply.stdout.as_str()), (Some(0), "ready\ndone\n"));
        let notices: Vec<_> = reply.stderr.lines().map(|line| line.contains("unmonitored: cannot write to")).collect();
        assert_eq!(notices, if has_library { &[][..] } else { &[true] }, "{reply:#?}");
    }
}
