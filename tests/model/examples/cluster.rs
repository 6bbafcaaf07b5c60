//! Measures the table, `why` and `profile` against many daemons on loopback, and exits 1 if a target is missed:
//! `cluster MPITASK [SHAPE]`, which `cargo xtask bench cluster` runs.
//!
//! `cluster serve SHAPE NODES DIRECTORY` only starts the daemons, to try commands on with `MPITASK_DIR`.

use std::error::Error;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use mpitask_agentd::registration::Registration;
use mpitask_model::daemons::{Daemons, SyntheticNode, read};
use mpitask_model::large::{self, RANKS_PER_NODE};
use mpitask_model::profiled::one_slow_rank_ranks;
use mpitask_model::synthetic::{PROGRAMS, Ranks, culprit};
use mpitask_protocol::level::Level;
use mpitask_protocol::wire::{DaemonKey, summary};
use mpitask_statedir::{DaemonId, StateDirectory};
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};

/// The nodes of each size of job, and its targets in seconds and mebibytes.
const SIZES: [(u32, [f64; 2]); 2] = [(400, [1.0, 200.0]), (4096, [10.0, 1024.0])];
const ROUNDS: usize = 3;
/// Of the time, where the ranks grow 10.24 times.
const MOST_GROWTH: f64 = 12.0;
const MOST_SECONDS_WITH_SILENCE: f64 = 3.0;
/// The shape of a job that is not hung.
const RUNNING: &str = "one_slow_rank";
/// The halo, in which nothing folds.
const UNLIKE: &str = "unlike_ranks";

type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// Seconds and mebibytes.
type Cost = [f64; 2];

fn ranks_of(shape: &str, nodes: u32) -> Result<Ranks> {
    let size = nodes * RANKS_PER_NODE;
    if shape == UNLIKE {
        return ranks_of("halo", nodes).map(large::with_own_counts);
    }
    let hung = PROGRAMS.iter().find(|(name, ..)| *name == shape).map(|(_, program, steps)| program(size, *steps));
    Ok(hung.or_else(|| (shape == RUNNING).then(|| one_slow_rank_ranks(size))).ok_or("no such shape")?)
}

fn levels_of(shape: &str) -> &'static [Level] {
    if shape == RUNNING { &[Level::Profile] } else { &[Level::Diagnosis, Level::Threads, Level::Calls] }
}

struct Cluster {
    _daemons: Daemons,
    directory: StateDirectory,
    ranks: u32,
}

impl Cluster {
    fn start(shape: &str, nodes: u32, directory: &Path) -> Result<Self> {
        let (ranks, directory) = (ranks_of(shape, nodes)?, StateDirectory::at(directory)?);
        let node = |id| {
            let ranks = Ranks::clone(&ranks);
            SyntheticNode::new(move || large::node(&ranks, id).snapshot, levels_of(shape))
        };
        let prepared = large::for_each_node(nodes, |ids| ids.map(node).collect());
        let daemons = Daemons::serve(&directory, prepared.into_iter().collect::<std::result::Result<_, _>>()?)?;
        let ranks = nodes * RANKS_PER_NODE;
        while directory.listings()?.iter().map(|listing| listing.ranks.len()).sum::<usize>() < ranks as usize {
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(Self { _daemons: daemons, directory, ranks })
    }

    /// With what the command prints.
    fn run(&self, mpitask: &str, word: &str) -> Result<(Cost, String)> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["measure", mpitask]).args(word.split_whitespace()).env("MPITASK_DIR", self.directory.path());
        let printed = String::from_utf8(command.output()?.stdout)?;
        let (printed, cost) = printed.rsplit_once("COST ").ok_or("the command could not be run")?;
        let (seconds, mebibytes) = cost.trim().split_once(' ').ok_or("no cost")?;
        Ok(([seconds.parse()?, mebibytes.parse()?], printed.to_owned()))
    }

    fn cost(&self, mpitask: &str, word: &str) -> Result<Cost> {
        let ((cost, printed), size) = (self.run(mpitask, word)?, format!("({} ranks", self.ranks));
        let headline = printed.lines().next().unwrap_or_default();
        let is_whole = match word {
            "why" => headline.starts_with("DEADLOCK") && headline.contains(&size) && !headline.contains("not certain"),
            "profile" => headline.contains(&size) && printed.contains(&format!("for rank {} ", culprit(self.ranks))),
            _ => printed.lines().count() == self.ranks as usize + 1,
        };
        if is_whole { Ok(cost) } else { Err(format!("the answer is partial: {printed:.400}").into()) }
    }
}

/// In a process of its own, since a child starts with its parent's peak of memory.
fn measure(program: &str, arguments: &[&str]) -> Result<ExitCode> {
    // What a login node gives.
    setrlimit(Resource::RLIMIT_NOFILE, 1024, 4096)?;
    let start = Instant::now();
    Command::new(program).args(arguments).status()?;
    let kibibytes = getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss();
    println!("COST {} {}", start.elapsed().as_secs_f64(), kibibytes as f64 / 1024.0);
    Ok(ExitCode::SUCCESS)
}

/// What the daemons have done beforehand: the milliseconds and kilobytes of one node's largest summary.
fn summarizing(shape: &str) -> Result<[f64; 2]> {
    let node = large::node(&ranks_of(shape, SIZES[1].0)?, SIZES[1].0 / 2);
    let (snapshot, start) = (read(&node.snapshot, levels_of(shape)[0]), Instant::now());
    let bytes = summary::encode(snapshot)?.len();
    Ok([start.elapsed().as_secs_f64() * 1e3, bytes as f64 / 1e3])
}

/// Whether all targets are met.
fn compare(mpitask: &str, shape: &str) -> Result<bool> {
    let scratch = tempfile::tempdir()?;
    let start = |(nodes, _): (u32, _)| Cluster::start(shape, nodes, &scratch.path().join(nodes.to_string()));
    let (clusters, [milliseconds, kilobytes]) = ([start(SIZES[0])?, start(SIZES[1])?], summarizing(shape)?);
    let words: &[&str] = match shape {
        RUNNING => &["profile"],
        "missing_from_allreduce" => &["why", ""],
        _ => &["why"],
    };
    let mut all_met = true;
    for word in words {
        let mut costs = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            for (cluster, costs) in clusters.iter().zip(&mut costs) {
                costs.push(cluster.cost(mpitask, word)?);
            }
        }
        let medians = costs.map(|mut costs| *costs.select_nth_unstable_by(ROUNDS / 2, |a, b| a[0].total_cmp(&b[0])).1);
        let growth = medians[1][0] / medians[0][0];
        let is_within = |(cost, (_, most)): (&Cost, (_, Cost))| cost[0] <= most[0] && cost[1] <= most[1];
        let is_met = medians.iter().zip(SIZES).all(is_within) && growth <= MOST_GROWTH;
        let [small, large] = medians.map(|[seconds, mebibytes]| format!("{seconds:>7.2} s{mebibytes:>5.0} MiB"));
        let (command, met) = (if word.is_empty() { "table" } else { word }, if is_met { "met" } else { "MISSED" });
        println!("{command:<8}{shape:<24}{small}{large}{growth:>7.1}x{milliseconds:>7.1} ms{kilobytes:>5.0} kB  {met}");
        all_met &= is_met;
    }
    Ok(all_met)
}

/// One more node takes connections and says nothing.
fn with_a_silent_node(mpitask: &str) -> Result<bool> {
    let (scratch, deaf) = (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0")?);
    let cluster = Cluster::start("missing_from_allreduce", 40, scratch.path())?;
    let mut entry = DaemonId::here(cluster.directory.daemons()?[0].job, DaemonKey(0))?;
    entry.host.name = "deaf".to_owned();
    let (registration, _) = Registration::start(&cluster.directory, &entry, vec![deaf.local_addr()?])?;
    while !cluster.directory.is_listed(&entry) {
        std::thread::sleep(Duration::from_millis(10));
    }
    let ([seconds, _], printed) = cluster.run(mpitask, "why")?;
    registration.withdraw();
    println!("why, with a silent node beside 40: {seconds:.2} s");
    Ok(seconds <= MOST_SECONDS_WITH_SILENCE && printed.contains("(deaf)"))
}

fn benchmark(mpitask: &str, only: Option<&str>) -> Result<ExitCode> {
    let [small, large] = SIZES.map(|(nodes, _)| format!("{} RANKS", nodes * RANKS_PER_NODE));
    println!("{:<8}{:<24}{small:>18}{large:>18}{:>8}{:>18}", "COMMAND", "JOB", "GROWTH", "A NODE'S SUMMARY");
    let mut all_met = true;
    for shape in PROGRAMS.map(|(name, ..)| name).into_iter().chain([RUNNING]) {
        all_met &= only.is_some_and(|only| only != shape) || compare(mpitask, shape)?;
    }
    let scratch = tempfile::tempdir()?;
    let cluster = Cluster::start(UNLIKE, SIZES[0].0, scratch.path())?;
    // The first time, daemons summarize the histories that are asked for.
    let [seconds, mebibytes] = cluster.cost(mpitask, "why").and_then(|_| cluster.cost(mpitask, "why"))?;
    println!("{:<8}{UNLIKE:<24}{seconds:>7.2} s{mebibytes:>5.0} MiB", "why");
    all_met &= with_a_silent_node(mpitask)?;
    Ok(if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn main() -> Result<ExitCode> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["measure", program, ref arguments @ ..] => measure(program, arguments),
        ["serve", shape, nodes, directory] => {
            let _cluster = Cluster::start(shape, nodes.parse()?, Path::new(directory))?;
            println!("Serving until Enter is pressed.");
            std::io::stdin().read_line(&mut String::new())?;
            Ok(ExitCode::SUCCESS)
        }
        [mpitask] => benchmark(mpitask, None),
        [mpitask, shape] => benchmark(mpitask, Some(shape)),
        _ => Err("usage: cluster MPITASK [SHAPE], or cluster serve SHAPE NODES DIRECTORY".into()),
    }
}
