//! What one sample finds a rank doing.

use mpitask_protocol::calls::Kind;
use mpitask_protocol::ids::Site;
use mpitask_protocol::snapshot::Origin;
use mpitask_shm::{Mapping, Pulse, RawCall, ThreadReader};

use super::polls::PollingLoops;
use super::timer::Tick;

/// How much of a thread's liveliness outlasts a sample.
const MEMORY: f32 = 0.99;

pub struct Sight<'a> {
    pub region: &'a Mapping,
    pub thread: ThreadReader<'a>,
    pub pulse: Pulse,
    /// The call that the thread is in or after, unless it was overwritten as it was read.
    pub call: Option<RawCall>,
    pub is_in_mpi: bool,
    /// By all threads, since the process started.
    pub calls_made: u64,
}

pub fn origin(call: &RawCall) -> Origin {
    Origin { function: call.function, site: Site(call.site as u64) }
}

/// Follows the thread that has lately made calls most often. Another may wait in one call for the whole job, at no cost.
#[derive(Default)]
pub struct Observer {
    /// By slot: the thread's latest serial number, and how many recent samples found that changed.
    liveliness: Vec<(u64, f32)>,
    slot: usize,
    tid: u32,
    loops: PollingLoops,
}

impl Observer {
    pub fn tid(&self) -> u32 {
        self.tid
    }

    pub fn thread<'a>(&self, region: &'a Mapping) -> Option<ThreadReader<'a>> {
        region.threads().nth(self.slot)
    }

    pub fn look<'a>(&mut self, pid: u32, region: &'a Mapping, tick: Tick) -> Option<Sight<'a>> {
        let (mut liveliest, mut most, mut calls_made) = (None, -1.0, 0u64);
        for (slot, thread) in region.threads().enumerate() {
            self.liveliness.resize(self.liveliness.len().max(slot + 1), (0, 0.0));
            let (pulse, (serial, liveliness)) = (thread.pulse(), &mut self.liveliness[slot]);
            let has_moved = std::mem::replace(serial, pulse.serial) != pulse.serial;
            *liveliness = *liveliness * MEMORY + f32::from(has_moved);
            calls_made = calls_made.wrapping_add(pulse.serial);
            if pulse.tid != 0 && pulse.serial > 0 && *liveliness > most {
                // Read at once, while the entry is still in the ring.
                (liveliest, most) = (Some((slot, thread, pulse, thread.call(pulse.serial))), *liveliness);
            }
        }
        let (slot, thread, pulse, call) = liveliest?;
        (self.slot, self.tid) = (slot, pulse.tid);
        match (call.map(|call| call.function.spec().kind), pulse.inside) {
            (Some(Kind::Init | Kind::SessionInit), true) | (Some(Kind::Finalize), false) => return None,
            _ => {}
        }
        let polls_in_vain = call.is_some_and(|call| self.loops.is_waiting(pid, pulse, origin(&call), tick));
        Some(Sight { region, thread, pulse, call, is_in_mpi: pulse.inside || polls_in_vain, calls_made })
    }
}
