//! How the time of `why` grows with the number of matched requests on two real ranks.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::processes::Running;
use super::{median, verdict};
use crate::mpi::Mpi;

const RUNS: usize = 7;
const MOST_SECONDS: f64 = 1.2;
const MOST_GROWTH: f64 = 12.0;

/// Says whether the targets are met.
pub fn measure(mpitask: &Path, mpis: &[Mpi], scratch: &Path) -> Result<bool> {
    println!("MPI       10,000 REQUESTS s  100,000 REQUESTS s  TARGET");
    let mut all_met = true;
    for mpi in mpis {
        let program = mpi.compile("programs/matched_requests.c", &["-g"], scratch)?;
        let seconds = |requests: u32| -> Result<f64> {
            let mut launch = mpi.crowd(2);
            launch.arg(mpitask).arg("run").arg(&program).env("REQUESTS", requests.to_string());
            let _job = Running(launch.env("MPITASK_DIR", scratch).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
            let (mut times, deadline) = (Vec::new(), Instant::now() + Duration::from_secs(300));
            while times.len() < RUNS {
                ensure!(Instant::now() < deadline, "`why` did not find the cycle");
                let started = Instant::now();
                let report = Command::new(mpitask).arg("why").env("MPITASK_DIR", scratch).output()?.stdout;
                if report.starts_with(b"DEADLOCK") && String::from_utf8(report)?.contains("\nCycle: ") {
                    times.push(started.elapsed().as_secs_f64());
                }
            }
            Ok(median(times))
        };
        let (few, many) = (seconds(10_000)?, seconds(100_000)?);
        let is_met = many <= MOST_SECONDS && many <= MOST_GROWTH * few;
        println!("{:<9} {few:>17.2} {many:>19.2}  {MOST_SECONDS} s and {MOST_GROWTH}x: {}", mpi.name, verdict(is_met));
        all_met &= is_met;
    }
    Ok(all_met)
}
