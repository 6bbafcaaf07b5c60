//! What `why` makes of recovered calls.

use serde_json::{Value, json};

use crate::support::{Case, Job, Mpi, Site, eventually, test_each_family};

/// Waits until the first finding is of `kind`, and names `ranks` and the line that holds `text`.
#[track_caller]
fn is_likely(mpi: &Mpi, source: &str, kind: &str, ranks: &[u32], text: &str) {
    let (site, case) = (Site::new(), Case::at(source));
    let _job = Job::start(site.mpiexec(mpi, case.ranks()).args(case.program(mpi, &["-g", "-O2"])));
    let line = crate::support::line_of(source, text);
    let is_it = |finding: &Value| {
        finding["kind"] == kind
            && finding["ranks"] == json!(ranks)
            && finding["sites"].as_array().unwrap().iter().any(|it| it["line"] == line)
    };
    let answer = eventually(|| site.why(""), |answer| is_it(&answer["findings"][0]));
    assert_eq!(json!([answer["verdict"], answer["certain"]]), json!(["unknown", false]));
    assert!(answer["reason"].as_str().unwrap().contains("`mpitask run`"), "{answer}");
}

test_each_family!(the_likely_cause_is_named, Mpi::both());
fn the_likely_cause_is_named(mpi: Mpi) {
    is_likely(&mpi, "lam/programs/trivial.c", "tag-mismatch", &[0, 1], "MPI_Recv");
    is_likely(&mpi, "hangs/one_time_step_too_many.c", "collective-mismatch", &[2], "<- site");
    is_likely(&mpi, "hangs/token_dropped.c", "cycle", &[0, 1, 2, 3], "<- site");
    is_likely(&mpi, "hangs/border_is_sent_after_the_sum.c", "collective-missing", &[1, 2], "<- site");
}

#[test]
#[ignore = "needs Debian's packages"]
fn a_script_has_its_own_lines() {
    is_likely(&Mpi::open_mpi(), "hangs/settings_sent_with_another_tag.py", "collective-missing", &[0, 1], "world.recv");
}

fn is_not_accused(mpi: &Mpi, arguments: &[&str]) {
    let site = Site::new();
    let job =
        Job::start(site.mpiexec(mpi, 3).arg(mpi.compile_with("programs/exchanges.c", &["-g", "-O2"])).args(arguments));
    job.await_output("ready");
    for _ in 0..2 {
        let answer = site.why("");
        assert_eq!(json!([answer["verdict"], answer["findings"]]), json!(["unknown", []]));
    }
}

test_each_family!(a_job_that_moves_is_not_accused, Mpi::both());
fn a_job_that_moves_is_not_accused(mpi: Mpi) {
    is_not_accused(&mpi, &[]);
}

#[test]
fn nor_is_one_that_looks_the_same_at_every_pause() {
    is_not_accused(&Mpi::any(), &["alike"]);
}
