//! Runs a job with the shim and without, and compares what is recovered with what was recorded.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use mpitask_client::saved::SavedFile;
use mpitask_client::{JobSource, Purpose};
use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::communicator::CommKind;
use mpitask_protocol::datatype::TypeRef;
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::{Activity, Call, Process, Transfer};

use crate::support::{Case, Job, MPITASK, Mpi, Site};

/// A call that has lasted this long is taken to be blocked.
const BLOCKED: f64 = 0.5;
/// A program that never stands still is taken as it is by then.
const SETTLING: Duration = Duration::from_secs(8);

/// For each argument, how many were recovered, and of how many.
#[derive(Default)]
pub struct Score {
    counts: BTreeMap<&'static str, (u32, u32)>,
    pub wrong: Vec<String>,
    pub missed: Vec<String>,
}

pub const ENVELOPE: &str = "peer and tag";

#[derive(Debug, PartialEq)]
struct Blocked {
    /// The rank, and the call's module and offset.
    place: (u32, Option<PathBuf>, u64),
    call: Call,
    comm: Option<CommKind>,
}

/// `None` if there is no job yet, or some rank is missing or has only just entered its call.
fn blocked_calls(site: &Site, is_impatient: bool) -> Option<Vec<Blocked>> {
    let path = site.scratch.path().join("job.json");
    let _ = std::fs::remove_file(&path);
    site.mpitask("save job.json");
    let (snapshot, _) = SavedFile { path, wanted: None }.read(Purpose::Show(Level::Everything)).ok()?;
    let size = snapshot.processes().next()?.identity.world_size.unwrap_or(1);
    let (mut calls, mut is_settled) = (Vec::new(), snapshot.processes().count() >= size as usize);
    for process @ Process { identity, books, .. } in snapshot.processes() {
        for thread in &books.threads {
            let Activity::Inside(call) = *thread.activity else { continue };
            let is_blocked = thread.seconds >= BLOCKED || process.is_unmonitored() && thread.seconds > 0.0;
            is_settled &= is_blocked || call.function.spec().polls();
            let Some(module) = books.module_of(call.site).filter(|_| is_blocked) else { continue };
            let path = Path::new(OsStr::from_bytes(&module.path)).canonicalize().ok();
            let place = (identity.rank?.0, path, call.site.0.wrapping_sub(module.bias));
            calls.push(Blocked { place, call, comm: books.communicator(&call).map(|comm| comm.kind.clone()) });
        }
    }
    let is_starting = calls.iter().all(|it| it.call.function.spec().kind == Kind::Init);
    (is_settled && !is_starting || is_impatient).then_some(calls)
}

fn settled(site: &Site, mut command: Command, is_it: impl Fn(&[Blocked]) -> bool) -> Vec<Blocked> {
    let (mut job, started) = (Job::start(&mut command), Instant::now());
    while job.is_running() {
        std::thread::sleep(Duration::from_millis(300));
        let is_late = started.elapsed() > SETTLING;
        match blocked_calls(site, is_late) {
            Some(calls) if is_late || is_it(&calls) => return calls,
            None if is_late && started.elapsed() > 4 * SETTLING => break,
            _ => {}
        }
    }
    Vec::new()
}

impl Score {
    pub fn add_case(&mut self, site: &Site, case: &Case, mpi: &Mpi, flags: &[&str]) {
        let program = case.program(mpi, flags);
        let command = |before: &[&str]| {
            let mut command = site.mpiexec(mpi, case.ranks());
            command.args(before).args(&program).envs(case.variables());
            command
        };
        self.add(site, &format!("{} on {} {flags:?}", case.name, mpi.name), command);
    }

    /// `command` puts the given words before the program.
    pub fn add(&mut self, site: &Site, title: &str, command: impl Fn(&[&str]) -> Command) {
        let recorded = settled(site, command(&[MPITASK, "run"]), |_| true);
        if recorded.is_empty() {
            return;
        }
        crate::support::eventually(|| site.daemons(), Vec::is_empty);
        let has_all = |found: &[Blocked]| recorded.iter().all(|it| found.iter().any(|other| other.place == it.place));
        let recovered = settled(site, command(&[]), has_all);
        for truth in &recorded {
            // Threads may be in one line with different arguments.
            let there = || recovered.iter().filter(|it| it.place == truth.place);
            let found =
                there().min_by_key(|it| arguments(truth, Some(it)).iter().filter(|(_, it)| *it == Some(false)).count());
            for (name, outcome) in arguments(truth, found) {
                let (right, all) = self.counts.entry(name).or_default();
                (*right, *all) = (*right + u32::from(outcome == Some(true)), *all + u32::from(name != UNNAMED));
                let about = format!("{title}, rank {}, {}: {name}", truth.place.0, truth.call.function.name());
                match outcome {
                    Some(false) => self.wrong.push(format!("{about}\n  {truth:?}\n  {found:?}")),
                    None if name != UNNAMED => self.missed.push(about),
                    _ => {}
                }
            }
        }
    }

    pub fn share(&self, name: &str) -> f64 {
        self.counts.get(name).map_or(0.0, |(right, all)| f64::from(*right) / f64::from(*all))
    }
}

/// What the program has made itself, and so must stay unknown.
const UNNAMED: &str = "own handle";

/// Whether each argument is right, if it was recovered.
fn arguments(truth: &Blocked, found: Option<&Blocked>) -> Vec<(&'static str, Option<bool>)> {
    fn same<T: PartialEq>(truth: Option<T>, found: Option<T>) -> Option<bool> {
        found.map(|found| truth == Some(found))
    }
    let (spec, call) = (truth.call.function.spec(), found.map(|it| it.call));
    let mut all = vec![("function", same(Some(truth.call.function), call.map(|it| it.function)))];
    let second =
        truth.call.second.filter(|_| spec.kind == Kind::Sendrecv).map(|it| (it, call.and_then(|it| it.second)));
    for (truth, found) in [(truth.call.transfer, call.map(|it| it.transfer))].into_iter().chain(second) {
        let Transfer { peer, tag, count, datatype } = found.unwrap_or_default();
        let (peer, tag) = (same(truth.peer, peer), same(truth.tag, tag));
        let envelope = if [peer, tag].contains(&Some(false)) { Some(false) } else { peer.and(tag) };
        all.extend(
            (spec.has(Role::Tag) && spec.has(Role::Peer) && !spec.is_collective()).then_some((ENVELOPE, envelope)),
        );
        all.extend(spec.has(Role::Root).then_some(("root", peer)));
        all.extend(truth.count.map(|_| ("count", same(truth.count, count))));
        let name = if matches!(truth.datatype, Some(TypeRef::Predefined(_))) { "datatype" } else { UNNAMED };
        all.push((name, same(truth.datatype, datatype.filter(|it| *it != TypeRef::Unknown))));
    }
    let name =
        if matches!(truth.comm, Some(CommKind::World | CommKind::OwnProcess)) { "communicator" } else { UNNAMED };
    all.push((name, same(truth.comm.as_ref(), found.and_then(|it| it.comm.as_ref()))));
    all.push((truth.call.op().map_or(UNNAMED, |_| "operation"), same(truth.call.op(), call.and_then(|it| it.op()))));
    all
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut counts = self.counts.iter().filter(|(name, _)| **name != UNNAMED);
        counts.try_for_each(|(name, (right, all))| write!(f, "{name} {right} of {all}; "))?;
        write!(f, "{} wrong", self.wrong.len())
    }
}
