//! Each thing that a site must provide, and the fix if it does not.

use std::os::unix::fs::MetadataExt;

use mpitask_analysis::Job;
use mpitask_analysis::sources::Sources;
use mpitask_client::ClusterSnapshot;
use mpitask_host::addresses::Listen;
use mpitask_protocol::environment;
use mpitask_protocol::stack::Refusal;
use mpitask_report::gaps::gaps;
use mpitask_report::labels::SourceLabels;
use mpitask_report::ranges;
use mpitask_report::stacks::{refusal, refused};
use mpitask_report::text::{counted, join};
use mpitask_shm::REGION_SIZE;
use mpitask_statedir::StateDirectory;
use mpitask_statedir::key::Key;

use super::probe_output::{ProbeOutput, ProbeRank};

/// How many lines of the launcher's are quoted.
const MOST_QUOTED: usize = 8;

pub enum CheckResult {
    Passed(String),
    /// What is wrong, and what to do.
    Failed(String, String),
    Unchecked(String),
}

/// This project's errors say what is wrong, and after a semicolon what to do.
pub fn failure(error: impl std::fmt::Display) -> CheckResult {
    let text = format!("{error:#}");
    let (problem, fix) = text.split_once("; ").unwrap_or((&text, "mend that, and run `mpitask doctor` again"));
    CheckResult::Failed(problem.to_owned(), fix.to_owned())
}

pub fn private_directory(directory: &StateDirectory) -> CheckResult {
    let path = directory.path().display();
    if let Err(error) = crate::shim_file::check(directory).and_then(|()| Ok(directory.make("lib")?)) {
        return failure(error);
    }
    for folder in [directory.path().to_owned(), directory.path().join("lib")] {
        let (shown, user) = (folder.display(), nix::unistd::geteuid().as_raw());
        match folder.metadata() {
            Ok(it) if it.uid() != user => {
                return CheckResult::Failed(
                    format!("{shown} belongs to another user"),
                    format!("set {} to one of your own", environment::DIR),
                );
            }
            Ok(it) if it.mode() & 0o022 != 0 => {
                return CheckResult::Failed(
                    format!("others can write to {shown}, and ranks load code from it"),
                    format!("chmod 700 {shown}"),
                );
            }
            _ => {}
        }
    }
    Key::of(directory).map_or_else(failure, |_| {
        CheckResult::Passed(format!("{path} can be written by you alone, and libraries load from it"))
    })
}

fn hosts(names: &[String]) -> String {
    ranges::hosts(names.iter().map(String::as_str))
}

fn hosts_of(ranks: &[ProbeRank], is_wanted: impl Fn(&ProbeRank) -> bool) -> Option<String> {
    Some(ranges::hosts(ranks.iter().filter(|rank| is_wanted(rank)).map(|rank| rank.host.as_str())))
        .filter(|it| !it.is_empty())
}

pub fn launch(printed: &ProbeOutput, launcher: &str, is_timely: bool) -> CheckResult {
    let ProbeOutput { ranks, without_mpitask, without_probe, rest } = printed;
    let matching = "use the launcher of the MPI that mpicc belongs to; srun may need --mpi=pmix or --mpi=pmi2";
    if !without_mpitask.is_empty() {
        let fix = "install it on a file system that all hosts share";
        CheckResult::Failed(format!("mpitask is not at the same path on {}", hosts(without_mpitask)), fix.to_owned())
    } else if !without_probe.is_empty() {
        CheckResult::Unchecked(format!("the program is not on {}", hosts(without_probe)))
    } else if !printed.is_complete() {
        let said = rest.iter().filter(|line| line.contains(char::is_alphanumeric)).take(MOST_QUOTED);
        let said: String = said.map(|line| format!("\n| {line}")).collect();
        let fix = match is_timely {
            true => format!("give a launcher that works here, as in `mpitask doctor srun -n 2`, and {matching}"),
            false => "if it was still queued after a minute, run the doctor inside an allocation".to_owned(),
        };
        CheckResult::Failed(format!("`{launcher}` did not bring the ranks through MPI_Init{said}"), fix)
    } else if ranks[0].world_size < 2 {
        CheckResult::Failed(
            format!("`{launcher}` gives each rank a world of its own"),
            format!("ask for 2 ranks, and {matching}"),
        )
    } else {
        let on = hosts_of(ranks, |_| true).unwrap_or_default();
        CheckResult::Passed(format!("`{launcher}` has started {} on {on}", counted(ranks.len(), "rank")))
    }
}

pub fn shared_directory(printed: &ProbeOutput, directory: &StateDirectory, this_host: &str) -> CheckResult {
    let (path, variable) = (directory.path().to_string_lossy(), environment::DIR);
    let has_another = |rank: &ProbeRank| rank.has_shim && rank.directory != path;
    if !printed.without_probe.is_empty() {
        let fix = format!("set {variable} to a directory on a file system that all hosts share");
        CheckResult::Failed(format!("{path} is not shared with {}", hosts(&printed.without_probe)), fix)
    } else if let Some(hosts) = hosts_of(&printed.ranks, has_another) {
        let fix = format!("have the launcher pass on {variable}, as with `mpirun -x {variable}`, or leave it unset");
        CheckResult::Failed(format!("the ranks on {hosts} use another directory than {path}"), fix)
    } else if let Some(hosts) = hosts_of(&printed.ranks, |rank| rank.host != this_host) {
        CheckResult::Passed(format!("the directory is the same on {hosts}"))
    } else {
        CheckResult::Unchecked("no rank has run on another host; try one, as in `mpitask doctor srun -N 2`".to_owned())
    }
}

pub fn shim(ProbeOutput { ranks, .. }: &ProbeOutput) -> CheckResult {
    if let Some(hosts) = hosts_of(ranks, |rank| rank.file_size_limit < REGION_SIZE) {
        let fix = format!("raise `ulimit -f` to at least {} MiB", REGION_SIZE.div_ceil(1 << 20));
        CheckResult::Failed(format!("the limit on file sizes is too low on {hosts}"), fix)
    } else if let Some(hosts) = hosts_of(ranks, |rank| !rank.has_shim) {
        let fix = format!(
            "have mpicc link dynamically, and set {} to a directory that is writable and not noexec there",
            environment::DIR
        );
        CheckResult::Failed(format!("it was not loaded on {hosts}"), fix)
    } else if let Some(obstacle) = ranks.iter().find_map(|rank| rank.obstacle)
        && let Some(hosts) = hosts_of(ranks, |rank| rank.obstacle == Some(obstacle))
    {
        failure(format!("a rank on {hosts} runs unmonitored: {obstacle}"))
    } else {
        CheckResult::Passed("it is loaded in each rank".to_owned())
    }
}

pub fn daemons(snapshot: &ClusterSnapshot, ranks: usize) -> CheckResult {
    let heard: usize = snapshot.nodes.iter().map(|node| node.snapshot.processes.len()).sum();
    if let Err(error) = Listen::from_environment() {
        failure(error)
    } else if heard >= ranks {
        let remote = snapshot
            .nodes
            .iter()
            .filter(|node| snapshot.contacts.get(&node.id).is_some_and(|it| it.address.is_some()))
            .count();
        CheckResult::Passed(format!(
            "{} answered, {remote} of them over the network",
            counted(snapshot.nodes.len(), "daemon")
        ))
    } else if !snapshot.silent.is_empty() {
        let fix = "if a firewall is in the way, add --via ssh:HOST or --via slurm:JOB to each command";
        CheckResult::Failed(join(gaps(&[], &snapshot.silent), "; "), fix.to_owned())
    } else if !snapshot.elsewhere.is_empty() {
        let hosts = ranges::hosts(snapshot.elsewhere.iter().map(|daemon| daemon.host.name.as_str()));
        CheckResult::Failed(
            format!("those on {hosts} do not listen for other hosts"),
            format!("unset {}, or add --via", environment::LISTEN),
        )
    } else {
        let fix = "link MPI dynamically, raise `ulimit -v` and `ulimit -u`, and check that the directory is not full";
        CheckResult::Failed(format!("only {heard} of {ranks} ranks have registered with a daemon"), fix.to_owned())
    }
}

pub fn library(job: &Job, sources: &dyn Sources) -> CheckResult {
    let library = job.processes.first().map_or("", |at| &at.process.identity.library);
    let mut calls = job.processes.iter().flat_map(|at| at.books().current_calls().map(move |call| (at, call)));
    if job.processes.iter().any(|at| at.process.identity.abi.is_none()) {
        let fix = "use Open MPI, MPICH, or an MPI that descends from one of them; `mpitask stack` works with any";
        CheckResult::Failed(format!("{library} is not an MPI that mpitask knows"), fix.to_owned())
    } else if let Some((at, call)) = calls.find(|(_, call)| call.function.name() == "MPI_Barrier") {
        CheckResult::Passed(format!(
            "{library}; rank {} is seen in MPI_Barrier at {}",
            at.rank(),
            sources.location(at.books(), call.site)
        ))
    } else {
        let fix = "if a profiler is linked into every program or preloaded, unload its module";
        CheckResult::Failed(format!("{library} is known, but its calls are not seen"), fix.to_owned())
    }
}

pub fn ptrace(job: &Job) -> CheckResult {
    match refused(job.processes.iter().copied()).into_keys().next() {
        Some(why @ (Refusal::Busy | Refusal::Ended | Refusal::OutOfTime)) => CheckResult::Unchecked(refusal(why)),
        Some(why) => failure(refusal(why)),
        None => CheckResult::Passed("the stack of each rank was taken".to_owned()),
    }
}
