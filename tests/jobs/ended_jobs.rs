//! Which jobs are kept, how they are found, and what their reports say of them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::{Job, MPITASK, Mpi, Site, eventually, line_of, repository, squeezed};

const SOURCE: &str = "programs/dies.c";

fn has_kept(site: &Site) -> bool {
    fs::read_dir(site.state.join("crashes")).is_ok_and(|mut jobs| jobs.next().is_some())
}

#[test]
fn ended_jobs_are_listed_and_each_report_says_which_it_is() {
    let (site, mpi) = (Site::new(), Mpi::any());
    for how in ["segfault", "abort", "exit"] {
        site.start(&mpi, 2, SOURCE, &[how]).finish();
        eventually(|| site.processes(), Vec::is_empty);
    }
    let rows = squeezed(&site.view("jobs --ended"));
    assert_eq!(rows[0], "JOB SLURM NAME RANKS ENDED HOW");
    let hows: Vec<_> = rows[1..].iter().map(|row| row.split_once("Z ").unwrap().1).collect();
    assert_eq!(hows, ["rank 1 exited with status 5", "rank 1 called MPI_Abort", "rank 1 was ended by SIGSEGV"]);

    let oldest = site.json("jobs --ended")["jobs"][2].take();
    assert_eq!(json!([oldest["name"], oldest["crashed"]]), json!(["dies", true]));
    let (id, library) = (oldest["id"].as_str().unwrap(), oldest["library"].as_str().unwrap());
    let report = site.mpitask(&format!("why --last --job {id}")).stdout;
    let opening = squeezed(report.split("\n\n").next().unwrap()).join(" ");
    assert!(opening.starts_with(&format!("CRASH in dies (2 ranks, 1 node) Job {id} ended at 20")), "{report}");
    assert!(opening.ends_with(&format!("{library}, mpitask {}.", env!("CARGO_PKG_VERSION"))), "{report}");
    let table = site.mpitask(&format!("--last --job {id}"));
    assert!(table.stderr.starts_with(&format!("mpitask: job {id} ended at 20")), "{table:#?}");

    assert_eq!(site.mpitask("why --last").stderr, "");
    assert_eq!(site.start(&mpi, 2, SOURCE, &["well"]).finish().status, Some(0));
    eventually(|| site.processes(), Vec::is_empty);
    let reply = site.mpitask("why --last");
    assert!(reply.stderr.starts_with("mpitask: nothing is kept of your latest job: dies, job "), "{reply:#?}");
}

#[test]
fn what_a_rank_has_printed_is_out_before_it_waits() {
    let site = Site::new();
    assert!(site.start(&Mpi::any(), 2, SOURCE, &["exit"]).finish().stdout.contains("unflushed"));
}

#[test]
fn a_kept_job_has_its_lines_after_a_rebuild() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let source = site.scratch.path().join("dies.c");
    fs::copy(repository("tests").join(SOURCE), &source).unwrap();
    let program = mpi.compile_with(&source, &["-g"]);
    Job::start(site.monitored(&mpi, 2, &program).arg("segfault")).finish();
    eventually(|| site.processes(), Vec::is_empty);
    fs::write(&source, "").unwrap();
    fs::remove_dir_all(program.parent().unwrap()).unwrap();
    let report = site.mpitask("why --last").stdout;
    let fault = format!("got the signal at dies.c:{}\n    | *cell = 1;", line_of(SOURCE, "the segfault"));
    assert!(report.contains(&fault) && report.contains("MPI_Barrier (dies.c:"), "{report}");
}

/// Starts a job that seems to run under Slurm, whose `squeue` prints `time_left`.
fn start_scheduled(site: &Site, time_left: &str, how: &str) -> Job {
    let (mpi, squeue) = (Mpi::any(), site.scratch.path().join("squeue"));
    fs::write(&squeue, format!("#!/bin/sh\necho 7 {time_left} 1:00:00\n")).unwrap();
    fs::set_permissions(&squeue, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = site.mpiexec(&mpi, 2);
    command.args(["env", "SLURM_JOB_ID=7", &format!("PATH={}", site.scratch.path().display()), MPITASK, "run"]);
    Job::start(command.arg(mpi.compile(SOURCE)).arg(how))
}

#[test]
fn what_is_written_as_a_precaution_goes_when_the_job_ends_well() {
    let site = Site::new();
    let job = start_scheduled(&site, "59:00", "late");
    eventually(|| has_kept(&site), |has_kept| *has_kept);
    assert_eq!(site.json("jobs --ended")["jobs"], json!([]));
    fs::write(site.scratch.path().join("over"), "").unwrap();
    assert_eq!(job.finish().status, Some(0));
    eventually(|| has_kept(&site), |has_kept| !has_kept);
}

#[test]
fn a_job_near_its_time_limit_is_kept_with_its_lines_and_suggests_no_live_command() {
    let site = Site::new();
    let job = start_scheduled(&site, "0:05", "late");
    let folders = || fs::read_dir(site.state.join("crashes")).into_iter().flatten().map(|job| job.unwrap().path());
    let files = || folders().flat_map(|folder| fs::read_dir(folder).unwrap()).map(|file| file.unwrap().path());
    eventually(|| files().any(|path| path.extension().is_some_and(|it| it == "lines")), |has_lines| *has_lines);
    site.daemons().into_iter().for_each(|daemon: Pid| kill(daemon, Signal::SIGKILL).unwrap());
    drop(job);
    let report = squeezed(&site.mpitask("why --last").stdout).join(" ");
    for text in ["(Slurm 7) has ended, and was last seen at", "Rank 1 keeps 1 rank waiting", "came without notice"] {
        assert!(report.contains(text), "{report}");
    }
    assert!(!report.contains("`mpitask"), "{report}");
}
