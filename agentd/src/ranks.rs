//! The job's processes on this host, and the schedule by which they are sampled.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use log::warn;
use mpitask_host::{process, tracer};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::{Identity, Liveness, NodeSnapshot, Process};
use mpitask_protocol::stack::{Target, Traced};
use mpitask_protocol::vitals::{Ending, ExitStatus, Forewarning};
use mpitask_protocol::wire::Query;
use nix::unistd::Pid;

use crate::clock::JobTime;
use crate::leftovers;
use crate::profile::Tick;
use crate::rank::{Rank, seconds_since_1970};
use crate::waiting::QueueMarks;

/// How many ranks each sample asks `/proc` about, in turn. Asking about all would cost too much.
const STATES_PER_SAMPLE: usize = 4;
/// The period of the samples is the resolution of every duration that mpitask shows. The period grows with the
/// number of ranks, so that the cost of sampling does not.
const PERIOD_PER_RANK: Duration = Duration::from_millis(2);
const PERIODS: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(500)];
/// So long after a query, the pages that it read are released.
const REST: Duration = Duration::from_secs(3);
/// In seconds: how much sooner than the daemon a rank may get the scheduler's SIGTERM.
const SIGNAL_SPREAD: f64 = 0.5;

pub struct Ranks {
    job: JobId,
    host: String,
    by_index: BTreeMap<u32, Rank>,
    time: JobTime,
    /// All live ranks are stopped.
    is_suspended: bool,
    /// The position of the next rank whose state is looked at.
    turn: usize,
    /// When the latest query came, until its pages have been released.
    asked: Option<Instant>,
    queues_marked: Instant,
    /// When the last rank was found to have ended.
    ended: Option<Instant>,
    /// Of the ranks that have died of a signal.
    pub last_stacks: Vec<Traced>,
}

fn has_crashed(rank: &Rank) -> bool {
    rank.exited && rank.read_identity().is_some_and(|identity| identity.abi.is_some() && !identity.finalized)
}

impl Ranks {
    pub fn new(job: JobId, host: String) -> Self {
        Self {
            job,
            host,
            by_index: BTreeMap::new(),
            time: JobTime::new(Instant::now()),
            is_suspended: false,
            turn: 0,
            asked: None,
            queues_marked: Instant::now(),
            ended: None,
            last_stacks: Vec::new(),
        }
    }

    /// Gives the rank's identity, if the rank is new.
    pub fn add(&mut self, pid: u32, region: &File, pidfd: Option<OwnedFd>) -> Option<&Identity> {
        // The kernel has no pid to give for a process in another pid namespace.
        if pid == 0 {
            warn!("refused a rank in another pid namespace");
            return None;
        }
        // A successor may have found the rank already.
        if self.live(pid).is_some() {
            return None;
        }
        let rank = Rank::new(pid, region, pidfd);
        let wanted = rank.identity.local_rank.or(rank.identity.rank.map(|rank| rank.0)).unwrap_or(0);
        let index = (wanted..=u32::MAX).find(|index| self.by_index.get(index).is_none_or(|holder| holder.exited))?;
        Some(&self.by_index.entry(index).insert_entry(rank).into_mut().identity)
    }

    pub fn identities(&self) -> impl Iterator<Item = &Identity> {
        self.by_index.values().map(|rank| &rank.identity)
    }

    fn live(&mut self, pid: u32) -> Option<&mut Rank> {
        self.by_index.values_mut().find(|rank| rank.pid == pid && !rank.exited)
    }

    pub fn set_connected(&mut self, pid: u32, connected: bool) {
        if let Some(rank) = self.live(pid) {
            rank.set_connected(connected);
        }
    }

    /// Takes `pid` for ended if it has finalized, and says whether it has.
    pub fn end_if_finalized(&mut self, pid: u32) -> bool {
        let has_finalized = |rank: &&mut Rank| rank.read_identity().is_some_and(|it| it.finalized);
        self.live(pid).filter(has_finalized).map(|rank| rank.exited = true).is_some()
    }

    /// Asks `/proc` whether `pid` has ended.
    pub fn has_exited(&mut self, pid: u32) -> bool {
        self.live(pid).is_none_or(|rank| rank.liveness() == Liveness::Exited)
    }

    pub fn exited(&self) -> usize {
        self.by_index.values().filter(|rank| rank.exited).count()
    }

    pub fn all_exited(&self) -> bool {
        self.by_index.values().all(|rank| rank.exited)
    }

    /// Whether all ranks have ended, and the launcher waits for nothing that they have left behind.
    pub fn is_over(&mut self) -> bool {
        if !self.all_exited() {
            self.ended = None;
            return false;
        }
        if self.has_crashed() {
            return true;
        }
        let is_first_look = self.ended.is_none();
        let seconds = self.ended.get_or_insert_with(Instant::now).elapsed().as_secs_f64();
        let ranks = || self.by_index.values();
        let mut candidates: Vec<u32> = match is_first_look {
            true => process::own_pids().collect(),
            false => ranks().flat_map(|rank| &rank.leftovers).map(|leftover| leftover.pid).collect(),
        };
        candidates.retain(|pid| ranks().all(|rank| rank.pid != *pid));
        let writers = leftovers::writers(candidates);
        self.by_index.values_mut().for_each(|rank| rank.leftovers = rank.output.leftovers(&writers, seconds));
        self.by_index.values().all(|rank| rank.leftovers.is_empty())
    }

    /// Says that `pid` is still alive, though its connection closed a while ago.
    pub fn note_survival(&mut self, pid: u32) {
        if let Some(rank) = self.live(pid).filter(|rank| !rank.is_doomed) {
            rank.ending = None;
        }
    }

    /// Takes note that `pid` is about to end, and gives it as the tracer wants it. `None` if it has finalized.
    pub fn doom(&mut self, pid: u32, status: Option<ExitStatus>) -> Option<Target> {
        let (now, rank) = (self.time.now(), self.live(pid)?);
        let Process { identity, books, .. } = rank.snapshot(0, &Level::Calls.into(), now);
        (identity.abi.is_some() && !identity.finalized).then_some(())?;
        (rank.is_doomed, rank.ending) = (true, Some(Ending { at: seconds_since_1970(), status }));
        Some(tracer::target(pid, &identity, &books))
    }

    /// Takes `pid` for ended, since nothing can stop its end any more.
    pub fn let_go(&mut self, pid: u32) {
        self.live(pid).into_iter().for_each(|rank| rank.exited = true);
    }

    /// For a rank that lives on after all, as when `MPI_Abort` has returned an error.
    pub fn reprieve(&mut self, pid: u32) {
        if let Some(rank) = self.live(pid).filter(|rank| rank.connected) {
            (rank.is_doomed, rank.ending) = (false, None);
        }
    }

    /// Marks the ranks that have not begun to end, but for the pid `except`, and says whether that is news of any.
    pub fn forewarn(&mut self, warning: Forewarning, except: Option<u32>) -> bool {
        // The same SIGTERM may have reached a rank first.
        let is_terminated = |ending: Ending| {
            let is_sigterm = ending.status.is_none_or(|it| it == ExitStatus::Signal(nix::libc::SIGTERM as u8));
            warning == Forewarning::Terminated && is_sigterm && seconds_since_1970() - ending.at < SIGNAL_SPREAD
        };
        let unwarned =
            self.by_index.values_mut().filter(|rank| rank.forewarning < Some(warning) && Some(rank.pid) != except);
        let warned = unwarned.filter(|rank| rank.ending.map_or(!rank.exited, is_terminated));
        warned.map(|rank| rank.forewarning = Some(warning)).count() > 0
    }

    /// The job has gone on after an error.
    pub fn forget_forewarnings(&mut self) {
        self.by_index.values_mut().for_each(|rank| rank.forewarning = None);
    }

    /// How many ranks have ended or are about to.
    pub fn ends(&self) -> usize {
        self.by_index.values().filter(|rank| rank.exited || rank.is_doomed).count()
    }

    pub fn is_whole_job(&self) -> bool {
        self.identities().all(|identity| identity.world_size.unwrap_or(1) as usize <= self.by_index.len())
    }

    /// For how long no rank has moved.
    pub fn stillness(&self) -> Option<Duration> {
        let live = self.by_index.values().filter(|rank| !rank.exited);
        Some(self.time.now() - live.filter_map(Rank::moved).max()?)
    }

    /// As a file is to have it: a rank that is about to end has ended.
    pub fn for_keeping(&mut self) -> NodeSnapshot {
        let mut answer = self.snapshot(&Level::Everything.into());
        for (process, rank) in
            answer.processes.iter_mut().zip(self.by_index.values()).filter(|(_, rank)| rank.is_doomed)
        {
            (process.liveness, process.vitals.ending) = (Liveness::Exited, rank.ending);
        }
        answer.add_stacks(self.last_stacks.clone());
        answer
    }

    /// Whether a rank has ended without `MPI_Finalize`.
    pub fn has_crashed(&self) -> bool {
        self.by_index.values().any(has_crashed)
    }

    pub fn has_unannounced_crash(&self) -> bool {
        self.by_index.values().any(|rank| !rank.is_doomed && has_crashed(rank))
    }

    pub fn sample_period(&self) -> Duration {
        (PERIOD_PER_RANK * self.by_index.len() as u32).clamp(PERIODS[0], PERIODS[1])
    }

    pub fn sample(&mut self) {
        if self.asked.take_if(|asked| asked.elapsed() > REST).is_some() {
            self.by_index.values().for_each(Rank::release_pages);
        }
        if self.queues_marked.elapsed() > QueueMarks::PERIOD {
            self.queues_marked = Instant::now();
            self.by_index.values_mut().for_each(|rank| rank.queue_marks.advance(rank.pid));
        }
        self.look_for_stops();
        let now = self.time.advance(Instant::now(), self.is_suspended);
        let live = self.by_index.len() - self.exited();
        for (position, rank) in self.by_index.values_mut().filter(|rank| !rank.exited).enumerate() {
            if (position + live - self.turn % live) % live < STATES_PER_SAMPLE {
                rank.look_for_work(now);
            }
            rank.advance_clocks(now);
        }
    }

    /// Gives the number of ranks.
    pub fn sample_profiles(&mut self, tick: Tick) -> usize {
        let running = self.by_index.values_mut().filter(|rank| !rank.exited && !self.is_suspended);
        running.for_each(|rank| _ = rank.sample_profile(tick));
        self.by_index.len()
    }

    fn look_for_stops(&mut self) {
        let mut live: Vec<&mut Rank> = self.by_index.values_mut().filter(|rank| !rank.exited).collect();
        self.turn = (self.turn + STATES_PER_SAMPLE) % live.len().max(1);
        live.rotate_left(self.turn);
        let stopped = live.iter_mut().take(STATES_PER_SAMPLE).map(|rank| rank.liveness() == Liveness::Stopped);
        // Not `all`: each of these ranks is to be looked at.
        let are_stopped = stopped.filter(|is_stopped| !is_stopped).count() == 0;
        let was_suspended = self.is_suspended;
        self.is_suspended =
            are_stopped && (was_suspended || live.iter_mut().all(|rank| rank.liveness() == Liveness::Stopped));
        if was_suspended && !self.is_suspended {
            live.iter_mut().for_each(|rank| rank.stopped_since = None);
        }
    }

    /// Notices the ends that no closing connection announces: a forked child may hold it open.
    pub fn look_for_exits(&mut self) {
        for rank in self.by_index.values_mut() {
            if !rank.connected || nix::sys::signal::kill(Pid::from_raw(rank.pid as i32), None).is_err() {
                rank.liveness();
            }
        }
    }

    pub fn snapshot(&mut self, query: &Query) -> NodeSnapshot {
        self.asked = Some(Instant::now());
        let (now, taken) = (self.time.advance(Instant::now(), self.is_suspended), seconds_since_1970());
        let processes = self.by_index.iter_mut().map(|(index, rank)| rank.snapshot(*index, query, now));
        NodeSnapshot {
            job: self.job,
            host: self.host.clone(),
            taken,
            level: query.level,
            processes: processes.collect(),
            machine: Default::default(),
        }
    }
}
