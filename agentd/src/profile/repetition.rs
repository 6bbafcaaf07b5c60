//! Notices a thread that keeps to one short cycle of calls.
//!
//! In a cycle, a call's serial number tells which call it is. So each sample checks the calls since the last, without seeing them.

use mpitask_protocol::profile::Repetition;
use mpitask_protocol::snapshot::Origin;
use mpitask_shm::ThreadReader;

use super::sight::{Sight, origin};
use super::timer::Tick;

const LONGEST_CYCLE: u64 = 16;
/// So many of the latest calls must fit a cycle.
const EVIDENCE: u64 = 48;

#[derive(Default)]
pub struct Repeats(Option<Cycle>);

struct Cycle {
    /// By serial number, modulo their number.
    calls: Vec<Origin>,
    tid: u32,
    serials: [u64; 2],
    seconds: f64,
}

impl Repeats {
    pub fn search(&mut self, thread: ThreadReader) {
        let pulse = thread.pulse();
        let Some(oldest) = pulse.serial.checked_sub(EVIDENCE).filter(|_| self.0.is_none()) else { return };
        let latest = (oldest..pulse.serial).map(|serial| thread.call(serial).as_ref().map(origin));
        self.0 = latest.collect::<Option<Vec<Origin>>>().and_then(|latest| {
            let length = (1..=LONGEST_CYCLE as usize)
                .find(|length| latest[*length..].iter().eq(&latest[..latest.len() - length]))?;
            let mut calls = latest[..length].to_vec();
            calls.rotate_right((oldest % length as u64) as usize);
            Some(Cycle { calls, tid: pulse.tid, serials: [pulse.serial; 2], seconds: 0.0 })
        });
    }

    pub fn follow(&mut self, Sight { pulse, call, .. }: &Sight, tick: Tick) {
        self.0.take_if(|cycle| {
            let expected = cycle.calls[(pulse.serial % cycle.calls.len() as u64) as usize];
            (cycle.serials[1], cycle.seconds) = (pulse.serial, cycle.seconds + tick.seconds);
            cycle.tid != pulse.tid || call.is_some_and(|call| origin(&call) != expected)
        });
    }

    pub fn found(&self) -> Option<Repetition> {
        let Cycle { calls, serials: [first, last], seconds, .. } = self.0.as_ref()?;
        Some(Repetition {
            cycle: calls.clone(),
            rounds: last.saturating_sub(*first) / calls.len() as u64,
            seconds: *seconds,
        })
    }
}
