//! However a program loads MPI and finds its functions, it gets what it would without us, and its calls are seen.

use std::path::PathBuf;

use mpitask_protocol::calls::Function;

use crate::support::{Job, MPITASK, Mpi, Reply, Site, TITLE, eventually, line_of, squeezed, test_each_family};

const LIBRARY: [&str; 3] = ["-g", "-shared", "-fPIC"];
/// Leaves out the MPI that `mpicc` adds.
const WITHOUT_MPI: &str = "-Wl,--as-needed";

test_each_family!(calls_through_the_librarys_own_handle_are_recorded, Mpi::all());
fn calls_through_the_librarys_own_handle_are_recorded(mpi: Mpi) {
    let source = "programs/by_handle.c";
    let library = match mpi.name.as_str() {
        "mpich" => "libmpich.so.12",
        "abi" => "libmpi_abi.so.1",
        _ if mpi.is_open_mpi() => "libmpi.so.40",
        _ => "libmpi.so.12",
    };
    let (site, program) = (Site::new(), mpi.compile_with(source, &["-g", "-Wl,--no-as-needed"]));
    let _job = Job::start(site.monitored(&mpi, 1, &program).arg(library));
    site.await_rows(&["0/0 by_handle Probe 0/0 3 WORLD"]);
    assert_eq!(site.tasks("")[0]["line"], line_of(source, "hangs"));
    assert_eq!(squeezed(&site.view("msg"))[1..], ["0/0 0/0 1 WORLD 1 INT n0,#0", "0/0 0/0 2 WORLD 1 INT n0,#1"]);
}

test_each_family!(a_plugin_that_prefers_its_own_symbols_is_recorded, Mpi::both());
fn a_plugin_that_prefers_its_own_symbols_is_recorded(mpi: Mpi) {
    let (site, plugin) = (Site::new(), mpi.compile_with("programs/plugin.c", &LIBRARY));
    let host = mpi.compile_with("programs/plugins.c", &[WITHOUT_MPI, "-DFLAGS=RTLD_DEEPBIND"]);
    let _job = Job::start(site.monitored(&mpi, 1, &host).arg(plugin));
    site.await_rows(&[format!("0/0 plugins {} 0/0 8 SELF 2 INT", if mpi.is_open_mpi() { "Recv" } else { "Recv_c" })]);
}

#[test]
fn a_plugin_at_the_address_of_an_unloaded_one_has_its_own_lines() {
    let (site, mpi) = (Site::new(), Mpi::wheel("mpich5"));
    let plugins = ["programs/brief_plugin.c", "programs/plugin.c"].map(|source| mpi.compile_with(source, &LIBRARY));
    let job = Job::start(site.monitored(&mpi, 1, &mpi.compile("programs/reloads.c")).args(plugins));
    assert_eq!(job.await_line("plugin 1"), job.await_line("plugin 2"));
    assert_eq!(site.await_all_in(1, "MPI_Recv_c")[0]["line"], line_of("programs/plugin.c", "/* large */"));
}

#[test]
fn a_program_without_mpi_finds_none() {
    let site = Site::new();
    let program = Mpi::any().compile_with("programs/without_mpi.c", &[WITHOUT_MPI]);
    let names = Function::all().flat_map(|function| ["", "P"].map(|via| [via, function.name()].concat()));
    let reply = Reply::from(site.command(MPITASK).arg("run").arg(program).args(names).output().unwrap());
    assert_eq!(reply, Reply { status: Some(0), stdout: "weak 0 0\n".to_owned(), stderr: String::new() });
}

/// Runs a plugin of each MPI in one process, of which `listed` is the one that must be monitored.
fn two_libraries(first: &str, second: &str, listed: &Mpi, output: &str) {
    let (site, host) = (Site::new(), Mpi::any().compile_with("programs/plugins.c", &[WITHOUT_MPI]));
    let mut job = Job::start(site.command(MPITASK).arg("run").arg(host).args([first, second]));
    job.await_line("done");
    let task = eventually(|| site.tasks("--history"), |tasks| tasks.len() == 1).remove(0);
    let calls: Vec<_> = task["history"].as_array().unwrap().iter().map(|call| &call["function"]).collect();
    assert_eq!(calls, ["MPI_Init", "MPI_Allreduce", "MPI_Finalize"], "on {}", listed.name);
    job.go();
    let reply = job.finish();
    assert_eq!((reply.status, reply.stdout.as_str()), (Some(0), output), "{reply:#?}");
}

fn whole_plugin(mpi: &Mpi) -> String {
    mpi.compile_with("programs/whole_plugin.c", &LIBRARY).display().to_string()
}

#[test]
fn a_second_mpi_gets_its_own_calls() {
    let [open_mpi, mpich] = ["openmpi5", "mpich5"].map(Mpi::wheel);
    let [of_open_mpi, of_mpich] = [&open_mpi, &mpich].map(whole_plugin);
    two_libraries(&of_mpich, &of_open_mpi, &mpich, "MPIC sums to 7\nOpen sums to 7\ndone\n");
    two_libraries(&of_open_mpi, &of_mpich, &open_mpi, "Open sums to 7\nMPIC sums to 7\ndone\n");
}

#[test]
fn an_mpi_that_is_unloaded_unused_makes_way() {
    let [open_mpi, mpich] = ["openmpi5", "mpich5"].map(Mpi::wheel);
    two_libraries(&format!("-{}", whole_plugin(&open_mpi)), &whole_plugin(&mpich), &mpich, "MPIC sums to 7\ndone\n");
}

#[test]
fn a_program_that_is_built_for_gprof_is_monitored_and_profiled() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let mut job = Job::start(site.monitored(&mpi, 2, &mpi.compile_with("programs/finishes.c", &["-pg"])).arg("0"));
    site.await_rows(&["0 finishes <running>", "1/0 finishes Barrier <n>*"]);
    job.go();
    assert_eq!(job.finish().status, Some(0));
    assert!(site.scratch.path().join("gmon.out").exists());
}

fn refusing(flag: &str) -> PathBuf {
    Mpi::any().compile_with("programs/refusing.c", &["-shared", "-fPIC", WITHOUT_MPI, flag])
}

test_each_family!(a_deadlock_is_certain_without_writes_to_proc_self_mem, Mpi::both());
fn a_deadlock_is_certain_without_writes_to_proc_self_mem(mpi: Mpi) {
    let (site, program) = (Site::new(), mpi.compile_with("lam/programs/trivial.c", &["-g", "-Wl,-z,now"]));
    let _job = Job::start(site.monitored(&mpi, 2, &program).env("LD_PRELOAD", refusing("-g")));
    eventually(|| site.why(""), |answer| answer["certain"] == true);
}

#[test]
fn a_library_that_cannot_be_patched_runs_unmonitored_and_mpitask_says_why() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let mut command = site.monitored(&mpi, 2, &mpi.compile("programs/finishes.c"));
    let mut job = Job::start(command.arg("0").env("LD_PRELOAD", refusing("-DNO_MPROTECT")));
    job.await_line("started");
    let reply = site.mpitask("");
    assert!(reply.stdout == TITLE && reply.stderr.contains("unmonitored: the system forbids patching"), "{reply:#?}");
    job.go();
    let reply = job.finish();
    // UCX patches libraries too, and complains first.
    assert!(reply.status == Some(0) && reply.stdout.ends_with("started\nsum 1000, 0 children\n"), "{reply:#?}");
}
