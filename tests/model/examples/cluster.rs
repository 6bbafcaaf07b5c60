//! Measures the table, `why` and `profile` against many daemons on loopback, and exits 1 if a target is missed:
//! `cluster MPITASK`, which `cargo xtask bench cluster` runs.

use std::error::Error;
use std::ffi::OsStr;
use std::net::TcpListener;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use mpitask_agentd::registration::Registration;
use mpitask_model::daemons::Daemons;
use mpitask_model::profiled::one_slow_rank;
use mpitask_model::synthetic::{Shape, culprit, missing_from_allreduce, spread};
use mpitask_protocol::wire::DaemonKey;
use mpitask_statedir::{DaemonId, StateDirectory};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

const RANKS_PER_NODE: usize = 100;
const NODES: [usize; 2] = [100, 1000];
const ROUNDS: usize = 7;
const MOST_SECONDS: f64 = 3.0;
const MOST_GROWTH: f64 = 12.0;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Cluster {
    _daemons: Daemons,
    directory: StateDirectory,
    ranks: usize,
    _scratch: tempfile::TempDir,
}

impl Cluster {
    fn start(nodes: usize, shape: Shape) -> Result<Self> {
        let (scratch, ranks) = (tempfile::tempdir()?, nodes * RANKS_PER_NODE);
        let directory = StateDirectory::at(scratch.path())?;
        let daemons = Daemons::start(&directory, spread(shape(ranks as u32), RANKS_PER_NODE))?;
        while directory.listings()?.iter().map(|listing| listing.ranks.len()).sum::<usize>() < ranks {
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(Self { _daemons: daemons, directory, ranks, _scratch: scratch })
    }

    /// The time of a command, and what it prints.
    fn run(&self, mpitask: &OsStr, word: &str) -> Result<(f64, String)> {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("ulimit -n 1024 && exec \"$0\" {word}")]).arg(mpitask);
        let start = Instant::now();
        let output = command.env("MPITASK_DIR", self.directory.path()).output()?;
        Ok((start.elapsed().as_secs_f64(), String::from_utf8(output.stdout)?))
    }

    fn seconds(&self, mpitask: &OsStr, word: &str) -> Result<f64> {
        let (seconds, printed) = self.run(mpitask, word)?;
        let is_whole = printed.lines().count() == self.ranks + 1
            || printed.starts_with(&format!("DEADLOCK in allreduce ({} ranks", self.ranks))
                && !printed.contains("not certain")
            || printed.starts_with(&format!("stencil ({} ranks", self.ranks))
                && printed.contains(&format!("wait for rank {} ", culprit(self.ranks as u32)));
        if is_whole { Ok(seconds) } else { Err(format!("the answer is partial: {:.400}", printed).into()) }
    }
}

fn main() -> Result<ExitCode> {
    let mpitask = std::env::args_os().nth(1).ok_or("usage: cluster MPITASK")?;
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let mut all_met = true;
    println!("{:<8}{:>13}{:>14}{:>8}", "COMMAND", "100 NODES s", "1000 NODES s", "GROWTH");
    let commands: [(&str, &str, Shape); 3] = [
        ("table", "", missing_from_allreduce),
        ("why", "why", missing_from_allreduce),
        ("profile", "profile", one_slow_rank),
    ];
    for (name, word, shape) in commands {
        let clusters = [Cluster::start(NODES[0], shape)?, Cluster::start(NODES[1], shape)?];
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            for (cluster, times) in clusters.iter().zip(&mut times) {
                times.push(cluster.seconds(&mpitask, word)?);
            }
        }
        let [small, large] = times.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
        println!("{name:<8}{small:>13.2}{large:>14.2}{:>7.1}x", large / small);
        all_met &= large <= MOST_SECONDS && large / small <= MOST_GROWTH;
    }

    // One more node takes connections and says nothing.
    let (cluster, deaf) = (Cluster::start(NODES[0], missing_from_allreduce)?, TcpListener::bind("127.0.0.1:0")?);
    let mut entry = DaemonId::here(cluster.directory.daemons()?[0].job, DaemonKey(0))?;
    entry.host.name = "deaf".to_owned();
    let (registration, _) = Registration::start(&cluster.directory, &entry, vec![deaf.local_addr()?])?;
    while !cluster.directory.is_listed(&entry) {
        std::thread::sleep(Duration::from_millis(10));
    }
    let (seconds, printed) = cluster.run(&mpitask, "why")?;
    registration.withdraw();
    println!("why, with a silent node beside the 100: {seconds:.2} s");
    all_met &= seconds <= MOST_SECONDS && printed.contains("(deaf)");
    println!("Within {MOST_SECONDS} s, and at most {MOST_GROWTH}x: {}", if all_met { "met" } else { "MISSED" });
    Ok(if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
