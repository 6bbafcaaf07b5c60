//! `mpitask watch`: what it ends, what it leaves alone, and what it passes on.

mod rules;
mod signals;

use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;

use crate::support::{Case, Job, MPITASK, Mpi, Site, eventually, test_each_family};

const TAG_MISMATCH: &str = "result_sent_with_old_tag.c";
/// Its ranks poll in vain, which is never certain.
const POLLING: &str = "each_polls_for_the_other.c";

fn watch(site: &Site, options: &[&str], command: &[&str]) -> Job {
    Job::start(site.command(MPITASK).arg("watch").args(options).args(command.first().map(|_| "--")).args(command))
}

/// Watches the launcher of a program under `tests/`.
fn watch_program(site: &Site, mpi: &Mpi, options: &[&str], ranks: usize, program: &Path, arguments: &[&str]) -> Job {
    let (mpiexec, ranks) = (mpi.tool("mpiexec"), ranks.to_string());
    let launch = [mpiexec.to_str().unwrap(), "-n", &ranks, program.to_str().unwrap()];
    watch(site, options, &[&launch, arguments].concat())
}

/// Watches a shell script, which has `paths` as `$0`, `$1` and so on.
fn watch_script(site: &Site, options: &[&str], script: &str, paths: &[PathBuf]) -> Job {
    let words: Vec<&str> = ["sh", "-c", script].into_iter().chain(paths.iter().flat_map(|it| it.to_str())).collect();
    watch(site, options, &words)
}

fn watch_case(site: &Site, mpi: &Mpi, options: &[&str], name: &str) -> Job {
    let case = Case::named(name);
    watch_program(site, mpi, options, case.ranks(), &case.compile(mpi), &[])
}

/// The daemon and its helper may still be keeping the job. The site waits for those.
fn ranks_left(site: &Site) -> Vec<(i32, String)> {
    // A process that ends as it is read has no command line.
    let is_rank = |command: &str| !(command.is_empty() || command.contains(" agentd ") || command.contains(" keeper "));
    site.processes().into_iter().filter(|(_, command)| is_rank(command)).collect()
}

test_each_family!(a_certain_deadlock_is_reported_saved_and_ended, Mpi::newest());
fn a_certain_deadlock_is_reported_saved_and_ended(mpi: Mpi) {
    let site = Site::new();
    let hook = r#"echo "$MPITASK_EVENT $MPITASK_VERDICT $MPITASK_CERTAIN $MPITASK_KIND $MPITASK_SAVED" > facts"#;
    let program = mpi.compile("lam/programs/trivial.c");
    let reply = watch_program(&site, &mpi, &["--save", "hang.json", "--exec", hook], 2, &program, &[]).finish();
    assert_eq!(ranks_left(&site), []);
    assert_eq!(reply.status, Some(3), "{reply:#?}");
    assert_eq!(reply.stderr.matches("DEADLOCK in trivial").count(), 1, "{reply:#?}");
    let facts = fs::read_to_string(site.scratch.path().join("facts")).unwrap();
    assert_eq!(facts, "hang deadlock true tag-mismatch hang.json\n");
    assert_eq!(site.why("--from hang.json")["findings"][0]["kind"], "tag-mismatch");
}

#[test]
fn a_name_from_the_job_is_never_run() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let program = site.scratch.path().join("$(touch run);`touch run`");
    fs::copy(mpi.compile("lam/programs/trivial.c"), &program).unwrap();
    let reply = watch_program(&site, &mpi, &["--exec", r#"echo "$MPITASK_REPORT""#], 2, &program, &[]).finish();
    assert!(reply.stdout.contains("DEADLOCK in $(touch run);`touch run`"), "{reply:#?}");
    assert!(!site.scratch.path().join("run").exists());
}

test_each_family!(an_uncertain_hang_is_reported_once_and_left_until_sigterm, Mpi::both());
fn an_uncertain_hang_is_reported_once_and_left_until_sigterm(mpi: Mpi) {
    let site = Site::new();
    let mut job = watch_case(&site, &mpi, &["--stall", "1"], POLLING);
    job.await_output("is left running");
    eventually(|| site.why("--stall 2")["verdict"].take(), |verdict| verdict == "stalled");
    assert!(job.is_running());
    job.signal(Signal::SIGTERM);
    let reply = job.finish();
    let (before, after) = reply.stderr.split_once("SIGTERM has arrived").unwrap();
    assert_eq!([before, after].map(|text| text.matches("STALLED in").count()), [1, 1], "{reply:#?}");
}

#[test]
fn kill_stalled_ends_an_uncertain_hang() {
    let site = Site::new();
    let reply = watch_case(&site, &Mpi::any(), &["--stall", "1", "--kill-stalled"], POLLING).finish();
    assert_eq!((reply.status, ranks_left(&site)), (Some(3), vec![]), "{reply:#?}");
    assert!(reply.stderr.contains("STALLED in"), "{reply:#?}");
}

#[test]
fn kill_stalled_ends_a_job_with_a_stopped_rank() {
    let site = Site::new();
    let reply = watch_case(&site, &Mpi::any(), &["--stall", "1", "--kill-stalled"], "debug_stop_left_in.c").finish();
    assert_eq!((reply.status, ranks_left(&site)), (Some(3), vec![]), "{reply:#?}");
}

test_each_family!(a_crash_is_reported_and_the_status_is_the_launchers, Mpi::both());
fn a_crash_is_reported_and_the_status_is_the_launchers(mpi: Mpi) {
    let site = Site::new();
    let program = mpi.compile("programs/crashes.c");
    let reply = watch_program(&site, &mpi, &[], 2, &program, &["abort"]).finish();
    assert_eq!(reply.status, Some(7), "{reply:#?}");
    assert_eq!(reply.stderr.matches("CRASH in crashes").count(), 1, "{reply:#?}");
}

#[test]
fn a_job_that_it_did_not_start_is_only_reported() {
    let site = Site::new();
    let mut hung = Case::named(TAG_MISMATCH).start(&site, &Mpi::any());
    let reply = watch(&site, &[], &[]).finish();
    assert_eq!(reply.status, Some(3));
    assert!(reply.stderr.contains("Tag mismatch") && reply.stderr.contains("is left running"), "{reply:#?}");

    let reply = watch(&site, &["--kill-stalled", "--stall", "0"], &["sleep", "1"]).finish();
    assert_eq!(reply.status, Some(0));
    assert!(!reply.stderr.contains("DEADLOCK") && hung.is_running(), "{reply:#?}");
}

#[test]
fn a_file_that_cannot_be_saved_is_refused_before_the_command_starts() {
    let site = Site::new();
    fs::write(site.scratch.path().join("input.json"), "{}").unwrap();
    for (file, reason) in [("missing/hang.json", "its directory does not exist"), ("input.json", "did not write it")] {
        let reply = watch(&site, &["--save", file], &["touch", "started"]).finish();
        assert!(reply.status == Some(1) && reply.stderr.contains(reason), "{reply:#?}");
        assert!(!site.scratch.path().join("started").exists());
    }
}

#[test]
fn a_job_that_has_stalled_does_not_hide_anothers_deadlock() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let [polling, deadlocking] = [POLLING, TAG_MISMATCH].map(|name| Case::named(name).compile(&mpi));
    // Jobs are judged in the order of their ids, which are hashes. Of three that stall, one mostly comes first.
    let script = r#"for job in 1 2 3; do "$0" -n 2 nice "$1" & all="$all $!"; done
        while [ ! -e reported ]; do sleep 0.1; done; "$0" -n 3 "$2"; kill $all; wait"#;
    let options = ["--stall", "1", "--exec", "touch reported"];
    let reply = watch_script(&site, &options, script, &[mpi.tool("mpiexec"), polling, deadlocking]).finish();
    assert!(
        reply.status == Some(3) && reply.stderr.contains("STALLED") && reply.stderr.contains("Tag mismatch"),
        "{reply:#?}"
    );
}
