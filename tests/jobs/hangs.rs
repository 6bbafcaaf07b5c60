//! Every program of `tests/hangs/` gets the answer that it states.

use crate::support::{Case, Mpi, Site, eventually, is_thorough};

fn check(cases: impl Iterator<Item = Case>, mpis: &[Mpi]) {
    let only = std::env::var("MPITASK_TEST_CASE").unwrap_or_default();
    for (turn, case) in cases.enumerate().filter(|(_, case)| case.name.contains(&only)) {
        let mut mpis: Vec<&Mpi> = mpis.iter().filter(|mpi| case.runs_on(mpi)).collect();
        if case.is_c() && !is_thorough() && !mpis.is_empty() {
            mpis = vec![mpis[turn % mpis.len()]];
        }
        for mpi in mpis {
            let site = Site::new();
            let _job = case.start(&site, mpi);
            let look = || {
                let answer = site.why("--stall 1");
                let is_alarm = answer["verdict"] == "deadlock" || answer["verdict"] == "stalled";
                assert!(!(case.is_healthy() && is_alarm), "a false alarm: {answer:#}");
                (case.objection(&answer), answer.to_string())
            };
            eventually(look, |(objection, _)| objection.is_none());
            println!("{}", site.mpitask("why --stall 1").stdout);
        }
    }
}

/// Unless the run is thorough, the two MPIs take the cases in turn.
#[test]
fn in_c() {
    check(Case::all().into_iter().filter(Case::is_c), &Mpi::both().collect::<Vec<_>>());
}

#[test]
#[ignore = "needs Debian's Fortran bindings and mpi4py"]
fn in_fortran_and_python() {
    check(Case::all().into_iter().filter(|case| !case.is_c()), &["openmpi", "mpich"].map(Mpi::named));
}
