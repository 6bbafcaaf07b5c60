//! Our share of a job's CPU time, by sampling. On a busy host, wall-clock times are too uneven to show 1%.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::processes::{cpu_time, output, top};

const NANOSECONDS_PER_SAMPLE: u32 = 500_000;

/// Those of the shim, of `mpitask run` with the daemon, and of `top`, against the rest of the job that `launch` starts.
pub fn percentages(launch: &Command, runs: usize, mpitask: &Path, scratch: &Path) -> Result<[f64; 3]> {
    let (samples, period) = (scratch.join("perf.data"), NANOSECONDS_PER_SAMPLE.to_string());
    let [mut shim, mut daemon, mut viewer, mut rest] = [0.0; 4];
    for _ in 0..runs {
        let mut record = Command::new("perf");
        record.args(["record", "--no-buildid", "--event=cpu-clock", "--count", &period, "--output"]).arg(&samples);
        record.arg(launch.get_program()).args(launch.get_args()).current_dir(scratch);
        let running = top(mpitask, scratch, "1")?;
        output(record.envs(launch.get_envs().filter_map(|(name, value)| Some((name, value?)))))?;
        viewer += cpu_time(running.0.id())?.as_nanos() as f64 / f64::from(NANOSECONDS_PER_SAMPLE);
        for line in
            output(Command::new("perf").args(["script", "--fields=comm,ip,dso", "--input"]).arg(&samples))?.lines()
        {
            match line.trim_start() {
                line if line.starts_with("mpitask") => daemon += 1.0,
                line if line.contains("/libmpitask") => shim += 1.0,
                _ => rest += 1.0,
            }
        }
    }
    ensure!(shim > 0.0 && rest > 0.0, "perf has taken no sample in the shim");
    Ok([shim, daemon, viewer].map(|ours| ours / rest * 100.0))
}
