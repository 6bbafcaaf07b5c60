//! Each communicator's collectives: how many were started, and the first and last runs of equal ones.
//!
//! Members most often part ways during set-up or just before the hang. For the time between, there is
//! a digest.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use mpitask_protocol::abi::Abi;
use mpitask_protocol::calls::{Function, Kind};
use mpitask_protocol::collective::{CollectiveRun, Collectives, digest};
use mpitask_protocol::snapshot::Loss;

use crate::call::{RawCall, RawId};
use crate::cell::SeqCell;
use crate::region::Region;
use crate::slots::{CollectiveLog, EARLIEST, LATEST};
use crate::table::add;

/// What the collectives of a run have in common: origin, operation and datatype, root, count.
#[inline(always)]
fn shape(call: &RawCall) -> [u64; 4] {
    let transfer = &call.transfer;
    let operands = u64::from(transfer.datatype.0) << 32 | call.detail & 0xff;
    [RawCall::origin(call.function, call.site), operands, transfer.envelope(), transfer.count as u64]
}

impl CollectiveLog {
    pub(crate) fn reset(&self) {
        self.count.store(0, Relaxed);
        self.begun.store(0, Relaxed);
        self.first_failure.store(0, Relaxed);
    }

    #[inline(always)]
    fn cell(&self, run: u64) -> &SeqCell<7> {
        let position = run.wrapping_sub(1);
        &self.runs[if position < EARLIEST { position } else { EARLIEST + position % LATEST } as usize]
    }

    #[inline(never)]
    fn begin_run(&self, [origin, operands, root, count]: [u64; 4], number: u64, signature: u64) {
        let begun = self.begun.load(Relaxed);
        let [.., first, previous, earlier] = self.cell(begun).words.each_ref().map(|word| word.load(Relaxed));
        let earlier = if begun == 0 { 0 } else { digest(earlier, previous, first..number) };
        let run = begun.wrapping_add(1);
        self.cell(run).write_words(run, [origin, operands, root, count, number, signature, earlier]);
        self.begun.store(run, Release);
    }

    pub(crate) fn read(&self, comm: RawId, abi: Abi) -> Collectives {
        let (begun, count) = (self.begun.load(Acquire), self.count.load(Acquire));
        let words = |run: u64| self.cell(run).read(|stamp, words| (stamp == run).then_some(words))?;
        let run = |run: u64| {
            let [origin, operands, root, items, first, signature, earlier] = words(run)?;
            let detail = first << 8 | operands & 0xff;
            let call = RawCall::from_parts(origin, comm, operands >> 32, root, items, detail)?.interpret(abi);
            // If the next run is forgotten, so is where this one ended.
            let end = if run == begun { count.checked_add(1) } else { words(run + 1).map(|next| next[4]) };
            let length = end.map_or(1, |end| end.saturating_sub(first));
            Some(CollectiveRun { call, length, signature, earlier })
        };
        let latest = begun.saturating_sub(LATEST - 1).max(EARLIEST + 1)..=begun;
        let first_failure = Some(self.first_failure.load(Relaxed)).filter(|number| *number > 0);
        Collectives { count, runs: (1..=begun.min(EARLIEST)).chain(latest).filter_map(run).collect(), first_failure }
    }
}

impl Region {
    #[inline(always)]
    pub(crate) fn collective_log(&self, comm: RawId) -> Option<&CollectiveLog> {
        self.collectives.get(self.annex(), comm.slot()?)
    }

    /// A collective is counted on entry, but the library may not count one that it refuses. Members that fail
    /// to open a file all do so together. The arguments are those of its [`RawCall`].
    #[cold]
    pub fn note_failure(&self, function: Function, comm: RawId, detail: u64) {
        if function.spec().is_collective() && function.spec().kind != Kind::NewFile {
            self.count_loss(Loss::Collectives);
            self.collective_log(comm).map(|log| log.first_failure.compare_exchange(0, detail >> 8, Relaxed, Relaxed));
        }
    }

    /// Gives the collective's number. `racing` says that another thread may do the same, in an erroneous
    /// program.
    #[inline(always)]
    pub fn count_collective(&self, comm: RawId, call: &RawCall, racing: bool, signature: impl FnOnce() -> u64) -> u64 {
        let Some(log) = self.collective_log(comm) else { return 0 };
        let (number, shape) = (add(&log.count, 1, racing), shape(call));
        let latest = &log.cell(log.begun.load(Relaxed)).words;
        if number == 1 || shape.iter().zip(latest).any(|(new, old)| *new != old.load(Relaxed)) {
            log.begin_run(shape, number, signature());
        }
        number
    }
}
