//! The job's processes on this host.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant, UNIX_EPOCH};

use mpitask_protocol::ids::JobId;
use mpitask_protocol::snapshot::{Activity, Books, Identity, Liveness, Loss, NodeSnapshot, Process};
use mpitask_protocol::stack::Indices;
use mpitask_protocol::vitals::{Ending, Vitals};
use mpitask_protocol::wire::Query;
use mpitask_shm::{Mapping, Pulse, Region, ThreadSlot, Timing};
use nix::unistd::Pid;

use crate::clock::{Clock, JobTime};
use crate::waiting::{QueueMarks, Sleeps};
use crate::work::Work;
use crate::{procfs, system};

/// How many ranks each sample asks `/proc` about, in turn. Asking about all would cost too much.
const STATES_PER_SAMPLE: usize = 4;
/// The period of the samples is the resolution of every duration that mpitask shows. It grows with the number of
/// ranks, so that their cost does not.
const PERIOD_PER_RANK: Duration = Duration::from_millis(2);
const PERIODS: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(500)];
/// So long after a query, the pages that it read are released.
const REST: Duration = Duration::from_secs(3);

pub struct Ranks {
    job: JobId,
    host: String,
    by_index: BTreeMap<u32, Rank>,
    time: JobTime,
    /// All live ranks are stopped.
    is_suspended: bool,
    /// The position of the next rank whose state is looked at.
    turn: usize,
    /// `None` once it has rested since.
    asked: Option<Instant>,
    queues_marked: Instant,
}

struct Rank {
    pid: u32,
    /// `None` if it had already gone when it was added.
    start_time: Option<u64>,
    pidfd: Option<OwnedFd>,
    exited: bool,
    /// Set as soon as it seems to be ending.
    ending: Option<Ending>,
    stopped_since: Option<Instant>,
    /// Its connection is open. If not, it is ending, or has never had one to this daemon.
    connected: bool,
    /// `None` for a region of another size than this release's.
    mapping: Option<Mapping>,
    /// As last read; it still names a rank that has damaged its region.
    identity: Identity,
    clocks: Vec<Clock>,
    queue_marks: QueueMarks,
    sleeps: Sleeps,
    work: Work,
}

fn readable(mapping: &Option<Mapping>) -> Option<&Region> {
    mapping.as_ref().map(Mapping::region).filter(|region| region.is_readable())
}

fn observe(clocks: &mut Vec<Clock>, slot: usize, pulse: Pulse, now: Instant) -> Timing {
    clocks.resize_with(clocks.len().max(slot + 1), Clock::default);
    clocks[slot].observe(pulse, now)
}

fn seconds_since_1970() -> f64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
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
        }
    }

    /// Says who the rank is, if it is new.
    pub fn add(&mut self, pid: u32, region: &File, pidfd: Option<OwnedFd>) -> Option<&Identity> {
        // The kernel gives 0 for a process in another pid namespace.
        if pid == 0 || self.live(pid).is_some() {
            return None;
        }
        let mapping = Mapping::open(region).ok();
        let identity = readable(&mapping).and_then(Region::identity).unwrap_or_default();
        let wanted = identity.local_rank.or(identity.rank.map(|rank| rank.0)).unwrap_or(0);
        let index = (wanted..=u32::MAX).find(|index| self.by_index.get(index).is_none_or(|holder| holder.exited))?;
        // A rank may crash before the daemon has started. Its region still tells where.
        let (start_time, clocks) = (procfs::status(pid).map(|status| status.start_time), Vec::new());
        let rank = Rank {
            pid,
            start_time,
            pidfd,
            exited: false,
            ending: None,
            stopped_since: None,
            connected: false,
            mapping,
            identity,
            clocks,
            queue_marks: QueueMarks::new(pid),
            sleeps: Sleeps::default(),
            work: Work::default(),
        };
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
            rank.connected = connected;
            rank.ending = (!connected).then(|| Ending { at: seconds_since_1970(), status: None });
        }
    }

    /// Takes `pid` for ended if it has finalized, and says whether it has.
    pub fn dismiss(&mut self, pid: u32) -> bool {
        let has_finalized =
            |rank: &&mut Rank| readable(&rank.mapping).and_then(Region::identity).is_some_and(|it| it.finalized);
        self.live(pid).filter(has_finalized).map(|rank| rank.exited = true).is_some()
    }

    /// Looks whether `pid` has ended, and says so.
    pub fn has_exited(&mut self, pid: u32) -> bool {
        self.live(pid).is_none_or(|rank| rank.liveness() == Liveness::Exited)
    }

    pub fn exited(&self) -> usize {
        self.by_index.values().filter(|rank| rank.exited).count()
    }

    pub fn all_exited(&self) -> bool {
        self.by_index.values().all(|rank| rank.exited)
    }

    /// Says that `pid` is still alive, though its connection closed a while ago.
    pub fn note_survival(&mut self, pid: u32) {
        if let Some(rank) = self.live(pid) {
            rank.ending = None;
        }
    }

    /// Whether a rank has ended without `MPI_Finalize`.
    pub fn has_crashed(&self) -> bool {
        let identity = |rank: &Rank| readable(&rank.mapping).and_then(Region::identity);
        let mut ended = self.by_index.values().filter(|rank| rank.exited).filter_map(identity);
        ended.any(|identity| identity.abi.is_some() && !identity.finalized)
    }

    pub fn sample_period(&self) -> Duration {
        (PERIOD_PER_RANK * self.by_index.len() as u32).clamp(PERIODS[0], PERIODS[1])
    }

    pub fn sample(&mut self) {
        if self.asked.take_if(|asked| asked.elapsed() > REST).is_some() {
            self.by_index.values().flat_map(|rank| &rank.mapping).for_each(Mapping::release_pages);
        }
        if self.queues_marked.elapsed() > QueueMarks::PERIOD {
            self.queues_marked = Instant::now();
            self.by_index.values_mut().for_each(|rank| rank.queue_marks.advance(rank.pid));
        }
        self.look_for_stops();
        let now = self.time.advance(Instant::now(), self.is_suspended);
        let live = self.by_index.len() - self.exited();
        for (position, rank) in self.by_index.values_mut().filter(|rank| !rank.exited).enumerate() {
            let threads = readable(&rank.mapping).map_or(&[][..], Region::threads);
            if (position + live - self.turn % live) % live < STATES_PER_SAMPLE {
                rank.work.look(rank.pid, threads, now);
            }
            for (slot, thread) in threads.iter().enumerate() {
                observe(&mut rank.clocks, slot, thread.pulse(), now);
            }
        }
    }

    fn look_for_stops(&mut self) {
        let mut live: Vec<&mut Rank> = self.by_index.values_mut().filter(|rank| !rank.exited).collect();
        self.turn = (self.turn + STATES_PER_SAMPLE) % live.len().max(1);
        live.rotate_left(self.turn);
        let stopped = live.iter_mut().take(STATES_PER_SAMPLE).map(|rank| rank.liveness() == Liveness::Stopped);
        // Not `all`: each of them is to be looked at.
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
        let processes = self.by_index.iter_mut().map(|(index, rank)| {
            // A rank that is found to have ended has made its last entry in its books.
            let (liveness, books) = (rank.liveness(), rank.books(query, now));
            let vitals = rank.vitals(query, &books, now);
            Process { index: *index, pid: rank.pid, liveness, identity: rank.identity.clone(), vitals, books }
        });
        NodeSnapshot {
            job: self.job,
            host: self.host.clone(),
            taken,
            processes: processes.collect(),
            machine: Default::default(),
        }
    }
}

impl Rank {
    fn liveness(&mut self) -> Liveness {
        let status = (!self.exited).then(|| procfs::status(self.pid)).flatten();
        let status = status.filter(|status| Some(status.start_time) == self.start_time);
        let liveness = status.map_or(Liveness::Exited, |status| status.liveness);
        self.exited = liveness == Liveness::Exited;
        let exit = status.and_then(|status| status.exit);
        if self.exited || exit.is_some() {
            let ending = self.ending.get_or_insert(Ending { at: seconds_since_1970(), status: None });
            ending.status = ending.status.or(exit).or_else(|| system::collected_status(self.pidfd.as_ref()?));
        }
        self.stopped_since = (liveness == Liveness::Stopped).then(|| self.stopped_since.unwrap_or_else(Instant::now));
        liveness
    }

    fn vitals(&mut self, query: &Query, books: &Books, now: Instant) -> Vitals {
        let has_called = |tid| books.threads.iter().any(|thread| thread.tid == tid);
        let is_the_programs = |tid| has_called(tid) || !self.identity.library_threads.contains(&tid);
        let mut vitals = Vitals {
            stopped_seconds: self.stopped_since.map_or(0.0, |since| since.elapsed().as_secs_f64()),
            ending: self.ending.filter(|_| self.exited),
            ..Vitals::default()
        };
        if query.threads && !self.exited {
            vitals.threads = procfs::threads(self.pid, is_the_programs);
            vitals.handles_alarm = procfs::status(self.pid).is_some_and(|status| status.handles_alarm);
        }
        if let Some(threads) = readable(&self.mapping).map(Region::threads).filter(|_| query.threads && !self.exited) {
            self.work.look(self.pid, threads, now);
            vitals.seconds_since_work = self.work.seconds_since(now);
            vitals.is_in_callback = threads.iter().any(ThreadSlot::is_in_callback);
        }
        if query.placement && !self.exited {
            vitals.cpus = procfs::cpus(self.pid);
        }
        if (query.machine || query.stacks != Indices::NONE) && !self.exited {
            vitals.queueing = self.queue_marks.queueing(self.pid);
            let away = || books.threads.iter().filter(|it| it.activity == Activity::Outside && it.seconds > 0.0);
            vitals.system_calls = self.sleeps.look(self.pid, away().map(|thread| thread.tid));
            let swapped = away().next().and_then(|_| procfs::status_number(self.pid, "VmSwap"));
            vitals.swapped_bytes = swapped.unwrap_or(0) << 10;
        }
        vitals
    }

    fn books(&mut self, query: &Query, now: Instant) -> Books {
        let Some((region, identity)) = readable(&self.mapping).and_then(|region| Some((region, region.identity()?)))
        else {
            let was_readable = self.identity != Identity::default();
            let loss = if was_readable { Loss::Damage } else { Loss::OtherRelease };
            return Books { losses: [(loss, 1)].into(), ..Books::default() };
        };
        self.identity = identity;
        let timing = |slot, pulse| observe(&mut self.clocks, slot, pulse, now);
        self.identity.abi.map(|abi| region.books(abi, query, timing)).unwrap_or_default()
    }
}
