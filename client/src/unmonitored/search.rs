//! The user's MPI processes on this host that have no region, and the workers of torchrun.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use mpitask_host::maps;
use mpitask_host::process::{self, Environment};
use mpitask_protocol::environment;
use mpitask_protocol::ids::{JobId, NodeId, WorldRank};
use mpitask_protocol::level::Level;
use mpitask_protocol::machine::Part;
use mpitask_protocol::snapshot::{Books, CommonIdentity, Identity, Liveness, Loss, Node, NodeSnapshot, Process};
use mpitask_statedir::StateDirectory;

use crate::cluster_snapshot::{ClusterSnapshot, is_named};
use crate::unseen::{defines_mpi, obstacle};

/// How far a process is from being monitored.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// Has an MPI, and will not be monitored.
    Bare,
    /// Has the shim and an MPI, and has not called `MPI_Init`.
    Starting,
    /// Has a rank but no MPI: a wrapper script, or Python before it has imported mpi4py.
    Other,
}

struct Candidate {
    job: JobId,
    /// The process's family, if the monitored ranks of its world have another id, which only a rank can ask its
    /// launcher for.
    family_to_join: Option<u64>,
    stage: Stage,
    has_shim: bool,
    start_time: u64,
    process: Process,
}

/// Which processes make a job worth showing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    Bare,
    /// Also ranks that have not come as far as MPI.
    All,
}

/// The launcher's own process has not got the variable that it gives its ranks.
fn server(pid: u32) -> Option<i32> {
    let mut ancestors = std::iter::successors(Some(pid), |pid| Some(process::status(*pid)?.parent));
    let first_without = ancestors.find(|pid| Environment::of(*pid).is_none_or(|it| it.get("PMI_FD").is_none()));
    first_without.filter(|server| *server != pid).map(|server| server as i32)
}

pub fn own_launch() -> mpitask_launch::Launch {
    let (pid, environment) = (std::process::id(), &|name: &str| std::env::var_os(name));
    mpitask_launch::identify(&mpitask_launch::LaunchedProcess { pid, environment, server: server(pid), socket: None })
}

fn candidate(pid: u32, directory: &StateDirectory, static_mpis: &mut HashMap<PathBuf, bool>) -> Option<Candidate> {
    let (variables, mappings) = (Environment::of(pid)?, maps::of(pid).ok()?);
    let has = |start: &str| mappings.iter().any(|mapping| mapping.file_name().starts_with(start));
    let (has_shim, library) = (has("libmpitask-"), mappings.iter().find(|it| it.library() == Some(Part::Mpi)));
    let is_elsewhere = has_shim && variables.get(environment::DIR).is_some_and(|its| its != directory.path());
    if has("memfd:mpitask-") || is_elsewhere {
        return None;
    }
    let environment = &|name: &str| variables.get(name);
    let process = mpitask_launch::LaunchedProcess { pid, environment, server: server(pid), socket: None };
    let of_torch = mpitask_launch::torchrun(&process).filter(|_| has("libtorch"));
    let (is_torch, launch) = (of_torch.is_some(), of_torch.unwrap_or_else(|| mpitask_launch::identify(&process)));
    let executable = Path::new("/proc").join(pid.to_string()).join("exe");
    let mut is_static = || {
        let name = fs::read_link(&executable).unwrap_or_default();
        *static_mpis.entry(name).or_insert_with(|| defines_mpi(&executable) == Some(true))
    };
    let stage = match library {
        _ if is_torch => Stage::Bare,
        Some(_) if has_shim && obstacle(&mappings).is_none() => Stage::Starting,
        Some(_) => Stage::Bare,
        None => launch.rank.map(|_| if is_static() { Stage::Bare } else { Stage::Other })?,
    };
    let (status, command) = (process::status(pid)?, process::command_line(pid)?);
    let common = CommonIdentity {
        name: mpitask_launch::program_name(command),
        world_size: launch.size,
        library: library.map(|mapping| mapping.file_name().to_owned()).unwrap_or_default(),
        slurm: launch.slurm,
        ..CommonIdentity::default()
    };
    let identity = Identity {
        rank: launch.rank.or(Some(WorldRank(0))),
        local_rank: launch.local_rank,
        started: status.started().unwrap_or(0.0),
        library_threads: Default::default(),
        common: common.into(),
    };
    let books = Books::lost(Loss::Unmonitored);
    let process = Process {
        world: None,
        index: 0,
        pid,
        liveness: status.liveness,
        identity,
        vitals: Default::default(),
        books,
        motion: None,
        trace: None,
    };
    let family_to_join = launch.family.filter(|_| launch.is_founder_unasked);
    Some(Candidate { job: launch.job, family_to_join, stage, has_shim, start_time: status.start_time, process })
        .filter(|_| status.liveness != Liveness::Exited)
}

/// One process for each rank, in order: the rank's first that has an MPI, or else its latest.
fn by_job(directory: &StateDirectory) -> BTreeMap<JobId, Vec<Candidate>> {
    let mut static_mpis = HashMap::new();
    let others = process::own_pids().filter(|pid| *pid != std::process::id());
    let mut all: Vec<Candidate> = others.filter_map(|pid| candidate(pid, directory, &mut static_mpis)).collect();
    all.sort_by_key(|it| {
        let age = i128::from(it.start_time) << 32 | i128::from(it.process.pid);
        (it.job, it.process.identity.rank, it.stage, if it.stage == Stage::Other { -age } else { age })
    });
    all.dedup_by_key(|it| (it.job, it.process.identity.rank));
    let mut jobs: BTreeMap<JobId, Vec<Candidate>> = BTreeMap::new();
    all.into_iter().for_each(|it| jobs.entry(it.job).or_default().push(it));
    jobs
}

/// A family's first world, if any of its ranks is monitored.
fn founder(snapshot: &ClusterSnapshot, family: u64) -> Option<JobId> {
    let all = snapshot.processes().map(|process| &process.identity);
    // A rank knows that it was spawned only after `MPI_Init`.
    all.filter(|it| it.family == Some(family) && !it.spawned).min_by(|a, b| a.started.total_cmp(&b.started))?.job
}

/// Adds the processes of the jobs that `name`, the value of `--job`, allows. Each joins its job's node on this host.
pub(crate) fn add(snapshot: &mut ClusterSnapshot, directory: &StateDirectory, wanted: Wanted, name: Option<&str>) {
    let is_wanted = |job, identity: &Identity| name.is_none_or(|name| is_named(job, identity.slurm, name));
    for (job, mut candidates) in by_job(directory) {
        let job = candidates[0].family_to_join.and_then(|family| founder(snapshot, family)).unwrap_or(job);
        let is_here = |node: &Node| node.snapshot.job == job && node.snapshot.host == snapshot.this_host;
        let known = snapshot.nodes.iter().position(is_here);
        let is_mpi = |it: &Candidate| it.stage == Stage::Bare || wanted == Wanted::All && it.stage == Stage::Starting;
        if !(snapshot.job_ids().contains(&job)
            || candidates.iter().any(is_mpi) && is_wanted(job, &candidates[0].process.identity))
        {
            continue;
        }
        let position = known.unwrap_or_else(|| {
            let ids = snapshot.nodes.iter().map(|node| node.id).chain(snapshot.silent.iter().map(|silent| silent.node));
            let (id, taken) =
                (ids.max().map_or(0, |last| last.0 + 1), UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64());
            let (host, processes, machine) = (snapshot.this_host.clone(), Vec::new(), Default::default());
            snapshot.nodes.push(Node {
                id: NodeId(id),
                snapshot: NodeSnapshot { job, host, taken, level: Level::Everything, processes, machine },
            });
            snapshot.nodes.len() - 1
        });
        let processes = &mut snapshot.nodes[position].snapshot.processes;
        let present: BTreeSet<_> = processes.iter().map(|process| process.identity.rank).collect();
        candidates.retain(|it| !present.contains(&it.process.identity.rank));
        let indices = processes.last().map_or(0, |last| last.index + 1)..;
        processes.extend(indices.zip(candidates).map(|(index, it)| Process { index, ..it.process }));
    }
}

/// A job of this host that was started without the shim.
pub struct BareJob {
    pub id: JobId,
    pub name: String,
    pub ranks: Vec<WorldRank>,
}

pub fn bare_jobs(directory: &StateDirectory) -> Vec<BareJob> {
    let bare = |candidates: Vec<Candidate>| {
        let name = candidates.iter().find(|it| it.stage == Stage::Bare && !it.has_shim)?.process.identity.name.clone();
        Some(BareJob {
            id: candidates[0].job,
            name,
            ranks: candidates.iter().filter_map(|it| it.process.identity.rank).collect(),
        })
    };
    by_job(directory).into_values().filter_map(bare).collect()
}
