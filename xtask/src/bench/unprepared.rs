//! A job without the shim on three nodes of the testbed, from its login host, against an empty step of Slurm's.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::processes::output;
use super::{median, verdict};
use crate::mpi::Mpi;
use crate::test::install_testbed;
use crate::workspace::root;

const ROUNDS: usize = 7;
const MOST_SECONDS: f64 = 5.0;
const MOST_PAUSE_MILLISECONDS: f64 = 10.0;
const EMPTY_STEP: &str = "srun --jobid=1 --overlap -N3 -n3 --mpi=none true";

struct Testbed;

impl Testbed {
    fn run(&self, words: &[&str]) -> Result<String> {
        output(Command::new(root().join("tests/cluster/testbed")).env("TESTBED_NAME", "bench").args(words))
    }

    fn on_login(&self, line: &str) -> Result<String> {
        self.run(&["exec", "login", "sh", "-c", line])
    }
}

impl Drop for Testbed {
    fn drop(&mut self) {
        let _ = self.run(&["down"]);
    }
}

/// Says whether the targets are met.
pub fn measure(sh: &Shell, mpitask: &Path, open_mpi: &Mpi, scratch: &Path) -> Result<bool> {
    ensure!(install_testbed(sh)?, "this benchmark needs root, to make its hosts");
    let (program, timer) = (open_mpi.compile("programs/across.c", &["-g", "-O2"], scratch)?, scratch.join("pauses.so"));
    cmd!(sh, "cc -shared -fPIC -o {timer}").arg(root().join("tests/bench/pauses.c")).quiet().run()?;
    let testbed = Testbed;
    testbed.run(&["up", "3", "--slurm"])?;
    [mpitask, &program, &timer].iter().try_for_each(|file| testbed.run(&["put", &file.to_string_lossy()]).map(drop))?;
    // Six ranks share this machine's CPUs with three nodes' daemons, where each would have its own.
    testbed.on_login(
        "OMPI_MCA_mpi_yield_when_idle=1 sbatch -N3 -n6 --ntasks-per-node=2 --wrap 'srun --mpi=pmix across'",
    )?;
    let deadline = Instant::now() + Duration::from_secs(60);
    while !testbed.on_login("mpitask why --job 1").is_ok_and(|report| report.contains("Tag mismatch")) {
        ensure!(Instant::now() < deadline, "the job did not reach its hang");
        sleep(Duration::from_secs(1));
    }

    let time = |line: &str| {
        let started = Instant::now();
        testbed.on_login(line).map(|_| started.elapsed().as_secs_f64())
    };
    println!(
        "{:<8} {:>8} {:>10} {:>13} {:>17} {:>17}  TARGET",
        "VIEW", "TIME s", "SLOWEST s", "EMPTY STEP s", "LONGEST PAUSE ms", "ALL PAUSES ms"
    );
    let mut all_met = true;
    for view in ["", "why", "stack"] {
        let line = format!("mpitask {view} --job 1");
        let rounds = (0..ROUNDS).map(|_| Ok((time(&line)?, time(EMPTY_STEP)?)));
        let (ours, empty) = rounds.collect::<Result<(Vec<_>, Vec<_>)>>()?;
        let timed = format!(
            "rm -f pauses; PAUSES=$PWD/pauses LD_PRELOAD=/usr/local/bin/pauses.so {line} >/dev/null; cat pauses"
        );
        let pauses =
            (0..ROUNDS).map(|_| worst_pauses(&testbed.on_login(&timed)?)).collect::<Result<(Vec<_>, Vec<_>)>>()?;
        let (slowest, longest, total) = (ours.iter().copied().fold(0.0, f64::max), median(pauses.0), median(pauses.1));
        let is_met = slowest <= MOST_SECONDS && total < MOST_PAUSE_MILLISECONDS;
        println!(
            "{:<8} {:>8.2} {slowest:>10.2} {:>13.2} {longest:>17.2} {total:>17.2}  {MOST_SECONDS} s, {MOST_PAUSE_MILLISECONDS} ms: {}",
            if view.is_empty() { "table" } else { view },
            median(ours),
            median(empty),
            verdict(is_met)
        );
        all_met &= is_met;
    }
    Ok(all_met)
}

/// In milliseconds: the longest pause, and the most that one thread's come to.
fn worst_pauses(lines: &str) -> Result<(f64, f64)> {
    let (mut longest, mut totals) = (0.0, BTreeMap::<&str, f64>::new());
    for (thread, microseconds) in lines.lines().filter_map(|line| line.split_once(' ')) {
        let pause = microseconds.parse::<f64>()? / 1e3;
        longest = pause.max(longest);
        *totals.entry(thread).or_default() += pause;
    }
    ensure!(totals.len() >= 6, "not all ranks were paused");
    Ok((longest, totals.into_values().fold(0.0, f64::max)))
}
