//! `stack`, `save` and `why` pause only the job in question.

use std::fs;
use std::process::Command;

use nix::libc::{SYS_clock_nanosleep, SYS_restart_syscall};

use crate::support::{Job, MPITASK, Mpi, Reply, Site, eventually};

const ASLEEP: &str = "programs/asleep.c";

/// A job of `asleep.c`, and the pid of its last rank.
struct Sleeper {
    _job: Job,
    pid: String,
}

impl Sleeper {
    fn start(command: &mut Command) -> Self {
        let job = Job::start(command);
        Self { pid: job.await_line("sleeper "), _job: job }
    }

    /// How often the rank has gone to sleep. Each pause adds to that.
    fn naps(&self) -> String {
        let read = |file: &str| fs::read_to_string(format!("/proc/{}/{file}", self.pid)).unwrap();
        let sleeps = [SYS_clock_nanosleep, SYS_restart_syscall].map(|number| format!("{number} "));
        eventually(|| read("syscall"), |call| sleeps.iter().any(|sleep| call.starts_with(sleep)));
        read("status").lines().find(|line| line.starts_with("voluntary_ctxt_switches")).unwrap().to_owned()
    }
}

/// Runs `mpitask WORDS`, and checks which of `sleepers` it pauses.
#[track_caller]
fn assert_pauses<const N: usize>(site: &Site, words: &str, sleepers: &[Sleeper; N], expected: [bool; N]) -> Reply {
    let before = sleepers.each_ref().map(Sleeper::naps);
    let reply = site.mpitask(words);
    let paused: Vec<bool> = sleepers.iter().zip(before).map(|(sleeper, before)| sleeper.naps() != before).collect();
    assert_eq!(paused, expected, "{words}: {reply:#?}");
    reply
}

/// The id that a note suggests.
fn suggested(reply: &Reply) -> &str {
    reply.stderr.split_once("as with --job ").unwrap_or_else(|| panic!("{reply:#?}")).1.get(..8).unwrap()
}

#[test]
fn of_several_jobs_only_the_one_that_is_held_up_or_named_is_paused() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let program = mpi.compile(ASLEEP);
    let sleepers = [
        Sleeper::start(site.monitored(&mpi, 2, &program).arg("awaited")),
        Sleeper::start(&mut site.monitored(&mpi, 2, &program)),
        Sleeper::start(site.mpiexec(&mpi, 2).arg(&program)),
    ];
    eventually(
        || site.tasks(""),
        |tasks| tasks.iter().any(|it| it["function"] == "MPI_Barrier" && it["seconds"].as_f64() > Some(1.0)),
    );
    for words in ["stack", "stack r1", "stack h", "why", "save all.json"] {
        assert_eq!(assert_pauses(&site, words, &sleepers, [true, false, false]).status, Some(0));
    }
    assert_eq!(site.json("jobs --from all.json")["jobs"].as_array().unwrap().len(), 2);
    let quiet = suggested(&site.mpitask("save all.json")).to_owned();
    assert_pauses(&site, &format!("stack --job {quiet}"), &sleepers, [false, true, false]);
    assert_pauses(&site, &format!("why p{}", sleepers[1].pid), &sleepers, [false; 3]);
    assert_pauses(&site, &format!("stack p{}", sleepers[2].pid), &sleepers, [false, false, true]);
    assert_pauses(&site, "stack N", &sleepers, [true; 3]);
}

#[test]
fn of_several_jobs_without_the_shim_one_must_be_named() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let program = mpi.compile(ASLEEP);
    let launched = || Sleeper::start(site.mpiexec(&mpi, 2).arg(&program));
    let sleepers = [Sleeper::start(&mut site.command(&program)), launched()];
    assert_pauses(&site, "why", &sleepers, [false, true]);

    let [alone, first] = sleepers;
    let sleepers = [alone, first, launched()];
    for (words, status) in [("stack", 1), ("why", 0), ("save all.json", 1)] {
        let reply = assert_pauses(&site, words, &sleepers, [false; 3]);
        assert!(reply.status == Some(status) && reply.stderr.matches("asleep (job ").count() == 3, "{reply:#?}");
    }
    assert_pauses(&site, &format!("why p{}", sleepers[2].pid), &sleepers, [false, false, true]);
    let named = site.view(&format!("stack --job {}", suggested(&site.mpitask("stack"))));
    assert_eq!(named.matches("asleep (").count(), 1, "{named}");
}

#[test]
fn a_rank_is_not_paused_along_with_the_one_1024_indices_below() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let spread = r#"MPI_LOCALRANKID=$((PMI_RANK * 1024)) exec "$0" run "$1""#;
    let sleepers = [Sleeper::start(site.mpiexec(&mpi, 2).args(["sh", "-c", spread, MPITASK]).arg(mpi.compile(ASLEEP)))];
    eventually(|| site.view("-gps"), |table| table.contains("n0,i0") && table.contains("n0,i1024"));
    assert_pauses(&site, "stack r0", &sleepers, [false]);
    assert_pauses(&site, "stack r1", &sleepers, [true]);
    assert!(assert_pauses(&site, "stack", &sleepers, [true]).stdout.starts_with("asleep (2 ranks"));
}
