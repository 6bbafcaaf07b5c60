//! `mpitask profile -- CMD`.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::await_profile;
use super::run::{Run, errors, reported};
use crate::support::{Job, MPITASK, Mpi, Reply, Site, eventually, test_each_family};

test_each_family!(a_job_that_ends_well_is_reported_and_leaves_nothing, Mpi::newest());
fn a_job_that_ends_well_is_reported_and_leaves_nothing(mpi: Mpi) {
    let (site, run) = (Site::new(), Run { mpi: mpi.napping(), seconds: 7.0, ..Run::plain("stencil") });
    let reply = Job::start(&mut run.under(&site, "profile --json --svg ranks.svg")).finish();
    let job = reported(&reply.stderr);
    assert!(reply.status == Some(0) && run.is_named_by(&job["findings"][0]), "{reply:#?}");
    assert!(errors(&job, &reply.stdout).iter().all(|error| error.abs() < 0.12), "{reply:#?}");
    assert!(site.scratch.path().join("ranks.svg").exists());
    assert_eq!(site.json("jobs --ended")["jobs"], serde_json::json!([]));
    assert_eq!(fs::read_dir(site.state.join("watches")).unwrap().count(), 0);
}

/// Ends a job by `end`, once its slow rank has shown for long enough that `profile` has had a look too.
fn report_after(end: impl Fn(&Site, &Job)) -> Reply {
    let (site, run) = (Site::new(), Run::plain("stencil"));
    let job = Job::start(&mut run.under(&site, "profile --json"));
    let samples = await_profile(&site, "", |job| run.is_named_by(&job["findings"][0]))["samples"].as_u64().unwrap();
    await_profile(&site, "", |job| job["samples"].as_u64() > Some(samples + 150));
    end(&site, &job);
    let reply = job.finish();
    assert!(run.is_named_by(&reported(&reply.stderr)["findings"][0]), "{reply:#?}");
    reply
}

#[test]
fn so_is_one_that_is_terminated() {
    report_after(|_, job| job.signal(Signal::SIGTERM));
}

#[test]
fn so_is_one_that_is_killed_along_with_its_daemon() {
    let reply = report_after(|site, _| {
        let ranks = site.tasks("").into_iter().map(|task| Pid::from_raw(task["pid"].as_i64().unwrap() as i32));
        site.daemons().into_iter().chain(ranks).for_each(|pid| _ = kill(pid, Signal::SIGKILL));
    });
    assert_ne!(reply.status, Some(0));
}

#[test]
fn each_job_of_a_script_is_reported_and_no_other() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let _other = site.start(&mpi, 2, "lam/programs/trivial.c", &[]);
    eventually(|| site.tasks(""), |tasks| tasks.len() == 2);
    let script = r#"for ranks in 2 3; do "$0" -n $ranks "$1" stencil 0 1 10 0.5; done; exit 7"#;
    let mut command = site.command(MPITASK);
    command.args(["profile", "--", "sh", "-c", script]).arg(mpi.tool("mpiexec")).arg(mpi.compile(super::C));
    let reply = Job::start(command.args(["--from", "--from"])).finish();
    let titles: Vec<&str> = reply.stderr.lines().filter(|line| line.contains("of the time was spent in MPI")).collect();
    assert!(
        matches!(titles[..], [first, second] if first.contains("2 ranks") && second.contains("3 ranks")),
        "{reply:#?}"
    );
    assert!(reply.status == Some(7) && !reply.stderr.contains("trivial"), "{reply:#?}");
}

#[test]
fn the_status_is_the_commands_whatever_happens() {
    let site = Site::new();
    assert!(site.mpitask("profile -- true").stderr.contains("has run no monitored MPI job"));
    let missing = site.mpitask("profile -- ./missing");
    assert!(missing.status == Some(127) && missing.stderr.lines().count() == 1, "{missing:#?}");
    let mut homeless = site.command(MPITASK);
    let homeless = Reply::from(
        homeless.env("MPITASK_DIR", "/dev/null/state").args(["profile", "--", "sh", "-c", "exit 5"]).output().unwrap(),
    );
    assert!(homeless.status == Some(5) && homeless.stderr.contains("there will be no profile"), "{homeless:#?}");
}
