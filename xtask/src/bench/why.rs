//! How soon `why` answers, and how soon `watch` ends a deadlock, on the manual's two-rank example.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{median, verdict};
use crate::mpi::Mpi;

const RUNS: usize = 11;
const HUNG: Option<i32> = Some(3);

/// Says whether the targets are met.
pub fn measure(mpitask: &Path, mpis: &[Mpi], scratch: &Path) -> Result<bool> {
    println!("{:<9} {:<7} {:>9} {:>8}  TARGET", "MPI", "COMMAND", "MEDIAN s", "WORST s");
    let mut all_met = true;
    for mpi in mpis {
        let program = mpi.compile("lam/programs/trivial.c", &["-g"], scratch)?;
        let launch = |before: &str| {
            let (mut command, mpiexec) = (Command::new(mpitask), mpi.tool("mpiexec"));
            command.envs(mpiexec.get_envs().filter_map(|(name, value)| Some((name, value?))));
            command.args([before, "--"]).arg(mpiexec.get_program()).args(["-n", "2"]).arg(&program);
            command.env("MPITASK_DIR", scratch).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            command.spawn()
        };
        let view = |words: &[&str]| Command::new(mpitask).args(words).env("MPITASK_DIR", scratch).output();
        let await_hang = || -> Result<Instant> {
            let deadline = Instant::now() + Duration::from_secs(60);
            loop {
                let table = String::from_utf8(view(&[])?.stdout)?;
                if table.contains(" Ssend ") && table.contains(" Recv ") {
                    return Ok(Instant::now());
                }
                ensure!(Instant::now() < deadline, "the job did not reach its hang");
                std::thread::sleep(Duration::from_millis(5));
            }
        };

        let watch = |_| {
            let mut watchdog = launch("watch")?;
            let (hung, status) = (await_hang(), watchdog.wait()?);
            ensure!(status.code() == HUNG, "watch ended with {status}");
            Ok(hung?.elapsed().as_secs_f64())
        };
        let watch_times = (0..RUNS).map(watch).collect::<Result<Vec<_>>>()?;

        let mut launcher = launch("run")?;
        let why = |_| {
            let started = Instant::now();
            ensure!(view(&["why"])?.status.code() == HUNG, "why found no hang");
            Ok(started.elapsed().as_secs_f64())
        };
        let why_times = await_hang().and_then(|_| (0..RUNS).map(why).collect::<Result<Vec<_>>>());
        kill(Pid::from_raw(launcher.id() as i32), Signal::SIGTERM)?;
        launcher.wait()?;

        for (command, times, most) in [("why", why_times?, 0.5), ("watch", watch_times, 2.0)] {
            let worst = times.iter().copied().reduce(f64::max).context("no runs")?;
            let middle = median(times);
            println!("{:<9} {command:<7} {middle:>9.2} {worst:>8.2}  {most} s: {}", mpi.name, verdict(middle <= most));
            all_met &= middle <= most;
        }
    }
    Ok(all_met)
}
