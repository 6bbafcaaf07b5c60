//! Each way to start a job.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Reply, Terminal, Testbed, eventually, installed, line_of, squeezed};

const OPEN_MPI_OVER_SSH: &str = "mpirun.openmpi --host n1:2,n2:2,n3:2 -n 6";

/// A way to start `across`.
#[derive(Clone, Copy)]
struct Launch {
    launcher: &'static str,
    mpi: &'static str,
    is_in_batch_script: bool,
}

const SRUN_PMIX: Launch = Launch::of("srun -N3 --ntasks-per-node=2 --mpi=pmix", "openmpi");
const SRUN_PMI2: Launch = Launch::of("srun -N3 --ntasks-per-node=2 --mpi=pmi2", "mpich");
const SBATCH_OPEN_MPI: Launch = Launch { is_in_batch_script: true, ..Launch::of("mpirun.openmpi", "openmpi") };
const SBATCH_MPICH: Launch = Launch { is_in_batch_script: true, ..Launch::of("mpirun.mpich", "mpich") };

impl Launch {
    const fn of(launcher: &'static str, mpi: &'static str) -> Self {
        Self { launcher, mpi, is_in_batch_script: false }
    }

    fn submitted(self, line: String) -> String {
        if self.is_in_batch_script { format!("sbatch -N3 -n6 --ntasks-per-node=2 --wrap '{line}'") } else { line }
    }

    fn monitored_per_rank(self) -> String {
        self.submitted(format!("{} mpitask run across.{}", self.launcher, self.mpi))
    }

    fn monitored_around_the_launcher(self) -> String {
        self.submitted(format!("mpitask run {} across.{}", self.launcher, self.mpi))
    }
}

fn is_seen_whole(testbed: &Testbed, line: &str) {
    let job = testbed.start(line);
    let finding = &testbed.await_deadlock(1, "")["findings"][0];
    assert_eq!((&finding["kind"], &finding["ranks"]), (&json!("tag-mismatch"), &json!([0, 5])));
    assert_eq!(finding["sites"][1]["line"], line_of("programs/across.c", "MPI_Recv"));

    let place = |task: &Value| json!([task["rank"], task["host"], task["node"], task["index"]]);
    let places: Vec<Value> = testbed.json("")["jobs"][0]["tasks"].as_array().unwrap().iter().map(place).collect();
    assert_eq!(
        places,
        (0..6).map(|rank| json!([rank, format!("n{}", rank / 2 + 1), rank / 2, rank % 2])).collect::<Vec<_>>()
    );
    let block = squeezed(&testbed.view("-c n2 i1"));
    assert!(block[0].starts_with("TASK (G/L): 5/5 across.") && block[3] == "GROUP: 0 1 2 3 4 5", "{block:?}");
    testbed.end(job);
}

fn is_seen_both_ways(testbed: &Testbed, launch: Launch) {
    is_seen_whole(testbed, &launch.monitored_per_rank());
    is_seen_whole(testbed, &launch.monitored_around_the_launcher());
}

#[test]
#[ignore = "needs root"]
fn srun_with_pmix() {
    is_seen_both_ways(&Testbed::up("--slurm"), SRUN_PMIX);
}

#[test]
#[ignore = "needs root"]
fn srun_with_pmi2() {
    is_seen_both_ways(&Testbed::up("--slurm"), SRUN_PMI2);
}

#[test]
#[ignore = "needs root"]
fn open_mpi_in_a_batch_script() {
    is_seen_both_ways(&Testbed::up("--slurm"), SBATCH_OPEN_MPI);
}

#[test]
#[ignore = "needs root"]
fn mpich_in_a_batch_script() {
    is_seen_both_ways(&Testbed::up("--slurm"), SBATCH_MPICH);
}

#[test]
#[ignore = "needs root"]
fn mpich_over_ssh() {
    is_seen_both_ways(&Testbed::up(""), Launch::of("mpirun.mpich -hosts n1,n2,n3 -ppn 2 -n 6", "mpich"));
}

#[test]
#[ignore = "needs root"]
fn open_mpi_over_ssh() {
    let testbed = Testbed::up("");
    is_seen_both_ways(&testbed, Launch::of(OPEN_MPI_OVER_SSH, "openmpi"));
    // The user's own options and the way a program is found stay as they are.
    let words = "-x HOME -n 3 here.across.openmpi : -n 3 here.across.openmpi";
    let line = format!(
        "cp /usr/local/bin/across.openmpi here.across.openmpi; mpitask run mpirun.openmpi --host n1:2,n2:2,n3:2 {words}"
    );
    let job = testbed.start(&line);
    assert_eq!(testbed.await_deadlock(1, "")["monitored"], 6);
    testbed.end(job);
}

#[test]
#[ignore = "needs root"]
fn with_private_tmp() {
    let testbed = Testbed::up("--private-tmp");
    for launch in [SRUN_PMIX, SRUN_PMI2, SBATCH_OPEN_MPI, SBATCH_MPICH] {
        is_seen_whole(&testbed, &launch.monitored_around_the_launcher());
    }
    // A login to a node is outside the job's /tmp.
    let job = testbed.start(super::SRUN);
    testbed.await_deadlock(1, "");
    assert_eq!(testbed.on("alice", "login", "ssh n2 mpitask h").lines().count(), 3);
    testbed.end(job);
}

#[test]
#[ignore = "needs root"]
fn two_steps_of_one_job_are_two_jobs() {
    let testbed = Testbed::up("--slurm");
    let step = |mpi| format!("srun -N3 -n3 --exact --mpi={mpi}");
    let job = testbed.start(&format!(
        "sbatch -N3 -n6 --ntasks-per-node=2 --wrap '{} mpitask run across.openmpi & {} mpitask run across.mpich; wait'",
        step("pmix"),
        step("pmi2")
    ));
    testbed.await_deadlock(2, "");
    let slurm_ids = |words| {
        let mut ids: Vec<String> =
            testbed.json(words)["jobs"].as_array().unwrap().iter().map(|it| it["slurm"].to_string()).collect();
        ids.sort();
        ids.join(" ").replace('"', "")
    };
    assert_eq!(["jobs", "jobs --job 1", "why --job 1.1"].map(slurm_ids), ["1.0 1.1", "1.0 1.1", "1.1"]);
    assert!(testbed.mpitask("--job 2").stderr.contains("there is no job '2'"));

    let nodes = squeezed(&testbed.view("nodes"));
    let ids: Vec<&str> = nodes[1..].iter().map(|row| &row[..2]).collect();
    assert_eq!(ids, ["n0", "n1", "n2", "n3", "n4", "n5"], "{nodes:#?}");
    let row = regex::Regex::new(r"^n\d n2 [0-9a-f]{8} 1 \d[\d,-]* 10\.77\.0\.2:\d+ answers$").unwrap();
    assert_eq!(nodes.iter().filter(|it| row.is_match(it)).count(), 2, "{nodes:#?}");
    assert_eq!(testbed.view("@n2").lines().count(), 3);
    assert_eq!(testbed.view("'@n[2-3]' --job 1.0").lines().count(), 3);
    assert_eq!(testbed.mpitask("@n9").status, Some(1));

    testbed.view("save both.json");
    assert_eq!(slurm_ids("jobs --from both.json --job 1.0"), "1.0");
    let mut command = testbed.command("alice", "login", "exec setsid --ctty --wait mpitask top --job 1.1");
    let mut top = Terminal::start(&mut command, 100, 30);
    top.await_text("(3 ranks, 3 nodes)").await_text("Tag mismatch").press("3").await_text(" n3 ").press("q");
    assert_eq!(top.finish().code(), Some(0));

    testbed.on("alice", "login", "scancel 1");
    job.finish();
    testbed.await_idle();
}

#[test]
#[ignore = "needs root"]
fn a_requeued_job_is_another_job() {
    let testbed = Testbed::up("--slurm");
    let job = testbed.start("sbatch --requeue -N3 -n3 --wrap 'srun --mpi=pmi2 mpitask run across.mpich'");
    let first = testbed.await_deadlock(1, "")["id"].clone();
    testbed.on("alice", "login", "scontrol requeue 1");
    // Slurm would hold it back for two minutes.
    let restart = "scontrol update job=1 StartTime=now; squeue --noheader --format=%T";
    eventually(|| testbed.run_as("root", "login", restart).stdout, |state| state == "RUNNING\n");
    assert_ne!(testbed.await_deadlock(1, "")["id"], first);
    testbed.on("alice", "login", "scancel 1");
    job.finish();
    testbed.await_idle();
}

/// A launch tree of depth 3, in which daemons start daemons.
#[test]
#[ignore = "needs root"]
fn open_mpi_over_ssh_starts_what_it_would_without_us() {
    let testbed = Testbed::up("");
    // The hosts cannot see into every folder that the repository may be in.
    let copy = Command::new("cp").arg("-rL").arg(installed("openmpi5")).arg(testbed.home().join("five")).status();
    assert!(copy.unwrap().success());
    let preloads = |before: &str, launcher: &str| {
        let job = format!("{launcher} --host n1,n2,n3 -n 3 sh -c 'echo \"[$LD_PRELOAD]\"'");
        let launch = || testbed.run_as("alice", "login", &format!("{before} timeout -k 5 60 mpitask run {job}"));
        // Once in some 400 launches, with or without mpitask, Open MPI 5 misses the end of so short a job.
        let has_missed_end = |it: &Reply| it.status == Some(124) && it.stdout.lines().count() == 3;
        let reply = Some(launch()).filter(|first| !has_missed_end(first)).unwrap_or_else(launch);
        assert!(
            reply.status == Some(0) && reply.stdout.lines().count() == 3 && !reply.stderr.contains("ld.so"),
            "{reply:#?}"
        );
        reply.stdout
    };
    for launcher in ["mpirun.openmpi --mca routed_radix 1", "~/five/bin/mpirun --prtemca rml_base_radix 1"] {
        assert_eq!(preloads("", launcher).matches("/libmpitask-").count(), 3);
        assert_eq!(preloads("mpitask run env MPITASK_DIR=$HOME/inner", launcher).matches("/inner/").count(), 3);
        for before in ["LD_PRELOAD=libm.so.6", "MPITASK_DIR=/tmp/state"] {
            assert_eq!(preloads(before, launcher), "[]\n".repeat(3));
        }
        assert_eq!(preloads("", &format!("{launcher} -x LD_PRELOAD=libm.so.6")), "[libm.so.6]\n".repeat(3));
    }
    assert_eq!(preloads("OMPI_MCA_orte_launch_agent='exec orted'", "mpirun.openmpi"), "[]\n".repeat(3));
    // A site's own file may be anywhere, and be named only by a module that the job's script loads.
    testbed.on("alice", "login", "echo 'orte_launch_agent = env LD_PRELOAD=libdl.so.2 orted' > site.conf");
    let launcher = "env OMPI_MCA_mca_base_param_files=$HOME/.openmpi/mca-params.conf,$HOME/site.conf mpirun.openmpi";
    assert_eq!(preloads("", launcher), "[libdl.so.2]\n".repeat(3));
    let in_file = "echo 'orte_launch_agent = env LD_PRELOAD=libm.so.6 orted' >> .openmpi/mca-params.conf;";
    assert_eq!(preloads(in_file, "mpirun.openmpi"), "[libm.so.6]\n".repeat(3));
}
