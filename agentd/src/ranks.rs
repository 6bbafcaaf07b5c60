//! The job's processes on this host.

use std::collections::BTreeMap;
use std::fs::File;
use std::time::Instant;

use mpitask_protocol::ids::JobId;
use mpitask_protocol::snapshot::{Books, Identity, Liveness, Loss, NodeSnapshot, Process};
use mpitask_protocol::wire::Query;
use mpitask_shm::{Mapping, Pulse, Region, Timing};
use nix::unistd::Pid;

use crate::clock::Clock;
use crate::procfs;

pub struct Ranks {
    job: JobId,
    host: String,
    by_index: BTreeMap<u32, Rank>,
}

struct Rank {
    pid: u32,
    start_time: u64,
    exited: bool,
    /// Its connection is open. If not, it is ending, or has never had one to this daemon.
    connected: bool,
    /// `None` for a region of another size than this release's.
    mapping: Option<Mapping>,
    /// As last read; it still names a rank that has damaged its region.
    identity: Identity,
    clocks: Vec<Clock>,
}

fn readable(mapping: &Option<Mapping>) -> Option<&Region> {
    mapping.as_ref().map(Mapping::region).filter(|region| region.is_readable())
}

fn observe(clocks: &mut Vec<Clock>, slot: usize, pulse: Pulse) -> Timing {
    clocks.resize_with(clocks.len().max(slot + 1), Clock::default);
    clocks[slot].observe(pulse, Instant::now())
}

impl Ranks {
    pub fn new(job: JobId, host: String) -> Self {
        Self { job, host, by_index: BTreeMap::new() }
    }

    pub fn add(&mut self, pid: u32, region: &File) {
        let Some(status) = procfs::status(pid).filter(|_| self.live(pid).is_none()) else { return };
        let mapping = Mapping::open(region).ok();
        let identity = readable(&mapping).and_then(Region::identity).unwrap_or_default();
        let wanted = identity.local_rank.or(identity.rank.map(|rank| rank.0)).unwrap_or(0);
        let is_free = |index: &u32| self.by_index.get(index).is_none_or(|holder| holder.exited);
        if let Some(index) = (wanted..=u32::MAX).find(is_free) {
            let (start_time, clocks) = (status.start_time, Vec::new());
            self.by_index
                .insert(index, Rank { pid, start_time, exited: false, connected: false, mapping, identity, clocks });
        }
    }

    fn live(&mut self, pid: u32) -> Option<&mut Rank> {
        self.by_index.values_mut().find(|rank| rank.pid == pid && !rank.exited)
    }

    pub fn set_connected(&mut self, pid: u32, connected: bool) {
        if let Some(rank) = self.live(pid) {
            rank.connected = connected;
        }
    }

    /// Looks whether `pid` has ended, and says so.
    pub fn has_exited(&mut self, pid: u32) -> bool {
        self.live(pid).is_none_or(|rank| rank.liveness() == Liveness::Exited)
    }

    pub fn all_exited(&self) -> bool {
        self.by_index.values().all(|rank| rank.exited)
    }

    pub fn sample(&mut self) {
        for rank in self.by_index.values_mut().filter(|rank| !rank.exited) {
            let threads = readable(&rank.mapping).map_or(&[][..], Region::threads);
            for (slot, thread) in threads.iter().enumerate() {
                observe(&mut rank.clocks, slot, thread.pulse());
            }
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
        let processes = self.by_index.iter_mut().map(|(index, rank)| {
            let books = rank.books(query);
            Process { index: *index, pid: rank.pid, liveness: rank.liveness(), identity: rank.identity.clone(), books }
        });
        NodeSnapshot { job: self.job, host: self.host.clone(), processes: processes.collect() }
    }
}

impl Rank {
    fn liveness(&mut self) -> Liveness {
        let status = (!self.exited).then(|| procfs::status(self.pid)).flatten();
        let status = status.filter(|status| status.start_time == self.start_time);
        let liveness = status.map_or(Liveness::Exited, |status| status.liveness);
        self.exited = liveness == Liveness::Exited;
        liveness
    }

    fn books(&mut self, query: &Query) -> Books {
        let Some((region, identity)) = readable(&self.mapping).and_then(|region| Some((region, region.identity()?)))
        else {
            let was_readable = self.identity != Identity::default();
            let loss = if was_readable { Loss::Damage } else { Loss::OtherRelease };
            return Books { losses: [(loss, 1)].into(), ..Books::default() };
        };
        self.identity = identity;
        let timing = |slot, pulse| observe(&mut self.clocks, slot, pulse);
        self.identity.abi.map(|abi| region.books(abi, query, timing)).unwrap_or_default()
    }
}
