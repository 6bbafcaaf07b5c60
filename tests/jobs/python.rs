//! Each call of a Python program has its line in the script.

use std::collections::BTreeSet;
use std::path::Path;

use crate::support::{Job, Mpi, Site, installed, line_of, repository};

const SCRIPT: &str = "programs/lines.py";

fn assert_has_its_lines(python: &Path, mpi4py: &str) {
    let (site, mpi) = (Site::new(), Mpi::wheel("mpich5"));
    let mut command = site.monitored(&mpi, 1, python);
    command.arg(repository("tests").join(SCRIPT));
    let _job = Job::start(command.env("PYTHONPATH", installed(mpi4py)).env("MPI4PY_LIBMPI", mpi.library()));
    site.await_rows(&[format!("0/0 lines.py Recv_c 0/0 {} <n> 1 INT", line_of(SCRIPT, "Recv(data, 0"))]);

    let task = site.tasks("--history").remove(0);
    let calls: Vec<_> = task["history"].as_array().unwrap().iter().filter(|call| call["tag"].is_number()).collect();
    assert!(calls.iter().all(|call| call["line"] == call["tag"]), "{calls:#?}");
    let callers = calls.iter().map(|call| call["caller"].as_str().unwrap().rsplit('.').next().unwrap());
    let callers: BTreeSet<&str> = callers.collect();
    assert!(callers.is_superset(&["hot", "method", "generator", "<lambda>", "<module>"].into()), "{callers:?}");
    assert_eq!(site.tasks("-c")[0]["communicator"]["origin"]["line"], line_of(SCRIPT, "made here"));
}

#[test]
fn returned_calls_and_origins_have_their_lines() {
    assert_has_its_lines("python3".as_ref(), "mpi4py");
}

/// The shim reads the interpreter's frames, which each release lays out differently.
#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn on_every_release() {
    for minor in 9..=14 {
        println!("Python 3.{minor}");
        assert_has_its_lines(
            &installed(&format!("python-3.{minor}")).join("bin/python3"),
            &format!("mpi4py-3.{minor}"),
        );
    }
}
