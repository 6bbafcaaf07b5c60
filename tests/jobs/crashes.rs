//! `--last`: what is kept of a job that crashes.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Job, Mpi, Site, eventually, line_of, squeezed, test_each_family};

const SOURCE: &str = "programs/crashes.c";

/// Lets rank 1 die, and gives the finding and the report.
fn crash(mpi: &Mpi, how: &str) -> (Value, Vec<String>) {
    let site = Site::new();
    assert_ne!(site.start(mpi, 3, SOURCE, &[how, "100"]).finish().status, Some(0));
    let (mut answer, report) = (site.why("--last"), squeezed(&site.mpitask("why --last").stdout));
    assert_eq!(answer["crashed"], true, "{report:#?}");
    let finding = answer["findings"][0].take();
    assert_eq!((&finding["kind"], &finding["ranks"]), (&json!("rank-exited"), &json!([1])), "{finding:#}");
    (finding, report)
}

#[track_caller]
fn assert_site(finding: &Value, function: &str, marker: &str) {
    let site = &finding["sites"][0];
    assert_eq!((&site["function"], &site["line"]), (&json!(function), &json!(line_of(SOURCE, marker))));
}

#[track_caller]
fn assert_says(report: &[String], text: &str) {
    assert!(report.join(" ").contains(text), "no '{text}' in {report:#?}");
}

test_each_family!(a_fatal_error_in_a_put_shows_its_arguments_and_datatype, Mpi::newest());
fn a_fatal_error_in_a_put_shows_its_arguments_and_datatype(mpi: Mpi) {
    let (finding, report) = crash(&mpi, "put");
    assert_site(&finding, "MPI_Put", "the put");
    assert_says(&report, "had a fatal MPI error in MPI_Put");
    assert_says(&report, "8 x DOUBLE as 1 x column");
    assert_says(&report, &format!("64 bytes in an extent of 456, from crashes.c:{}", line_of(SOURCE, "the column")));
    assert_says(&report, "MPI_VECTOR (8 x 1, 8) MPI_DOUBLE");
    assert_says(&report, &format!("crashes.c:{}", line_of(SOURCE, "the opening fence")));
}

test_each_family!(a_fatal_error_in_an_unrecorded_call_shows_the_call_before, Mpi::both());
fn a_fatal_error_in_an_unrecorded_call_shows_the_call_before(mpi: Mpi) {
    let (finding, report) = crash(&mpi, "query");
    assert_site(&finding, "MPI_Win_fence", "the opening fence");
    assert_says(&report, "had a fatal MPI error in a call that is not recorded");
}

test_each_family!(a_segfault_outside_mpi_shows_the_last_calls, Mpi::both());
fn a_segfault_outside_mpi_shows_the_last_calls(mpi: Mpi) {
    let (finding, report) = crash(&mpi, "segfault");
    assert_site(&finding, "MPI_Win_fence", "the opening fence");
    assert_says(&report, "outside MPI, without MPI_Finalize");
    assert_says(&report, &format!("1 x INT, on WORLD* crashes.c:{}", line_of(SOURCE, "the broadcast")));
}

test_each_family!(an_abort_shows_its_line, Mpi::newest());
fn an_abort_shows_its_line(mpi: Mpi) {
    let (finding, report) = crash(&mpi, "abort");
    assert_site(&finding, "MPI_Abort", "the abort");
    assert_says(&report, "called MPI_Abort");
}

#[test]
fn crashes_are_kept_however_early_they_come() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let program = mpi.compile(SOURCE);
    let mut jobs: Vec<Value> = Vec::new();
    for _ in 0..6 {
        Job::start(site.monitored(&mpi, 2, &program).arg("abort")).finish();
        eventually(|| site.processes(), Vec::is_empty);
        let job = site.why("--last")["id"].take();
        assert!(!jobs.contains(&job));
        jobs.push(job);
    }
    let status = |job: &Value| site.mpitask(&format!("--last --job {}", job.as_str().unwrap())).status.unwrap();
    assert_eq!(jobs.iter().map(status).collect::<Vec<_>>(), [0; 6]);
}

#[test]
fn a_job_that_ends_well_leaves_nothing() {
    let site = Site::new();
    assert_eq!(site.start(&Mpi::any(), 2, SOURCE, &["well"]).finish().status, Some(0));
    let reply = site.mpitask("why --last");
    assert_eq!(reply.status, Some(1));
    assert!(reply.stderr.contains("has crashed; leave out --last"), "{reply:#?}");
}

#[test]
fn ranks_that_outlive_their_launcher_have_not_crashed() {
    for mpi in Mpi::all().filter(Mpi::is_open_mpi) {
        let site = Site::new();
        let job = site.start(&mpi, 2, "lam/programs/trivial.c", &[]);
        eventually(|| site.why(""), |answer| answer["certain"] == true);
        job.signal(Signal::SIGKILL);
        eventually(|| site.processes(), Vec::is_empty);
        let answer = site.why("--last");
        assert_eq!(
            (&answer["crashed"], &answer["findings"][0]["kind"]),
            (&json!(false), &json!("tag-mismatch")),
            "{answer:#}"
        );
    }
}
