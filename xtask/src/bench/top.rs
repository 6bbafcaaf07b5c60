//! The CPU time and memory of `mpitask top` on a hung job of 64 ranks, and what it adds to the daemon's.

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

use super::verdict;
use crate::mpi::Mpi;
use crate::shell::{read, root};

const RANKS: &str = "64";
const CPU_SPAN: Duration = Duration::from_secs(30);
/// At 5 samples a second, this fills the timeline.
const MEMORY_SPAN: Duration = Duration::from_secs(60);
const MOST_PERCENT: f64 = 2.0;
const MOST_GROWTH: f64 = 1.05;

/// Ended when dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = kill(Pid::from_raw(self.0.id() as i32), Signal::SIGTERM);
        let _ = self.0.wait();
    }
}

fn top(mpitask: &Path, scratch: &Path, interval: &str) -> Result<Running> {
    let pty = openpty(&Winsize { ws_row: 50, ws_col: 160, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
    let mut top = Command::new("setsid");
    top.arg("--ctty").arg(mpitask).args(["top", "--interval", interval]);
    top.env("MPITASK_DIR", scratch).envs([("TERM", "xterm-256color"), ("LC_ALL", "C.UTF-8")]);
    std::thread::spawn(move || std::io::copy(&mut File::from(pty.master), &mut std::io::sink()));
    Ok(Running(top.stdin(pty.slave.try_clone()?).stdout(pty.slave).spawn()?))
}

/// The share of a core that each of `pids` takes, in percent.
fn percent<const N: usize>(pids: [u32; N]) -> Result<Vec<f64>> {
    let used = |pid: &u32| Ok(Duration::from(clock_getcpuclockid(Pid::from_raw(*pid as i32))?.now()?));
    let before = pids.iter().map(used).collect::<Result<Vec<_>>>()?;
    sleep(CPU_SPAN);
    pids.iter().zip(before).map(|(pid, before)| Ok((used(pid)? - before).div_duration_f64(CPU_SPAN) * 100.0)).collect()
}

fn megabytes(pid: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("top has ended")?;
    Ok(resident.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}

fn daemon_of(job: &str) -> Option<u32> {
    let is_it = |pid: &u32| {
        fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.contains(&format!("agentd\0{job}")))
    };
    fs::read_dir("/proc").ok()?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).find(is_it)
}

/// Says whether the targets are met.
pub fn measure(mpitask: &Path, mpi: &Mpi, scratch: &Path) -> Result<bool> {
    let program = scratch.join("heat");
    read(mpi.tool("mpicc").arg(root().join("tests/programs/heat.c")).args(["-g", "-o"]).arg(&program))?;
    let mut launch = mpi.tool("mpiexec");
    launch.envs([
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ]);
    launch.args(["-n", RANKS]).arg(mpitask).arg("run").arg(&program).env("MPITASK_DIR", scratch);
    let _job = Running(launch.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
    let view = |word: &str| Command::new(mpitask).arg(word).env("MPITASK_DIR", scratch).output();
    let deadline = Instant::now() + Duration::from_secs(120);
    while view("why")?.status.code() != Some(3) {
        ensure!(Instant::now() < deadline, "the job did not reach its hang");
    }
    let jobs = String::from_utf8(view("jobs")?.stdout)?;
    let daemon =
        jobs.lines().nth(1).and_then(|row| daemon_of(row.split(' ').next()?)).context("the job has no daemon")?;

    let idle = percent([daemon])?[0];
    let viewer = top(mpitask, scratch, "1")?;
    sleep(Duration::from_secs(2));
    let used = percent([viewer.0.id(), daemon])?;
    drop(viewer);
    let is_light = used[0] + used[1] - idle < MOST_PERCENT;
    println!(
        "top takes {:.2}% of a core, and the daemon {:.2}% against {idle:.2}% without it. Under {MOST_PERCENT}% in all: {}",
        used[0],
        used[1],
        verdict(is_light)
    );

    let viewer = top(mpitask, scratch, "0.2")?;
    let after_a_span = |_| {
        sleep(MEMORY_SPAN);
        megabytes(viewer.0.id())
    };
    let sizes = (0..3).map(after_a_span).collect::<Result<Vec<_>>>()?;
    let is_flat = sizes[2] <= sizes[0] * MOST_GROWTH;
    println!("At 5 samples a second it holds {sizes:.1?} MB after each {MEMORY_SPAN:?}. Flat: {}", verdict(is_flat));
    Ok(is_light && is_flat)
}
