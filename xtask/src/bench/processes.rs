//! A job of many ranks, and the CPU time and memory of a process.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use crate::mpi::Mpi;

const CPU_SPAN: Duration = Duration::from_secs(30);

/// Ended when dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = kill(Pid::from_raw(self.0.id() as i32), Signal::SIGTERM);
        let _ = self.0.wait();
    }
}

/// What the command prints, if it succeeds. Benchmarks set a command's user and terminal, which xshell cannot.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {program}"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{program} failed ({}):\n{stdout}{stderr}", output.status);
    Ok(stdout.into_owned())
}

pub fn cpu_time(pid: u32) -> Result<Duration> {
    Ok(clock_getcpuclockid(Pid::from_raw(pid as i32))?.now()?.into())
}

/// The share of a core that each of `pids` takes, in percent.
pub fn percent<const N: usize>(pids: [u32; N]) -> Result<Vec<f64>> {
    let used = |pid: &u32| cpu_time(*pid);
    let before = pids.iter().map(used).collect::<Result<Vec<_>>>()?;
    sleep(CPU_SPAN);
    pids.iter().zip(before).map(|(pid, before)| Ok((used(pid)? - before).div_duration_f64(CPU_SPAN) * 100.0)).collect()
}

pub fn megabytes(pid: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("it has ended")?;
    Ok(resident.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}

fn daemon_of(job: &str) -> Option<u32> {
    let is_daemon = |pid: &u32| {
        fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.contains(&format!("agentd\0{job}")))
    };
    fs::read_dir("/proc").ok()?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).find(is_daemon)
}

/// The pids of the processes of `program`.
pub fn running(program: &Path) -> Result<Vec<String>> {
    let runs_program = |entry: &fs::DirEntry| fs::read_link(entry.path().join("exe")).is_ok_and(|its| its == program);
    Ok(fs::read_dir("/proc")?
        .flatten()
        .filter(runs_program)
        .map(|entry| entry.file_name().display().to_string())
        .collect())
}

fn view(mpitask: &Path, scratch: &Path, word: &str) -> Result<String> {
    Ok(String::from_utf8(Command::new(mpitask).arg(word).env("MPITASK_DIR", scratch).output()?.stdout)?)
}

/// As [`launch`], monitored. Also gives the daemon's pid.
pub fn start_job(
    mpitask: &Path,
    mpi: &Mpi,
    scratch: &Path,
    name: &str,
    ranks: usize,
    is_ready: impl Fn(&str) -> bool,
) -> Result<(Running, u32)> {
    let job = launch(mpitask, Some(mpitask), mpi, scratch, name, ranks, is_ready)?;
    let daemon = view(mpitask, scratch, "jobs")?.lines().nth(1).and_then(|row| daemon_of(row.split(' ').next()?));
    Ok((job, daemon.context("the job has no daemon")?))
}

/// Runs `tests/programs/NAME.c`, under `wrapper run` if that is given, until `is_ready` takes what `mpitask why` prints.
pub fn launch(
    mpitask: &Path,
    wrapper: Option<&Path>,
    mpi: &Mpi,
    scratch: &Path,
    name: &str,
    ranks: usize,
    is_ready: impl Fn(&str) -> bool,
) -> Result<Running> {
    let program = mpi.compile(&format!("programs/{name}.c"), &["-g"], scratch)?;
    let mut launch = mpi.crowd(ranks);
    launch.args(wrapper).args(wrapper.map(|_| "run")).arg(&program).env("MPITASK_DIR", scratch);
    let job = Running(launch.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
    let deadline = Instant::now() + Duration::from_secs(300);
    while !is_ready(&view(mpitask, scratch, "why")?) {
        ensure!(Instant::now() < deadline, "the job did not reach its hang");
        sleep(Duration::from_secs(1));
    }
    Ok(job)
}

/// On a terminal that nobody looks at.
pub fn top(mpitask: &Path, scratch: &Path, interval: &str) -> Result<Running> {
    let pty = openpty(&Winsize { ws_row: 50, ws_col: 160, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
    let mut top = Command::new("setsid");
    top.arg("--ctty").arg(mpitask).args(["top", "--interval", interval]);
    top.env("MPITASK_DIR", scratch).envs([("TERM", "xterm-256color"), ("LC_ALL", "C.UTF-8")]);
    std::thread::spawn(move || std::io::copy(&mut File::from(pty.master), &mut std::io::sink()));
    Ok(Running(top.stdin(pty.slave.try_clone()?).stdout(pty.slave).spawn()?))
}
