//! One-sided operations, which are pending until their epoch ends or they are flushed.
//!
//! An origin compares its own operations on a target. `targets` compares those of different origins.

use std::ffi::c_int;
use std::ops::Range;

use mpitask_protocol::calls::{EpochStep, Kind, Role};
use mpitask_protocol::fingerprint;
use mpitask_protocol::ids::{Peer, WorldRank};
use mpitask_protocol::snapshot::Call;
use mpitask_protocol::violation::Rule;
use rustc_hash::FxHashMap;

use super::contexts::handle_of;
use super::datatypes::Footprint;
use super::intercepted::ProgramsCall;
use super::library::{Comm, mpi};
use super::memory::checksum;
use super::operations::{Plan, Started, Tracked, track};
use super::state::{Checker, update, with_checker};
use super::targets::{Stretch, locked_time};
use super::uses::{Access, Use, UseId};

/// Of a window's pending operations, so many are checked.
const MOST_PENDING: usize = 4096;
/// If this rank exposes more bytes, it is not worked out whether they have changed.
const MOST_WATCHED: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Epoch {
    /// Of one target, or of all.
    Lock(Option<i32>),
    Access,
    Exposure,
}

struct Pending {
    target: i32,
    call: Call,
    /// At the origin and at the target. One that reads the target is complete there as soon as it is here.
    local: Vec<(UseId, Option<u64>)>,
    remote: Vec<(UseId, Option<u64>)>,
}

/// A member's part of a window.
#[repr(C)]
#[derive(Clone, Copy)]
struct Extent {
    /// Of displacements.
    unit: u64,
    bytes: u64,
}

#[derive(Default)]
struct Window {
    extents: Vec<Extent>,
    /// This rank's part.
    memory: Range<u64>,
    fences: u64,
    epochs: FxHashMap<Epoch, Call>,
    pending: Vec<Pending>,
}

#[derive(Default)]
pub struct Windows {
    by_handle: FxHashMap<u64, Window>,
    /// Of this rank's part of all windows, before the last collective.
    earlier_sum: Option<u64>,
}

impl Windows {
    fn sum(&self) -> Option<u64> {
        let parts = self.by_handle.values().map(|window| window.memory.clone()).filter(|part| !part.is_empty());
        parts.clone().try_fold(MOST_WATCHED, |left, part| left.checked_sub(part.end - part.start))?;
        let sum_of = |part| checksum(&Footprint { pieces: [part].into(), overlaps_itself: false });
        parts.map(sum_of).try_fold(0u64, |all, sum| Some(all.wrapping_add(sum?)))
    }

    /// A collective is about to begin. If it does not synchronize, others may have left it already.
    pub fn before_collective(&mut self, synchronizes: bool) {
        self.earlier_sum = synchronizes.then(|| self.sum()).flatten();
    }

    fn are_unchanged(&self) -> bool {
        self.earlier_sum.is_some() && self.earlier_sum == self.sum()
    }
}

/// `call` has just made `handle`, whose members also have `twin`.
pub fn add(call: &ProgramsCall, handle: u64, twin: Comm) -> Option<()> {
    let (library, size) = with_checker(|checker| Some((checker.library, checker.context(call)?.peers.len())))?;
    let (word, unit) = (|at| call.word(at) as u64, |at| u64::from(call.word(at) as u32));
    // SAFETY: the calls that allocate have stored the window's address there.
    let allocated = || Some(unsafe { call.array(4, 1, true) }?.pop()? as u64);
    let (base, own) = match call.function.short_name().trim_end_matches("_c") {
        "Win_create" => (Some(word(0)), Extent { unit: unit(2), bytes: word(1) }),
        "Win_allocate" => (allocated(), Extent { unit: unit(1), bytes: word(0) }),
        // The parts of a shared window may lie side by side, and programs reach from one into the next.
        "Win_allocate_shared" => (allocated(), Extent { unit: unit(1), bytes: u64::MAX }),
        _ => (Some(0), Extent { unit: 1, bytes: u64::MAX }),
    };
    let memory = base?..base?.saturating_add(own.bytes);
    update(|checker| {
        checker.books.windows.by_handle.insert(handle, Window { memory, ..Window::default() });
        checker.books.windows.before_collective(true);
    });
    let mut extents = vec![own; size];
    // SAFETY: there is room for two numbers of each member.
    let code = unsafe {
        mpi!("Allgather", &raw const own, 2, library.number, extents.as_mut_ptr(), 2, library.number, twin.raw())
    };
    with_checker(|checker| {
        checker.books.windows.by_handle.get_mut(&handle).filter(|_| code == 0).map(|window| window.extents = extents)
    })
}

impl Checker {
    /// The origin's buffers, and what the operation does at the target.
    fn plan_operation(&mut self, call: &ProgramsCall, plan: &mut Plan) -> Option<(Access, super::datatypes::Items)> {
        use Access::{Read, Write};
        let (name, datatypes) = (call.function.short_name().to_ascii_lowercase(), &self.books.datatypes);
        let is_no_op = call.position(Role::Op).is_some_and(|op| Some(call.handle(op)) == self.library.no_op);
        let atomic = if is_no_op { Access::AtomicRead } else { Access::AtomicWrite };
        let Some(count) = call.position(Role::Count2) else {
            // `MPI_Fetch_and_op` and `MPI_Compare_and_swap`, on one item. Libraries take one buffer for operand and result.
            let result = call.position(Role::Type)? - 1;
            let item = datatypes.items(call.handle(result + 1), 1)?;
            let inputs = (0..result).filter(|at| !is_no_op && call.word(*at) != call.word(result)).map(|at| (at, Read));
            for (at, access) in inputs.chain([(result, Write)]) {
                plan.buffers
                    .extend(Footprint::of([(call.word(at) as u64, &item)], &self.library).map(|it| (access, it)));
            }
            return Some((atomic, item));
        };
        let target = datatypes.items(call.handle(count + 1), call.count(count))?;
        let (fetches, accumulates) = (name.contains("get"), name.contains("accumulate"));
        let sent =
            ((accumulates || !fetches) && !is_no_op).then(|| self.add_buffer(plan, call, [0, 1, 2], Read)).flatten();
        let room = fetches
            .then(|| self.add_buffer(plan, call, if accumulates { [3, 4, 5] } else { [0, 1, 2] }, Write))
            .flatten();
        let pairs = [sent.map(|sent| (sent, target.clone())), room.map(|room| (target.clone(), room))];
        if let Some((sent, room)) = pairs.into_iter().flatten().find(|(sent, room)| !room.take(&sent.data())) {
            self.report_own(Rule::Signature { sent: sent.data(), expected: room.data() }, call.cited);
        }
        Some((
            if accumulates {
                atomic
            } else if fetches {
                Read
            } else {
                Write
            },
            target,
        ))
    }

    fn start_operation(&mut self, call: &ProgramsCall) -> Option<(Plan, Started)> {
        let (Some(Peer::Rank(peer)), handle, context) =
            (call.cited.transfer.peer_as_recorded(), handle_of(call)?, self.context(call)?)
        else {
            return None;
        };
        let (mut plan, window) = (Plan::new(call.cited), self.books.windows.by_handle.get(&handle)?);
        (window.pending.len() < MOST_PENDING).then_some(())?;
        let (target, Extent { unit, bytes }, memory) =
            (*context.peers.get(peer.0 as usize)?, *window.extents.get(peer.0 as usize)?, window.memory.clone());
        let time = if window.epochs.is_empty() {
            Some(window.fences).filter(|it| *it > 0)
        } else {
            locked_time().filter(|_| self.books.windows.are_unchanged())
        };
        let stretch = time
            .filter(|_| !context.described.is_id_guessed)
            .map(|time| Stretch { window: context.described.id, time });
        let at_target = self.plan_operation(call, &mut plan);
        let mut started = self.start(&plan, true);
        let mut pending =
            Pending { target: peer.0 as i32, call: call.cited, local: started.uses.clone(), remote: Vec::new() };
        let start = (call.word(call.position(Role::Peer)? + 1) as u64).wrapping_mul(unit);
        if let Some((access, footprint)) =
            at_target.and_then(|(access, items)| Some((access, Footprint::of([(start, &items)], &self.library)?)))
        {
            let rank = self.own_rank;
            if footprint.span().is_some_and(|span| span.end > bytes) {
                self.report_own(Rule::OutsideWindow { target, bytes }, call.cited);
            }
            if let Some(stretch) = stretch {
                self.tell_target(target, stretch, (access, footprint.pieces.iter().cloned()), call.cited);
                // The origin's own buffers may lie in its part of the window.
                for (access, buffer) in &plan.buffers {
                    let inside = buffer.pieces.iter().filter(|piece| memory.contains(&piece.start));
                    let pieces = inside.map(|piece| piece.start - memory.start..piece.end - memory.start);
                    self.tell_target(rank, stretch, (*access, pieces), call.cited);
                }
            }
            let new = Use { space: fingerprint((handle, target)), access, footprint, rank, call: call.cited };
            let id = self.add_window_use(new, target, |_| true).map(|id| (id, None));
            let is_fetched = plan.buffers.iter().any(|(access, _)| *access == Access::Write);
            started.uses.extend(id.filter(|_| is_fetched));
            if is_fetched { &mut pending.local } else { &mut pending.remote }.extend(id);
        }
        self.books.windows.by_handle.get_mut(&handle)?.pending.push(pending);
        Some((plan, started))
    }

    pub fn add_window_use(&mut self, new: Use, target: WorldRank, counts: impl Fn(&Use) -> bool) -> Option<UseId> {
        if let Some(earlier) = self.books.uses.conflict(&new, counts) {
            let own = (new.rank, new.call);
            let calls = if earlier.0 <= own.0 { [earlier, own] } else { [own, earlier] };
            self.report(Rule::WindowOverlap { target }, &calls, 0);
        }
        self.books.uses.add(new)
    }

    /// Ends the operations on `target`, or on all. Those that only write the target stay pending there, unless `is_remote`.
    fn flush(&mut self, window: &mut Window, target: Option<i32>, is_remote: bool) {
        window.pending.retain_mut(|pending| {
            let is_meant = target.is_none_or(|target| target == pending.target);
            is_meant.then(|| self.release(&mut pending.local, true));
            (is_meant && is_remote).then(|| self.release(&mut pending.remote, true));
            !is_meant || !pending.remote.is_empty()
        });
    }

    /// The window is freed, or MPI ends.
    fn close(&mut self, mut window: Window) {
        let unended = window.pending.first().map(|pending| pending.call).filter(|_| window.epochs.is_empty());
        window.epochs.values().copied().chain(unended).for_each(|call| self.report_own(Rule::OpenEpoch, call));
        window
            .pending
            .iter_mut()
            .for_each(|it| [&mut it.local, &mut it.remote].into_iter().for_each(|uses| self.release(uses, false)));
    }

    pub fn close_windows(&mut self) {
        std::mem::take(&mut self.books.windows.by_handle).into_values().for_each(|window| self.close(window));
    }

    /// A library may refuse to free a window whose epoch is open, by ending the job.
    pub fn close_window(&mut self, handle: u64) -> Option<()> {
        self.books.windows.by_handle.remove(&handle).map(|window| self.close(window))
    }
}

pub fn operate(call: &ProgramsCall) -> c_int {
    let (prepared, code) = (with_checker(|checker| checker.start_operation(call)), call.forward());
    if call.spec().has(Role::Request) {
        let (plan, started) = prepared.unwrap_or_else(|| (Plan::new(call.cited), Started::default()));
        track(call, code, Tracked { plan, started: Some(started), barrier: None });
    }
    code
}

/// `call` has succeeded.
pub fn after(call: &ProgramsCall) -> Option<()> {
    if call.spec().has(Role::WinAt) {
        return with_checker(|checker| checker.forget_incoming(call));
    }
    let (handle, target) = (call.handle(call.position(Role::Win)?), call.int(Role::Peer));
    with_checker(|checker| {
        let mut window = checker.books.windows.by_handle.remove(&handle)?;
        match call.spec().kind {
            Kind::Epoch(EpochStep::Lock) if target == Some(call.rank.format.proc_null) => {}
            Kind::Epoch(EpochStep::Lock) => {
                let still_open = window.epochs.insert(Epoch::Lock(target), call.cited);
                still_open.into_iter().for_each(|earlier| checker.report_own(Rule::OpenEpoch, earlier));
            }
            Kind::Epoch(EpochStep::Start) => _ = window.epochs.insert(Epoch::Access, call.cited),
            Kind::Epoch(EpochStep::Post) => _ = window.epochs.insert(Epoch::Exposure, call.cited),
            Kind::Epoch(EpochStep::Wait) if call.answer(Role::Flag) == Some(0) => {}
            Kind::Epoch(EpochStep::Wait) => _ = window.epochs.remove(&Epoch::Exposure),
            Kind::Epoch(step) => {
                checker.flush(&mut window, target, true);
                match step {
                    EpochStep::Unlock => _ = window.epochs.remove(&Epoch::Lock(target)),
                    EpochStep::Complete => _ = window.epochs.remove(&Epoch::Access),
                    EpochStep::Fence => window.fences += 1,
                    _ => {}
                }
            }
            _ if call.function.name().contains("flush_local") => checker.flush(&mut window, target, false),
            _ => {}
        }
        checker.books.windows.by_handle.insert(handle, window).map(drop)
    })
}
