//! Jobs that were started without the shim, on this host. `cluster/unprepared.rs` has those on several.

mod accuracy;
mod causes;
mod torch;
mod truth;

use self::truth::{ENVELOPE, Score};
use crate::support::{Case, Mpi, Site, test_each_family};

fn compared(source: &str, mpi: &Mpi, flags: &[&str]) -> Score {
    let mut score = Score::default();
    score.add_case(&Site::new(), &Case::at(source), mpi, flags);
    println!("{score}\n{}", score.missed.join("\n"));
    assert!(score.wrong.is_empty(), "{}", score.wrong.join("\n"));
    score
}

test_each_family!(arguments_that_mislead_are_right_or_unknown, Mpi::both());
fn arguments_that_mislead_are_right_or_unknown(mpi: Mpi) {
    for flags in [["-g0", "-O0"], ["-g", "-O2"]] {
        assert!(compared("programs/arguments.c", &mpi, &flags).share(ENVELOPE) >= 0.5);
    }
}

#[test]
#[ignore = "needs Debian's packages"]
fn fortran_passes_addresses() {
    for (mpi, level) in Mpi::both().zip(["-O2", "-O0"]) {
        assert!(compared("programs/arguments.f90", &mpi, &[level]).share(ENVELOPE) >= 0.5);
    }
}
