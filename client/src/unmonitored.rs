//! The user's MPI processes on this host that have no region. Stacks are all that can be had of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use mpitask_analysis::text::printable;
use mpitask_host::maps;
use mpitask_host::process::{self, Environment};
use mpitask_protocol::environment;
use mpitask_protocol::ids::{JobId, NodeId, WorldRank};
use mpitask_protocol::machine::Part;
use mpitask_protocol::saved::Node;
use mpitask_protocol::snapshot::{Books, Identity, Liveness, Loss, NodeSnapshot, Process};
use mpitask_report::ranges;
use mpitask_statedir::StateDirectory;

use crate::picture::Picture;
use crate::unseen::{defines_mpi, obstacle};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sort {
    /// It has an MPI, and will not be monitored.
    Bare,
    /// It has the shim and an MPI, and has not called `MPI_Init`.
    Starting,
    /// It has a rank but no MPI: a wrapper script, or Python before it has imported mpi4py.
    Other,
}

struct Candidate {
    job: JobId,
    /// Its family, if the monitored ranks of its world have another id, which only a rank can ask its launcher for.
    founds: Option<u64>,
    sort: Sort,
    has_shim: bool,
    start_time: u64,
    process: Process,
}

/// What to take in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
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
    mpitask_launch::identify(&mpitask_launch::Process { pid, environment, server: server(pid), socket: None })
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
    let process = mpitask_launch::Process { pid, environment, server: server(pid), socket: None };
    let launch = mpitask_launch::identify(&process);
    let executable = Path::new("/proc").join(pid.to_string()).join("exe");
    let mut is_static = || {
        let name = fs::read_link(&executable).unwrap_or_default();
        *static_mpis.entry(name).or_insert_with(|| defines_mpi(&executable) == Some(true))
    };
    let sort = match library {
        Some(_) if has_shim && obstacle(&mappings).is_none() => Sort::Starting,
        Some(_) => Sort::Bare,
        None => launch.rank.map(|_| if is_static() { Sort::Bare } else { Sort::Other })?,
    };
    let (status, command) = (process::status(pid)?, fs::read(format!("/proc/{pid}/cmdline")).ok()?);
    let program = Path::new(OsStr::from_bytes(command.split(|byte| *byte == 0).next()?));
    let identity = Identity {
        name: program.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        rank: launch.rank.or(Some(WorldRank(0))),
        world_size: launch.size,
        library: library.map(|mapping| mapping.file_name().to_owned()).unwrap_or_default(),
        started: status.started().unwrap_or(0.0),
        slurm: launch.slurm,
        ..Identity::default()
    };
    let books = Books { losses: [(Loss::Unmonitored, 1)].into(), ..Books::default() };
    let process = Process { index: 0, pid, liveness: status.liveness, identity, vitals: Default::default(), books };
    let founds = launch.family.filter(|_| launch.is_founder_unasked);
    Some(Candidate { job: launch.job, founds, sort, has_shim, start_time: status.start_time, process })
        .filter(|_| status.liveness != Liveness::Exited)
}

/// One process for each rank, in order: its first that has an MPI, and without one its latest.
fn by_job(directory: &StateDirectory) -> BTreeMap<JobId, Vec<Candidate>> {
    let mut static_mpis = HashMap::new();
    let others = process::own_pids().filter(|pid| *pid != std::process::id());
    let mut all: Vec<Candidate> = others.filter_map(|pid| candidate(pid, directory, &mut static_mpis)).collect();
    all.sort_by_key(|it| {
        let age = i128::from(it.start_time) << 32 | i128::from(it.process.pid);
        (it.job, it.process.identity.rank, it.sort, if it.sort == Sort::Other { -age } else { age })
    });
    all.dedup_by_key(|it| (it.job, it.process.identity.rank));
    let mut jobs: BTreeMap<JobId, Vec<Candidate>> = BTreeMap::new();
    all.into_iter().for_each(|it| jobs.entry(it.job).or_default().push(it));
    jobs
}

/// A family's first world, if any of its ranks is monitored.
fn founder(picture: &Picture, family: u64) -> Option<JobId> {
    let all = picture.processes().map(|process| &process.identity);
    // A rank knows that it was spawned only after `MPI_Init`.
    all.filter(|it| it.family == Some(family) && !it.spawned).min_by(|a, b| a.started.total_cmp(&b.started))?.job
}

/// Adds those of the jobs that `is_wanted` takes. They join their job's node, if it has one here.
pub fn add(
    picture: &mut Picture,
    directory: &StateDirectory,
    wanted: Wanted,
    is_wanted: impl Fn(JobId, &Identity) -> bool,
) {
    for (job, mut candidates) in by_job(directory) {
        let job = candidates[0].founds.and_then(|family| founder(picture, family)).unwrap_or(job);
        let is_here = |node: &Node| node.snapshot.job == job && node.snapshot.host == picture.this_host;
        let known = picture.nodes.iter().position(is_here);
        let is_mpi = |it: &Candidate| it.sort == Sort::Bare || wanted == Wanted::All && it.sort == Sort::Starting;
        if !(picture.job_ids().contains(&job)
            || candidates.iter().any(is_mpi) && is_wanted(job, &candidates[0].process.identity))
        {
            continue;
        }
        let position = known.unwrap_or_else(|| {
            let ids = picture.nodes.iter().map(|node| node.id).chain(picture.silent.iter().map(|silent| silent.node));
            let (id, taken) =
                (ids.max().map_or(0, |last| last.0 + 1), UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64());
            let (host, processes, machine) = (picture.this_host.clone(), Vec::new(), Default::default());
            picture
                .nodes
                .push(Node { id: NodeId(id), snapshot: NodeSnapshot { job, host, taken, processes, machine } });
            picture.nodes.len() - 1
        });
        let processes = &mut picture.nodes[position].snapshot.processes;
        let present: BTreeSet<_> = processes.iter().map(|process| process.identity.rank).collect();
        candidates.retain(|it| !present.contains(&it.process.identity.rank));
        let indices = processes.last().map_or(0, |last| last.index + 1)..;
        processes.extend(indices.zip(candidates).map(|(index, it)| Process { index, ..it.process }));
    }
}

/// A note on each job that was started without the shim.
pub fn notes(directory: &StateDirectory) -> Vec<String> {
    // In a directory that it cannot use, `mpitask run` leaves no trace.
    let how = if crate::run::check(directory).is_ok() { "was started without `mpitask run`" } else { "has no shim" };
    let note = |candidates: Vec<Candidate>| {
        let name =
            printable(&candidates.iter().find(|it| it.sort == Sort::Bare && !it.has_shim)?.process.identity.name);
        let ranks = ranges::briefly(candidates.iter().filter_map(|it| Some(it.process.identity.rank?.0)));
        Some(format!(
            "{name} ({ranks}) {how}, so it is not monitored; `mpitask why` and `mpitask stack` show where it is"
        ))
    };
    by_job(directory).into_values().filter_map(note).collect()
}
