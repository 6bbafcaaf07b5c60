//! Healthy jobs that look like hung ones. Those of `tests/healthy/` finish under `watch`, and `why` finds no hang in them.

use serde_json::Value;

use crate::support::{Case, Job, MPITASK, Mpi, Site, eventually};

/// Only a timer can free it, which the standard does not allow.
const TIMER: &str = "timer_handler_sends.c";

fn finishes_and_is_never_accused(case: &Case, mpi: &Mpi) {
    let site = Site::new();
    let launch = case.command(&site, mpi);
    let mut watch = site.command(MPITASK);
    let mut job =
        Job::start(watch.args(["watch", "--stall", "1s", "--"]).arg(launch.get_program()).args(launch.get_args()));
    // Until then, `why` would search the symbols of each starting process, and might outlast the job.
    eventually(|| std::fs::read_dir(site.state.join("jobs")).map_or(0, Iterator::count), |jobs| *jobs > 0);
    let mut answers = Vec::new();
    let look = || {
        answers.push(site.why("--stall 1"));
        job.is_running()
    };
    eventually(look, |is_running| !is_running);
    let reply = job.finish();
    assert!(reply.status == Some(0) && reply.stdout.contains("ok"), "{reply:#?}");

    answers.retain(|answer| !answer.is_null());
    assert!(!answers.is_empty(), "`why` never saw the job: {reply:#?}");
    let mut hangs = answers.iter().filter(|answer| answer["verdict"] == "deadlock" || answer["verdict"] == "stalled");
    if case.name == TIMER {
        let is_doubted =
            |answer: &Value| answer["certain"] == false && answer["reason"].to_string().contains("SIGALRM");
        assert!(hangs.clone().next().is_some() && hangs.all(is_doubted), "{answers:#?}");
    } else {
        assert_eq!(hangs.next(), None);
    }
}

mpitask_cases::test_each_healthy_program!(finishes_and_is_never_accused);

/// What `why` says of a job in which no rank has left its call for well over the stall time.
fn after_long_call(site: &Site) -> Value {
    let is_long = |task: &Value| task["seconds"].as_f64() > Some(2.0);
    eventually(|| site.tasks(""), |tasks| tasks.len() == 2 && tasks.iter().all(is_long));
    site.why("--stall 1")
}

#[test]
fn a_long_call_that_is_at_work_is_no_stall() {
    for (way, verdict) in [("reduce", ["waiting", "progressing"]), ("write", ["progressing"; 2])] {
        for mpi in Mpi::both() {
            let site = Site::new();
            let job = site.start(&mpi, 2, "programs/long_call.c", &[way]);
            let answer = after_long_call(&site);
            assert!(verdict.iter().any(|it| answer["verdict"] == *it), "{answer:#}");
            std::fs::write(site.scratch.path().join("done"), "").unwrap();
            assert_eq!(job.finish().stdout, "sum 2\n");
        }
    }
}

#[test]
fn a_large_transfer_is_given_time_for_its_size() {
    let site = Site::new();
    let _job = site.start(&Mpi::any(), 2, "programs/long_call.c", &["large"]);
    after_long_call(&site);
    let answer = eventually(|| site.why("--stall 1"), |answer| answer["verdict"] != "progressing");
    let has_reason = answer["reason"].to_string().contains("rank 1 has 381.5 MiB in matched calls");
    assert!(answer["verdict"] == "waiting" && has_reason, "{answer:#}");
    println!("{}", site.view("why --stall 1"));
}

#[test]
fn a_reduction_function_gets_all_its_arguments() {
    let site = Site::new();
    let reply = site.start(&Mpi::open_mpi(), 1, "programs/java_reduction.c", &[]).finish();
    assert_eq!(reply.stdout, "7 environment object\n", "{reply:?}");
}
