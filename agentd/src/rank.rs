//! One rank: its region, and what the daemon has seen of its process over time.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::time::{Instant, UNIX_EPOCH};

use log::warn;
use mpitask_host::process::{self, Status};
use mpitask_host::{cpus, threads};
use mpitask_protocol::level::Topic;
use mpitask_protocol::snapshot::{Activity, Books, Identity, Liveness, Loss, Process, Thread};
use mpitask_protocol::vitals::{Ending, Forewarning, Leftover, OsThread, ThreadState, Vitals};
use mpitask_protocol::wire::Query;
use mpitask_shm::{Mapping, Pulse, ThreadReader, Timing};

use crate::clock::Clock;
use crate::leftovers::Output;
use crate::library_threads::LibraryThreads;
use crate::naps::Naps;
use crate::profile::{Profiler, Tick};
use crate::system;
use crate::waiting::{QueueMarks, Sleeps, parked_after};
use crate::work::Work;

pub struct Rank {
    pub pid: u32,
    /// `None` if the process had already gone when it was added.
    start_time: Option<u64>,
    pidfd: Option<OwnedFd>,
    pub exited: bool,
    /// Set as soon as the rank seems to be ending.
    pub ending: Option<Ending>,
    /// The rank has announced its end, and waits until that is kept.
    pub is_doomed: bool,
    pub forewarning: Option<Forewarning>,
    pub stopped_since: Option<Instant>,
    /// A rank whose connection is not open is ending, or has never had one to this daemon.
    pub connected: bool,
    /// `None` for a region of another size than this release's.
    mapping: Option<Mapping>,
    /// As last read, so that a rank that has damaged its region still has a name.
    pub identity: Identity,
    clocks: Vec<Clock>,
    pub queue_marks: QueueMarks,
    sleeps: Sleeps,
    work: Work,
    naps: Naps,
    profiler: Profiler,
    library_threads: LibraryThreads,
    pub output: Output,
    pub leftovers: Vec<Leftover>,
}

/// In seconds. `/proc` is asked more about a thread that has stayed in one call for so long.
const LONG_CALL: f64 = 0.2;

fn is_in_long_call(thread: &Thread) -> bool {
    thread.is_in_mpi() && thread.seconds >= LONG_CALL
}

pub fn seconds_since_1970() -> f64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

fn readable(mapping: &Option<Mapping>) -> Option<&Mapping> {
    mapping.as_ref().filter(|region| region.is_readable())
}

fn observe(clocks: &mut Vec<Clock>, slot: usize, pulse: Pulse, now: Instant) -> Timing {
    clocks.resize_with(clocks.len().max(slot + 1), Clock::default);
    clocks[slot].observe(pulse, now)
}

impl Rank {
    /// A rank may crash before the daemon has started. Its region still tells where.
    pub fn new(pid: u32, region: &File, pidfd: Option<OwnedFd>) -> Self {
        let mapping = Mapping::open(region);
        match &mapping {
            Err(error) => warn!("cannot map the region of pid {pid}: {error}"),
            Ok(mapping) if !mapping.is_readable() => warn!("pid {pid} has the region of another release"),
            Ok(_) => {}
        }
        let mapping = mapping.ok();
        Self {
            pid,
            start_time: process::status(pid).map(|status| status.start_time),
            pidfd,
            exited: false,
            ending: None,
            is_doomed: false,
            forewarning: None,
            stopped_since: None,
            connected: false,
            identity: readable(&mapping).and_then(Mapping::identity).unwrap_or_default(),
            mapping,
            clocks: Vec::new(),
            queue_marks: QueueMarks::new(pid),
            sleeps: Sleeps::default(),
            work: Work::default(),
            naps: Naps::default(),
            profiler: Profiler::default(),
            library_threads: LibraryThreads::default(),
            output: Output::of(pid),
            leftovers: Vec::new(),
        }
    }

    /// As the region has it now.
    pub fn read_identity(&self) -> Option<Identity> {
        readable(&self.mapping)?.identity()
    }

    pub fn set_connected(&mut self, connected: bool) {
        self.connected = connected;
        if !self.is_doomed {
            self.ending = (!connected).then(|| Ending { at: seconds_since_1970(), status: None });
        }
    }

    /// When a thread was last seen to move.
    pub fn moved(&self) -> Option<Instant> {
        self.clocks.iter().filter_map(Clock::since).max()
    }

    pub fn release_pages(&self) {
        self.mapping.iter().for_each(Mapping::release_pages);
    }

    pub fn look_for_work(&mut self, now: Instant) {
        let threads = || readable(&self.mapping).into_iter().flat_map(Mapping::threads);
        self.work.look(self.pid, threads(), now);
        self.naps.look(self.pid, threads(), now);
        readable(&self.mapping).into_iter().for_each(|region| self.profiler.look_closer(self.pid, region));
    }

    pub fn sample_profile(&mut self, tick: Tick) -> Option<()> {
        let region = readable(&self.mapping)?;
        let sight = self.profiler.look(self.pid, region, tick)?;
        if !self.profiler.has_begun() {
            // `MPI_Init` has added to it.
            self.identity = region.identity()?;
        }
        self.profiler.count(self.pid, &sight, self.identity.abi?, self.identity.world_size.unwrap_or(1), tick);
        Some(())
    }

    pub fn advance_clocks(&mut self, now: Instant) {
        for (slot, thread) in readable(&self.mapping).into_iter().flat_map(Mapping::threads).enumerate() {
            observe(&mut self.clocks, slot, thread.pulse(), now);
        }
    }

    pub fn liveness(&mut self) -> Liveness {
        liveness_of(self.read_status())
    }

    /// Also takes note of an end or a stop. `None` once the process has gone.
    fn read_status(&mut self) -> Option<Status> {
        let status = (!self.exited).then(|| process::status(self.pid)).flatten();
        let status = status.filter(|status| Some(status.start_time) == self.start_time);
        let liveness = liveness_of(status);
        self.exited = liveness == Liveness::Exited;
        let exit = status.and_then(|status| status.exit);
        if self.exited || exit.is_some() {
            let ending = self.ending.get_or_insert(Ending { at: seconds_since_1970(), status: None });
            ending.status = ending.status.or(exit).or_else(|| system::collected_status(self.pidfd.as_ref()?));
        }
        self.stopped_since = (liveness == Liveness::Stopped).then(|| self.stopped_since.unwrap_or_else(Instant::now));
        status
    }

    pub fn snapshot(&mut self, index: u32, query: &Query, now: Instant) -> Process {
        // The status comes first: a rank that is found to have ended has made its last entry in its books.
        let (status, books) = (self.read_status(), self.books(query, now));
        let vitals = self.vitals(query, status, &books, now);
        Process {
            index,
            pid: self.pid,
            liveness: liveness_of(status),
            identity: self.identity.clone(),
            vitals,
            books,
            motion: None,
            trace: None,
            world: None,
        }
    }

    fn vitals(&mut self, query: &Query, status: Option<Status>, books: &Books, now: Instant) -> Vitals {
        let stopped_seconds = self.stopped_since.map_or(0.0, |since| since.elapsed().as_secs_f64());
        let mut vitals = Vitals::default();
        (vitals.stopped_seconds, vitals.forewarning) = (stopped_seconds, self.forewarning);
        if self.exited {
            (vitals.ending, vitals.leftovers) = (self.ending, self.leftovers.clone());
            return vitals;
        }
        if query.level.includes(Topic::Profile) {
            vitals.cpu_seconds = status.map(|status| status.cpu_seconds().iter().sum());
            vitals.resident_bytes = status.map(|status| status.resident_bytes);
        }
        if query.level.includes(Topic::Threads) {
            let has_called = |tid| books.threads.iter().any(|thread| thread.tid == tid);
            let is_the_programs = |tid| has_called(tid) || !self.identity.library_threads.contains(&tid);
            vitals.threads = threads::of(self.pid, is_the_programs).into();
            vitals.handles_alarm = status.is_some_and(|status| status.handles_alarm);
            if let Some(region) = readable(&self.mapping) {
                self.work.look(self.pid, region.threads(), now);
                vitals.seconds_since_work = self.work.seconds_since(now);
                vitals.is_in_callback = region.threads().any(ThreadReader::is_in_callback);
            }
            if books.threads.iter().any(is_in_long_call) {
                let others: Vec<u32> = vitals.threads.iter().map(|it| it.tid).filter(|tid| !has_called(*tid)).collect();
                let of_library = self.library_threads.among(self.pid, &others);
                vitals.threads.retain(|thread| !of_library.contains(&thread.tid));
                vitals.threads.iter_mut().for_each(|thread| self.look_closer(thread, books));
            }
        }
        if query.level.includes(Topic::Placement) {
            vitals.cpus = cpus::affinity(self.pid).into();
        }
        if query.level.includes(Topic::Machine) || query.stacks.is_some() {
            vitals.queueing = self.queue_marks.queueing(self.pid);
            let away = || books.threads.iter().filter(|it| *it.activity == Activity::Outside && it.seconds > 0.0);
            let inside = books.threads.iter().filter(|it| is_in_long_call(it));
            vitals.system_calls = self.sleeps.look(self.pid, away().chain(inside).map(|thread| thread.tid));
            vitals.swapped_bytes = away().next().and_then(|_| process::swapped_bytes(self.pid)).unwrap_or(0);
        }
        vitals
    }

    /// For each thread of a rank that waits.
    fn look_closer(&self, thread: &mut OsThread, books: &Books) {
        if books.threads.iter().any(|it| it.tid == thread.tid && it.is_in_mpi()) {
            let mut slots = readable(&self.mapping).into_iter().flat_map(Mapping::threads);
            let address = slots.find(|slot| slot.pulse().tid == thread.tid).and_then(ThreadReader::exception_count);
            let exceptions = address.and_then(|address| process::memory(self.pid, address, size_of::<u32>()));
            thread.is_unwinding = exceptions.is_some_and(|count| count.iter().any(|byte| *byte != 0));
            thread.naps = self.naps.does_nap(thread.tid);
        } else if self.identity.concurrent && thread.state == ThreadState::Sleeping {
            thread.parked_after = parked_after(self.pid, thread.tid);
        }
    }

    fn books(&mut self, query: &Query, now: Instant) -> Books {
        let Some((region, identity)) = readable(&self.mapping).and_then(|region| Some((region, region.identity()?)))
        else {
            let was_readable = self.identity != Identity::default();
            let loss = if was_readable { Loss::Damage } else { Loss::OtherRelease };
            return Books::lost(loss);
        };
        self.identity = identity;
        let timing = |slot, pulse| observe(&mut self.clocks, slot, pulse, now);
        let mut books = self.identity.abi.map(|abi| region.books(abi, query.level, timing)).unwrap_or_default();
        if query.level.includes(Topic::Profile) {
            self.profiler.profile(query.window).into_iter().for_each(|profile| region.add_profile(&mut books, profile));
        }
        books
    }
}

fn liveness_of(status: Option<Status>) -> Liveness {
    status.map_or(Liveness::Exited, |status| status.liveness)
}
