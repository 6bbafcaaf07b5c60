//! Correct programs that were written to mislead: `check` finds no error in them.

use std::fs;

use super::checked;
use crate::support::{Mpi, Site, is_thorough, test_each_family};

test_each_family!(random_programs_have_no_error, Mpi::for_random_programs());
fn random_programs_have_no_error(mpi: Mpi) {
    let program = mpi.compile_with("programs/random/main.c", &["-g", "-O1", "-pthread"]);
    let (launches, programs) = if is_thorough() { (12, 50) } else { (2, 10) };
    for launch in 0..launches {
        let (site, first) = (Site::new(), launch * programs);
        (first..first + programs)
            .for_each(|seed| fs::write(site.scratch.path().join(format!("go.{seed}")), "").unwrap());
        let mut command = site.mpiexec(&mpi, 3 + launch % 3);
        command.arg(&program).args([first, programs].map(|it| it.to_string())).env("ONLY_CORRECT", "1");
        let (reply, _) = checked(&site, &["--ignore=leak"], command.args((launch % 2 == 1).then_some("threads")));
        assert!(
            reply.status == Some(0) && reply.stderr.ends_with("no errors found in 1 job\n"),
            "launch {launch}: {}",
            reply.stderr
        );
    }
}

test_each_family!(a_communicator_may_be_freed_while_its_calls_are_still_compared, Mpi::all());
fn a_communicator_may_be_freed_while_its_calls_are_still_compared(mpi: Mpi) {
    let site = Site::new();
    let mut launch = site.mpiexec(&mpi, 4);
    let (reply, _) =
        checked(&site, &["--ignore=needs-buffering"], launch.arg(mpi.compile("programs/frees_while_ahead.c")));
    assert!(reply.status == Some(0) && reply.stdout == "sum 36\n", "{reply:#?}");
}
