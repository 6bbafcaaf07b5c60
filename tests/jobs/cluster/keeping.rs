//! Under Slurm with cgroups, which kills the daemons along with the job, every node is still kept.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Mpi, Testbed, eventually, is_thorough, line_of};

const SOURCE: &str = "programs/dies.c";
/// With each MPI, its interface to Slurm.
const MPIS: [(&str, &str); 2] = [("openmpi", "pmix"), ("mpich", "pmi2")];

fn testbed() -> Testbed {
    let testbed = Testbed::up("--slurm");
    for (name, _) in MPIS {
        let program = testbed.site.scratch.path().join(format!("dies.{name}"));
        fs::copy(Mpi::named(name).compile(SOURCE), &program).unwrap();
        testbed.control(&format!("put {}", program.display()));
    }
    testbed
}

/// Each MPI with one rank a node and with two, five times over if the run is thorough.
fn launches() -> impl Iterator<Item = (String, usize)> {
    let srun = |((name, interface), ranks)| {
        (format!("srun -K -N3 -n{ranks} --mpi={interface} mpitask run dies.{name}"), ranks)
    };
    let all = [(MPIS[0], 3), (MPIS[1], 6), (MPIS[0], 6), (MPIS[1], 3)].map(srun);
    all.into_iter().cycle().take(if is_thorough() { 20 } else { 2 })
}

/// The job that Slurm has as `slurm` is kept whole, and blames its last rank at the line of `marker`.
#[track_caller]
fn assert_kept(testbed: &Testbed, slurm: usize, ranks: usize, marker: &str) -> Value {
    let answer = testbed.json(&format!("why --last --job {slurm}"))["jobs"][0].clone();
    let finding = &answer["findings"][0];
    assert_eq!(json!([answer["monitored"], answer["hosts"]]), json!([ranks, ["n1", "n2", "n3"]]), "{answer:#}");
    assert!(finding["ranks"].as_array().unwrap().contains(&json!(ranks - 1)), "{answer:#}");
    let cites = |site: &Value| site["rank"] == ranks - 1 && site["line"] == line_of(SOURCE, marker);
    assert!(finding["sites"].as_array().unwrap().iter().any(cites), "{answer:#}");
    answer
}

fn crashes_are_kept(hows: &[&str]) {
    let testbed = testbed();
    let runs = hows.iter().flat_map(|how| launches().map(move |launch| (how, launch)));
    for (slurm, (how, (srun, ranks))) in (1..).zip(runs) {
        assert_ne!(testbed.start(&format!("{srun} {how}")).finish().status, Some(0));
        let answer = assert_kept(&testbed, slurm, ranks, &format!("the {how}"));
        assert_eq!(
            json!([answer["crashed"], answer["findings"][0]["ranks"]]),
            json!([true, [ranks - 1]]),
            "{answer:#}"
        );
    }
}

#[test]
#[ignore = "needs root"]
fn a_segfault_and_an_exit_leave_every_node() {
    crashes_are_kept(&["segfault", "exit"]);
}

#[test]
#[ignore = "needs root"]
fn an_abort_and_a_fatal_error_leave_every_node() {
    crashes_are_kept(&["abort", "error"]);
}

#[test]
#[ignore = "needs root"]
fn so_does_a_fatal_error_after_one_that_was_survived() {
    let testbed = testbed();
    let job = testbed.start("srun -K -N3 -n3 --mpi=pmi2 mpitask run dies.mpich error over");
    job.await_line("survived");
    eventually(|| kept_nodes(&testbed), Vec::is_empty);
    fs::write(testbed.home().join("over"), "").unwrap();
    job.finish();
    assert_eq!(assert_kept(&testbed, 1, 3, "the error")["findings"][0]["ranks"], json!([2]));
}

fn kept_nodes(testbed: &Testbed) -> Vec<PathBuf> {
    let entries = |folder| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let files = entries(testbed.state().join("crashes")).flat_map(entries);
    files.filter(|path| path.extension().is_some_and(|it| it == "gz")).collect()
}

fn await_empty_queue(testbed: &Testbed) {
    let deadline = Instant::now() + Duration::from_secs(600);
    while !testbed.on("alice", "login", "squeue --noheader").is_empty() {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(200));
    }
}

#[test]
#[ignore = "needs root"]
fn a_cancelled_hang_leaves_every_node() {
    let testbed = testbed();
    for (slurm, (srun, ranks)) in (1..).zip(launches()) {
        // In a batch script, `srun` answers the cancellation with SIGKILL.
        let job = testbed.start(&if slurm % 2 == 0 {
            format!("sbatch -N3 -n{ranks} --wrap '{srun} hang'")
        } else {
            format!("{srun} hang")
        });
        eventually(|| testbed.json("why")["jobs"][0]["certain"].clone(), |certain| *certain == true);
        testbed.on("alice", "login", &format!("scancel {slurm}"));
        job.finish();
        await_empty_queue(&testbed);
        let answer = assert_kept(&testbed, slurm, ranks, "the hang");
        assert_eq!(
            json!([answer["crashed"], answer["killed"], answer["verdict"]]),
            json!([false, true, "deadlock"]),
            "{answer:#}"
        );
    }
}

#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn other_runs_to_the_time_limit_leave_every_node() {
    let testbed = testbed();
    // Each job takes over a minute, so many run at once.
    testbed.on("root", "login", "scontrol update PartitionName=main OverSubscribe=FORCE:4");
    let launches: Vec<_> = launches().collect();
    for (srun, ranks) in &launches {
        testbed.on("alice", "login", &format!("sbatch -t1 -N3 -n{ranks} --wrap '{srun} hang'"));
    }
    await_empty_queue(&testbed);
    for (slurm, (_, ranks)) in (1..).zip(launches) {
        assert_eq!(assert_kept(&testbed, slurm, ranks, "the hang")["verdict"], "deadlock");
    }
}

#[test]
#[ignore = "needs root"]
fn a_kill_without_notice_leaves_what_stood_still_and_says_what_is_missing() {
    let testbed = testbed();
    let job = testbed.start("srun -K -N3 -n3 --mpi=pmi2 mpitask run dies.mpich hang");
    let files = eventually(|| kept_nodes(&testbed), |files| files.len() == 3);
    // It still runs.
    assert_eq!(testbed.mpitask("why --last").status, Some(1));
    testbed.on("alice", "login", "scancel --signal=KILL 1");
    job.finish();
    assert_eq!(assert_kept(&testbed, 1, 3, "the hang")["verdict"], "deadlock");

    fs::remove_file(files.iter().find(|path| path.display().to_string().contains("/n2@")).unwrap()).unwrap();
    let report = testbed.mpitask("why --last").stdout.replace('\n', " ");
    assert!(report.contains("Nothing was kept of rank 1.") && report.contains("(Slurm 1.0)"), "{report}");
}
