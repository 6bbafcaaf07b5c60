//! `why` never finds a hang in a healthy job, whenever it looks.

use crate::support::{Case, Mpi, Site, eventually, is_thorough};

const AT_ONCE: usize = 10;

/// Samples the only job of `site`. Each sample spends most of its time between two looks, so several overlap.
pub fn assert_none(site: &Site, samples: usize) {
    eventually(|| site.why(""), |answer| !answer.is_null());
    let sample = || {
        for _ in 0..samples.div_ceil(AT_ONCE) {
            let answer = site.why("");
            assert!(answer["verdict"] == "progressing" || answer["verdict"] == "waiting", "{answer:#}");
        }
    };
    std::thread::scope(|scope| (0..AT_ONCE).for_each(|_| _ = scope.spawn(sample)));
}

#[test]
fn in_samples_of_the_healthy_cases() {
    let samples: usize = if is_thorough() { 1000 } else { 100 };
    let cases: Vec<Case> = Case::all().into_iter().filter(|case| case.is_healthy() && case.is_c()).collect();
    let runs = cases.iter().enumerate().flat_map(|(turn, case)| Mpi::in_turn(turn).map(move |mpi| (case, mpi)));
    let runs: Vec<_> = runs.filter(|(case, mpi)| case.runs_on(mpi)).collect();
    for (case, mpi) in &runs {
        let site = Site::new();
        let _job = case.start(&site, mpi);
        assert_none(&site, samples.div_ceil(runs.len()));
    }
}
