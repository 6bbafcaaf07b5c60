//! Programs that reach MPI through something else: another language's binding, or a PMPI tool.

use std::path::Path;

use crate::support::{Job, Mpi, Site, eventually, installed, line_of, repository, squeezed, test_each_family};

/// The rows of `msg`, which must be sure of them.
#[track_caller]
fn unreceived(site: &Site) -> Vec<String> {
    let reply = site.mpitask("msg");
    assert_eq!(reply.stderr, "");
    squeezed(&reply.stdout).split_off(1)
}

/// Each call of a rank's history, as `Function:line`.
fn history(site: &Site, rank: &str) -> Vec<String> {
    let calls = site.tasks(&format!("--history {rank}")).remove(0)["history"].as_array().unwrap().clone();
    calls.iter().map(|call| format!("{}:{}", &call["function"].as_str().unwrap()[4..], call["line"])).collect()
}

test_each_family!(cpp, Mpi::both());
fn cpp(mpi: Mpi) {
    let source = "programs/classes.cpp";
    let site = Site::new();
    let _job = site.start(&mpi, 2, source, &[]);
    site.await_rows(&["0/0 classes Recv 1/1 3 WORLD 6 DOUBLE", "1/1 classes Barrier WORLD*"]);
    let tasks = site.tasks("");
    assert_eq!(tasks[0]["caller"], "halo::Exchange<double>::receive(int)");
    assert!(tasks[0]["line"] == line_of(source, "MPI_Recv") && tasks[1]["line"] == line_of(source, "MPI_Barrier"));
}

fn fortran(binding: &str) {
    let source = "programs/fortran.F90";
    let at = |function: &str, marker: &str| format!("{function}:{}", line_of(source, marker));
    let named = |function: &str| at(function, &format!("MPI_{function}("));
    let mut calls = ["Allreduce", "Irecv", "Waitall", "Irecv", "Waitall"].map(named).to_vec();
    calls.extend([at("Irecv", "never sent"), named("Issend"), at("Waitall", "hangs")]);
    // Intel MPI has `mpi_f08` only for Intel's compilers.
    for mpi in Mpi::with_fortran().filter(|mpi| mpi.name != "intel" || binding != "-DUSE_MPI_F08") {
        let site = Site::new();
        let program = mpi.compile_with(source, &["-g", "-fallow-argument-mismatch", binding]);
        let _job = Job::start(&mut site.monitored(&mpi, 2, &program));
        site.await_rows(&["0/0 fortran Waitall", "1/1 fortran Recv 0/0 7 WORLD 3 INTEGER"]);
        // gfortran 12 itself gives wrong lines to some of the five calls before these.
        eventually(|| history(&site, "r0"), |seen| seen.get(5..) == Some(&calls));
        assert_eq!(history(&site, "r1").last(), Some(&named("Recv")));
        let requests = [
            format!("waits for Irecv from 1/1 tag 5, 4 x pair, on copy fortran.F90:{}", line_of(source, "never sent")),
            format!("waits for Issend to 1/1 tag 6, 8 x INTEGER, on copy fortran.F90:{}", line_of(source, "Issend")),
        ];
        assert_eq!(squeezed(&site.view("-l r0"))[2..], requests);
        assert_eq!(unreceived(&site), ["1/1 0/0 3 copy 1 INTEGER n0,#0", "0/0 1/1 6 copy 8 INTEGER n0,#1"]);
    }
}

#[test]
#[ignore = "needs Debian's packages"]
fn fortran_mpif_h() {
    fortran("-DMPIF_H");
}

#[test]
#[ignore = "needs Debian's packages"]
fn fortran_use_mpi() {
    fortran("-DUSE_MPI");
}

#[test]
#[ignore = "needs Debian's packages"]
fn fortran_use_mpi_f08() {
    fortran("-DUSE_MPI_F08");
}

#[track_caller]
fn assert_python_hangs(site: &Site, mpi: &Mpi, job: &Job, major: u32) {
    assert_eq!(job.await_line("mpi4py "), format!("{major} sum 3"));
    let receive = if mpi.is_open_mpi() { "Recv" } else { "Recv_c" };
    site.await_rows(&[&format!("0/0 hang.py {receive} 1/1 4 all 5 DOUBLE"), "1/1 hang.py Mprobe 0/0 5 all"]);
    assert_eq!(unreceived(site), ["0/0 1/1 3 all 2 INT n0,#0"]);
}

#[test]
#[ignore = "needs Debian's packages"]
fn mpi4py_3() {
    let (site, mpi) = (Site::new(), Mpi::named("openmpi"));
    let job =
        Job::start(site.monitored(&mpi, 2, "/usr/bin/python3".as_ref()).arg(repository("tests/programs/hang.py")));
    assert_python_hangs(&site, &mpi, &job, 3);
}

fn start_mpi4py_4(site: &Site, mpi: &Mpi, arguments: &[&str]) -> Job {
    let mut command = site.monitored(mpi, 2, "python3".as_ref());
    command.arg(repository("tests/programs/hang.py")).args(arguments);
    Job::start(command.env("PYTHONPATH", installed("mpi4py")).env("MPI4PY_LIBMPI", mpi.library()))
}

test_each_family!(mpi4py_4, Mpi::for_mpi4py_wheel());
fn mpi4py_4(mpi: Mpi) {
    let site = Site::new();
    assert_python_hangs(&site, &mpi, &start_mpi4py_4(&site, &mpi, &[]), 4);
}

#[test]
fn mpi4py_with_only_a_session() {
    let (site, mpi) = (Site::new(), Mpi::wheel("mpich5"));
    assert_python_hangs(&site, &mpi, &start_mpi4py_4(&site, &mpi, &["session"]), 4);
}

#[test]
fn ctypes() {
    let (site, mpi) = (Site::new(), Mpi::wheel("mpich5"));
    let script = repository("tests/programs/by_ctypes.py");
    let _job = Job::start(site.monitored(&mpi, 1, "python3".as_ref()).arg(script).arg(mpi.library()));
    site.await_rows(&["0/0 by_ctypes.py Recv 0/0 7 WORLD 1 INT"]);
}

/// Runs `program` with `tool` after the shim or before it.
fn start_with_tool(site: &Site, mpi: &Mpi, tool: &Path, is_first: bool, program: &Path) -> Job {
    let script =
        if is_first { r#"LD_PRELOAD="$0:$LD_PRELOAD" exec "$1""# } else { r#"LD_PRELOAD="$LD_PRELOAD:$0" exec "$1""# };
    Job::start(site.monitored(mpi, 2, "sh".as_ref()).args(["-c", script]).arg(tool).arg(program))
}

test_each_family!(beside_another_pmpi_tool_in_either_order, Mpi::both());
fn beside_another_pmpi_tool_in_either_order(mpi: Mpi) {
    let source = "programs/profiled.c";
    let first = line_of(source, "requests[0]");
    let calls = [("Isend", 0), ("Waitall", 1), ("Isend", 3), ("Isend", 3), ("Irecv", 4), ("Waitall", 5)];
    let calls = calls.map(|(function, later)| format!("{function}:{}", first + later));
    // Optimized, its `MPI_Irecv` ends in a tail call.
    for (flag, is_first) in ["-O0", "-O2", "-DBY_NEXT"].into_iter().flat_map(|it| [(it, false), (it, true)]) {
        println!("{flag}, tool first: {is_first}");
        let site = Site::new();
        let tool = mpi.compile_with("programs/tool.c", &["-g", flag, "-shared", "-fPIC"]);
        let job = start_with_tool(&site, &mpi, &tool, is_first, &mpi.compile(source));
        job.await_line("tool saw 3 sends, 1 receives, 2 waits");
        site.await_rows(&["0/0 profiled Waitall", "1/1 profiled Barrier WORLD*"]);
        eventually(|| history(&site, "r0"), |seen| seen[1..] == calls);
        assert_eq!(unreceived(&site), ["0/0 1/1 1 WORLD 1 INT n0,#0"]);
    }
}

#[test]
#[ignore = "needs Debian's packages"]
fn fortran_beside_another_pmpi_tool() {
    // Only MPICH's bindings call the `MPI_` names, so that a tool in C sees them.
    let (mpi, source) = (Mpi::named("mpich"), "programs/fortran.F90");
    let tool = mpi.compile_with("programs/tool.c", &["-g", "-O2", "-shared", "-fPIC"]);
    for is_first in [false, true] {
        let site = Site::new();
        let job = start_with_tool(&site, &mpi, &tool, is_first, &mpi.compile_with(source, &["-g", "-DUSE_MPI"]));
        job.await_line("tool saw 0 sends, 3 receives, 3 waits");
        let last = format!("Waitall:{}", line_of(source, "hangs"));
        eventually(|| history(&site, "r0"), |seen| seen.len() == 13 && seen[12] == last);
    }
}
