//! `mpitask stack`, and the frames that `why`, `top` and `watch` take from stacks.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{
    Job, MPITASK, Mpi, Reply, Site, Terminal, eventually, installed, line_of, repository, squeezed, test_each_family,
};

const LOST: &str = "programs/lost.c";

/// What `why` says of rank 1, once it has found it in `function`.
#[track_caller]
fn await_straggler(site: &Site, function: &str) -> Value {
    let outside = || site.why("")["findings"][0]["outside"][0].clone();
    eventually(outside, |outside| outside["rank"] == 1 && outside["caller"] == function)
}

fn place(source: &str, marker: &str) -> String {
    format!("{}:{}", source.rsplit('/').next().unwrap(), line_of(source, marker))
}

#[test]
fn a_straggler_in_c_has_its_line_and_comes_first_in_the_tree() {
    for (mpi, level) in Mpi::newest().map(Mpi::spinning).zip(["-O0", "-O2"].into_iter().cycle()) {
        let site = Site::new();
        let _job = Job::start(site.monitored(&mpi, 4, &mpi.compile_with(LOST, &["-g", level])).arg("computing"));
        let outside = await_straggler(&site, "relax");
        assert_eq!((&outside["line"], &outside["doing"]), (&json!(line_of(LOST, "/* computing")), &json!("computing")));
        assert!(site.view("why").contains(&format!("now in relax  {}", place(LOST, "/* computing"))));
        let expected = [
            "lost (4 ranks, 1 node)".to_owned(),
            "RANKS FUNCTION SOURCE".to_owned(),
            format!("1 +- main {}", place(LOST, "calls wander")),
            format!("| wander {}", place(LOST, "calls solve")),
            format!("| solve {}", place(LOST, "calls relax")),
            format!("| relax {}", place(LOST, "/* computing")),
            format!("0,2-3 `- main {}", place(LOST, "MPI_Allreduce")),
            "MPI_Allreduce".to_owned(),
        ];
        eventually(|| squeezed(&site.view("stack")), |tree| *tree == expected);
    }
}

#[test]
fn selectors_json_saved_files_and_top_have_the_stacks() {
    let site = Site::new();
    let job = site.start(&Mpi::any(), 3, LOST, &["reading"]);
    let outside = await_straggler(&site, "wander");
    assert_eq!((&outside["doing"], &outside["system_call"]), (&json!("sleeping"), &json!("read")));
    assert!(outside["system_call_on"].as_str().unwrap().ends_with("/input"), "{outside}");
    let stacks = site.json("stack r0,2")["jobs"][0]["stacks"].clone();
    assert_eq!((stacks.as_array().unwrap().len(), &stacks[0]["ranks"]), (1, &json!([0, 2])));
    assert_eq!(
        (&stacks[0]["frames"][0]["own"], &stacks[0]["frames"][1]["function"]),
        (&json!(true), &json!("MPI_Allreduce"))
    );
    assert!(site.view("stack -l r0").contains("__libc_start_main"));

    let mut top = Terminal::top(&site, "--interval 0.2");
    top.await_text(&format!("{} · wander", place(LOST, "/* reading"))).await_text("converged = read(");
    top.press("\r").await_text("Stack").await_text("sleeping in read").press("q");
    assert_eq!(top.finish().code(), Some(0));
    let live = site.view("stack");
    site.view("save hang.json");
    drop(job);
    assert_eq!(site.view("stack --from hang.json"), live);
    assert_eq!(site.why("--from hang.json")["findings"][0]["outside"][0], outside);
}

#[test]
fn the_thread_that_computes_and_a_rank_before_init_are_found() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let job = site.start(&mpi, 2, LOST, &["thread"]);
    await_straggler(&site, "relax");
    assert!(site.view("stack").contains("(another thread)"));
    drop(job);
    let job = site.start(&mpi, 2, LOST, &["sleeping-thread"]);
    await_straggler(&site, "doze");
    assert!(site.view("why").contains("now in wander"));
    drop(job);
    let job = site.start(&mpi, 2, LOST, &["sleeping"]);
    await_straggler(&site, "wander");
    assert_eq!(await_straggler(&site, "wander")["system_call"], "clock_nanosleep");
    drop(job);
    let _job = site.start(&mpi, 2, LOST, &["late"]);
    let sleeping = place(LOST, "/* sleeping");
    eventually(
        || site.view("stack"),
        |tree| tree.starts_with("lost (2 ranks") && tree.contains("MPI_Init") && tree.contains(&sleeping),
    );
}

#[test]
#[ignore = "needs Debian's compilers"]
fn a_straggler_in_fortran_or_cpp_has_its_line_and_its_name() {
    let programs = [
        ("programs/lost_in_module.f90", "solver::relax", "! computing"),
        ("programs/lost_in_class.cpp", "mesh::Grid<double>::refine", "// sleeping"),
    ];
    for (mpi, (source, function, marker)) in Mpi::with_fortran().zip(programs) {
        let site = Site::new();
        let _job = site.start(&mpi, 2, source, &[]);
        assert_eq!(await_straggler(&site, function)["line"], line_of(source, marker));
        let tree = site.view("stack");
        assert!(tree.contains(function) && tree.contains("MPI_Barrier"), "{tree}");
    }
}

#[test]
fn a_straggler_in_python_has_its_line_and_so_have_those_that_wait() {
    let (site, mpi, script) = (Site::new(), Mpi::wheel("mpich5"), "programs/lost.py");
    let mut command = site.monitored(&mpi, 3, "python3".as_ref());
    command
        .arg(repository("tests").join(script))
        .env("PYTHONPATH", installed("mpi4py"))
        .env("MPI4PY_LIBMPI", mpi.library());
    let _job = Job::start(&mut command);
    assert_eq!(await_straggler(&site, "relax")["line"], line_of(script, "time.sleep"));
    let waiting = format!("({}) for rank 1", place(script, "allreduce"));
    eventually(|| site.view("why"), |report| report.contains("| time.sleep(1000)") && report.contains(&waiting));
    assert_eq!(squeezed(&site.view("stack"))[2], format!("1 +- <module> {}", place(script, "calls relax")));
}

#[test]
#[ignore = "needs Debian's h5py"]
fn a_collective_write_that_one_rank_skips_is_shown_in_the_script() {
    let (site, script) = (Site::new(), "programs/skipped_write.py");
    let mut watch = site.command(MPITASK);
    watch.args(["watch", "--stall", "2", "--save", "hang.json", "mpiexec.openmpi", "-n", "3", "/usr/bin/python3"]);
    let reply = Job::start(watch.arg(repository("tests").join(script))).finish();
    let write = format!("{}  (in H5Dwrite)", place(script, "field[world.rank]"));
    assert!(reply.status == Some(3) && reply.stderr.contains(&write), "{reply:#?}");
    let finding = &site.why("--from hang.json")["findings"][0];
    assert_eq!((&finding["kind"], &finding["ranks"]), (&json!("collective-missing"), &json!([2])));
    let line = |site: &Value| json!([site["rank"], site["line"], site["via"]]);
    let (write, barrier) = (line_of(script, "field[world.rank]"), line_of(script, "Barrier"));
    let lines: Value = finding["sites"].as_array().unwrap().iter().map(line).collect();
    assert_eq!(lines, json!([[0, write, "H5Dwrite"], [1, write, "H5Dwrite"], [2, barrier, null]]));
}

test_each_family!(sixteen_ranks_without_the_shim_have_stacks_and_one_differs, Mpi::both());
fn sixteen_ranks_without_the_shim_have_stacks_and_one_differs(mpi: Mpi) {
    let site = Site::new();
    let _job = Job::start(site.mpiexec(&mpi, 16).arg(mpi.compile(LOST)).arg("sleeping"));
    let others: Vec<u32> = (0..16).filter(|rank| *rank != 1).collect();
    let answer = eventually(
        || site.why(""),
        |answer| answer["places"][1]["ranks"] == json!(others) && answer["places"][1]["function"] == "MPI_Allreduce",
    );
    assert_eq!((&answer["verdict"], &answer["monitored"]), (&json!("unknown"), &json!(0)));
    let odd = &answer["places"][0];
    assert_eq!(
        (&odd["ranks"], &odd["function"], &odd["line"]),
        (&json!([1]), &Value::Null, &json!(line_of(LOST, "/* sleeping")))
    );
    let [table, why, stack] = ["", "why", "stack"].map(|view| site.mpitask(view));
    for reply in [&table, &why, &stack] {
        assert!(
            reply.status == Some(0) && reply.stderr.contains("lost (ranks 0-15) was started without"),
            "{reply:#?}"
        );
    }
    assert_eq!(table.stdout, crate::support::TITLE);
    let lines = squeezed(&why.stdout);
    assert_eq!(lines[2], "Likely: Rank 1 keeps 15 ranks waiting: it is outside MPI.", "{why:#?}");
    assert_eq!(lines[3], format!("rank 1 now in wander {} (in sleep)", place(LOST, "/* sleeping")), "{why:#?}");
    assert!(
        squeezed(&stack.stdout).contains(&format!("0,2-15 `- main {}", place(LOST, "MPI_Allreduce"))),
        "{stack:#?}"
    );
}

fn status_of(pid: &Value, field: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(field)).unwrap().trim().to_owned()
}

/// A tracer takes the stacks of `fragile.c` over and over, and is killed after each of `counts`, or else runs out.
fn assert_unnoticed(arguments: &[&str], counts: impl Iterator<Item = usize>) {
    const REPEATS: usize = 50;
    let site = Site::new();
    let mut job = site.start(&Mpi::any(), 1, "programs/fragile.c", arguments);
    job.await_output("ready");
    let pid = eventually(|| site.tasks(""), |tasks| tasks.len() == 1)[0]["pid"].clone();
    eventually(|| site.view("stack"), |tree| tree.contains(&place("programs/fragile.c", "/* writing")));
    let targets = json!(vec![json!({"pid": pid, "spared": [], "in_mpi": [], "wants_calls": false}); REPEATS]);
    fs::write(site.scratch.path().join("targets"), targets.to_string()).unwrap();
    for count in counts {
        let tracer = Job::start(site.command("sh").args(["-c", r#"exec "$0" tracer < targets"#, MPITASK]));
        eventually(|| tracer.output().lines().count(), |done| *done >= count.min(REPEATS));
        tracer.signal(Signal::SIGKILL);
        tracer.finish();
    }
    job.go();
    assert_eq!(job.finish(), Reply { status: Some(0), stdout: "ready\n".to_owned(), stderr: String::new() });
}

#[test]
fn no_system_call_fails_and_no_signal_is_lost() {
    assert_unnoticed(&["polling"], [usize::MAX].into_iter());
}

#[test]
fn a_large_transfer_is_not_cut_short() {
    let site = Site::new();
    for (arguments, status, said) in [(&[][..], 1, "a pause could cut short"), (&["pipe"], 0, "")] {
        let mut job = site.start(&Mpi::any(), 1, "programs/streaming.c", arguments);
        job.await_output("ready");
        eventually(|| site.tasks(""), |tasks| tasks.len() == 1);
        for _ in 0..4 {
            let reply = site.mpitask("stack");
            assert!(reply.status == Some(status) && reply.stderr.contains(said), "{reply:#?}");
        }
        job.go();
        assert_eq!(job.finish().status, Some(0));
    }
}

/// The rank then shows so little of itself that it could be taken for one that computes.
#[test]
fn nor_is_it_on_a_crowded_cpu() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let allowed = nix::sched::sched_getaffinity(Pid::this()).unwrap();
    let cpu = (0..).find(|cpu| allowed.is_set(*cpu).unwrap()).unwrap().to_string();
    let mut command = site.mpiexec(&mpi, 1);
    let mut job =
        Job::start(command.args(["taskset", "-c", &cpu, MPITASK, "run"]).arg(mpi.compile("programs/streaming.c")));
    job.await_output("ready");
    let pid = eventually(|| site.tasks(""), |tasks| tasks.len() == 1)[0]["pid"].to_string();
    // Only the main thread, which then has the CPU when the other two leave it some.
    assert!(site.command("renice").args(["-n", "15", "-p", &pid]).output().unwrap().status.success());
    for _ in 0..2 {
        let reply = site.mpitask("stack");
        assert!(reply.stderr.contains("a pause could cut short"), "{reply:#?}");
    }
    job.go();
    assert_eq!(job.finish().status, Some(0));
}

#[test]
fn a_rank_resumes_whenever_the_tracer_is_killed() {
    assert_unnoticed(&[], 1..=15);
}

#[test]
fn a_stopped_rank_has_a_stack_and_stays_stopped() {
    let site = Site::new();
    let _job = site.start(&Mpi::any(), 2, LOST, &["computing"]);
    await_straggler(&site, "relax");
    let pid = site.tasks("r1")[0]["pid"].clone();
    kill(Pid::from_raw(pid.as_i64().unwrap() as i32), Signal::SIGSTOP).unwrap();
    eventually(|| site.view("why"), |report| report.contains("is stopped") && report.contains("now in relax"));
    eventually(|| status_of(&pid, "State:"), |state| state.starts_with('T'));
    assert_eq!(status_of(&pid, "TracerPid:"), "0");
}

#[test]
#[ignore = "needs root, and strace"]
fn a_refusal_says_why_and_what_to_do() {
    // Another user may not be able to read the library of naps.
    let (site, mpi) = (Site::new(), Mpi::named("mpich").spinning());
    let folder = site.scratch.path();
    fs::set_permissions(folder, fs::Permissions::from_mode(0o777)).unwrap();
    fs::copy(MPITASK, folder.join("mpitask")).unwrap();
    fs::copy(mpi.compile(LOST), folder.join("lost")).unwrap();
    let as_nobody = |line: &str| {
        let mut command = site.command("sh");
        command.args(["-c", &format!("exec {line}")]).uid(65534).gid(65534);
        command
    };
    let stack = || Reply::from(as_nobody("./mpitask stack").output().unwrap());
    for (line, reason) in [
        (
            "./mpitask run ./lost hidden",
            "no stack of rank 1: ptrace is refused, since the process is not dumpable; make",
        ),
        ("strace -o /dev/null -e trace=none ./mpitask run ./lost computing", "ptrace is refused, since strace (pid"),
    ] {
        let _job = Job::start(&mut as_nobody(&format!("mpiexec.mpich -n 2 {line}")));
        eventually(stack, |reply| reply.status == Some(1) && reply.stderr.contains(reason));
    }
}

#[test]
#[ignore = "needs strace"]
fn watch_and_why_pause_no_rank_of_a_job_that_progresses() {
    let (site, mpi) = (Site::new(), Mpi::named("mpich"));
    // A daemon would have to start the tracer, and strace follows it.
    let mut strace = site.command("strace");
    strace.args([
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=execve",
        "-o",
        "calls",
        MPITASK,
        "watch",
        "--stall",
        "1",
        "mpiexec.mpich",
        "-n",
        "2",
    ]);
    let job = Job::start(strace.arg(mpi.compile("programs/across.c")).arg("over"));
    job.await_output("ready");
    let tracers = || fs::read_to_string(site.scratch.path().join("calls")).unwrap().matches(r#""tracer""#).count();
    let age = |job: &Value| {
        std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() - job["started"].as_f64().unwrap_or(f64::MAX)
    };
    eventually(|| site.why(""), |answer| age(answer) > 2.5);
    assert_eq!(tracers(), 0);
    site.mpitask("stack");
    assert_eq!(tracers(), 1);
    fs::write(site.scratch.path().join("over"), "").unwrap();
    assert_eq!(job.finish().status, Some(0));
}
