//! Many short jobs, some of them killed, leave nothing behind and make nothing grow.

use std::fs;
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Job, MPITASK, Mpi, Site, Terminal, eventually};

/// The shim and its stamp, the key, two stamps, five folders and two node ids.
const MOST_FILES: usize = 2 + 1 + 2 + 5 + 2;
/// Only the jobs of which something is killed may be kept.
const MOST_KEPT: usize = 40;

fn files(folder: &Path) -> Vec<String> {
    let below = |entry: fs::DirEntry| {
        let inside = if entry.file_type().is_ok_and(|it| it.is_dir()) { files(&entry.path()) } else { Vec::new() };
        inside.into_iter().chain([entry.path().display().to_string()])
    };
    fs::read_dir(folder).into_iter().flatten().flatten().flat_map(below).collect()
}

#[test]
fn many_jobs_leave_nothing_behind() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let program = mpi.compile("programs/brief.c");
    let mut top = Terminal::top(&site, "--interval 0.2");
    top.await_text("no job is running yet");
    let top_pid = site.processes()[0].0;
    let descriptors = || fs::read_dir(format!("/proc/{top_pid}/fd")).unwrap().count();
    let before = descriptors();
    let others = || site.processes().into_iter().filter(|(pid, _)| *pid != top_pid).collect::<Vec<_>>();

    for number in 0..200 {
        // What is killed: a rank, the daemon, the watchdog, or all at once.
        let victim = [(1, "/brief"), (11, " agentd "), (21, " watch "), (31, "")]
            .into_iter()
            .find(|(turn, _)| number % 40 / 2 == turn / 2);
        let mut command = site.command(MPITASK);
        command
            .arg(if victim.is_some() && number % 2 == 1 { "watch" } else { "run" })
            .arg(mpi.tool("mpiexec"))
            .args(["-n", "2"]);
        let mut job = Job::start(command.arg(&program).args(victim.map(|_| "wait")));
        if let Some((_, victim)) = victim {
            job.await_output("ready");
            eventually(|| site.daemons(), |daemons| !daemons.is_empty());
            let is_victim =
                |(_, line): &&(i32, String)| line.contains(victim) && (victim != "/brief" || !line.contains("mpiexec"));
            others().iter().filter(is_victim).for_each(|(pid, _)| _ = kill(Pid::from_raw(*pid), Signal::SIGKILL));
            job.close_input();
        }
        let reply = job.finish();
        assert!(victim.is_some() || reply.status == Some(0) && reply.stderr.is_empty(), "{reply:#?}");
        if victim.is_some() {
            eventually(others, Vec::is_empty);
            // A killed daemon stays listed until a command asks it, which `top` does only for the job that it shows.
            site.view("");
        }
    }
    eventually(others, Vec::is_empty);
    // A daemon that is killed as it lists itself leaves a file, which is removed only when it is old.
    let age = r#"find "$MPITASK_DIR/jobs" -exec touch -d '1 hour ago' {} +"#;
    assert!(site.command("sh").args(["-c", age]).status().unwrap().success());
    site.view("jobs");
    site.view("watch true");
    let crashes = site.state.join("crashes");
    let is_in_crashes =
        |file: &String| std::path::Path::new(file).parent().is_some_and(|folder| folder.starts_with(&crashes));
    eventually(|| files(&site.state), |files| files.iter().filter(|file| !is_in_crashes(file)).count() <= MOST_FILES);
    assert!(fs::read_dir(&crashes).unwrap().count() <= MOST_KEPT);
    eventually(descriptors, |now| *now <= before);
    top.press("q");
    assert_eq!(top.finish().code(), Some(0));
}
