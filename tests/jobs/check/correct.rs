//! Correct programs that were written to mislead: `check` finds no error in them.

use std::fs;

use super::checked;
use crate::support::{Mpi, Site, is_thorough, test_each_family};

test_each_family!(random_programs_have_no_error, Mpi::all());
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
