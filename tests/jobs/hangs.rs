//! Every program of `tests/hangs/` gets the answer that it states, live and from a saved file, and the same from whole books as
//! from summaries.

use std::time::{Duration, Instant};

use mpitask_model::comparison::whole_and_summarized;
use mpitask_protocol::saved::Saved;

use crate::support::{Case, Mpi, Site, eventually};

const STALL: &str = "--stall 1";
/// A false alarm may come only after the stall time, so a healthy case is watched for well over that.
const HEALTHY_WATCH: Duration = Duration::from_millis(2500);

fn gets_its_answer(case: &Case, mpi: &Mpi) {
    let site = Site::new();
    let _job = case.start(&site, mpi);
    let look = || {
        let answer = site.why(STALL);
        let is_alarm = answer["verdict"] == "deadlock" || answer["verdict"] == "stalled";
        assert!(!(case.header.is_healthy() && is_alarm), "a false alarm: {answer:#}");
        (case.objection(&answer), answer.to_string())
    };
    eventually(look, |(objection, _)| objection.is_none());
    if case.header.is_healthy() {
        let end = Instant::now() + HEALTHY_WATCH;
        eventually(|| (Instant::now() > end, look()), |(is_late, (objection, _))| *is_late && objection.is_none());
    }
    println!("{}", eventually(|| site.mpitask(&format!("why {STALL}")).stdout, |report| case.is_well_worded(report)));
    if !case.header.is_healthy() {
        let from_a_file = || {
            site.view("save hang.json");
            let words = format!("{STALL} --from hang.json");
            (case.objection(&site.why(&words)), site.mpitask(&format!("why {words}")).stdout)
        };
        eventually(from_a_file, |(objection, report)| objection.is_none() && case.is_well_worded(report));

        let saved: Saved =
            serde_json::from_slice(&std::fs::read(site.scratch.path().join("hang.json")).unwrap()).unwrap();
        let [whole, summarized] = whole_and_summarized(&saved.nodes, 1.0, &saved.sources.into_iter().collect());
        assert_eq!(whole, summarized);
    }
}

mpitask_cases::test_each_hang!(gets_its_answer);
