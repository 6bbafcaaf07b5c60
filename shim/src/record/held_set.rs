//! Holds the requests of a call that may return with most of them untouched, as a test or a Waitany does.
//!
//! The entries stay in a set of the thread's after the call. The next call on that array compares its handles with a copy, and looks
//! only at those that differ. What is done with each of those is `held`'s rule.

use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::{replace, take};

use mpitask_shm::{Mark, RequestSlot, SetSlot, Taken};

use super::held::{Chain, Completed, Held, HeldRequests};
use crate::format::MpiFormat;
use crate::invocation::{Invocation, RequestHandles, Statuses};
use crate::thread::{Member, Recorder, RequestSet};

/// So many bytes of handles are compared one by one.
const SHORT: usize = 64;

pub struct HeldSet<'a> {
    recorder: Recorder,
    handles: RequestHandles<'a>,
    serial: u64,
    mark: Mark,
    shown: &'static SetSlot,
    /// Until the call is settled.
    set: Option<&'static RefCell<RequestSet>>,
    counts: [u32; 3],
}

/// Adds the positions at which two arrays of one length differ. They begin at byte `start`.
fn add_differences(old: &[u8], new: &[u8], start: usize, width: usize, positions: &mut Vec<u32>) {
    if old.len() <= SHORT {
        let differ = |(_, (old, new)): &(usize, (&[u8; 4], &[u8; 4]))| old != new;
        let words = old.as_chunks().0.iter().zip(new.as_chunks().0).enumerate().filter(differ);
        positions.extend(words.map(|(at, _)| ((start + 4 * at) >> width.trailing_zeros()) as u32));
    } else if old != new {
        let half = (old.len() / 2).next_multiple_of(SHORT / 2);
        if let Some((old, new)) = old.split_at_checked(half).zip(new.split_at_checked(half)) {
            add_differences(old.0, new.0, start, width, positions);
            add_differences(old.1, new.1, start + half, width, positions);
        }
    }
}

impl RequestSet {
    /// Doubts each position whose handle has changed, and says whether any is doubted. They are then in order.
    #[inline(always)]
    fn compare(&mut self, handles: &[u8], width: usize) -> bool {
        let is_unchanged = self.doubted.is_empty() && self.handles == handles;
        if !is_unchanged {
            self.doubt_differences(handles, width);
        }
        !is_unchanged
    }

    #[inline(never)]
    fn doubt_differences(&mut self, handles: &[u8], width: usize) {
        let [common, longer] = [self.handles.len().min(handles.len()), self.handles.len().max(handles.len())];
        if let Some((old, new)) = self.handles.get(..common).zip(handles.get(..common)) {
            add_differences(old, new, 0, width, &mut self.doubted);
        }
        self.doubted.extend((common / width..longer / width).map(|position| position as u32));
        self.sort_doubted();
    }

    #[inline(always)]
    fn sort_doubted(&mut self) {
        if !self.doubted.is_sorted_by(|a, b| a < b) {
            self.doubted.sort_unstable();
            self.doubted.dedup();
        }
    }

    /// Gives the earlier one.
    #[inline(always)]
    fn replace_handle(&mut self, position: usize, handle: u64, format: MpiFormat) -> Option<u64> {
        Some(match format.is_wide() {
            true => {
                u64::from_ne_bytes(replace(self.handles.as_chunks_mut().0.get_mut(position)?, handle.to_ne_bytes()))
            }
            false => u32::from_ne_bytes(replace(
                self.handles.as_chunks_mut().0.get_mut(position)?,
                (handle as u32).to_ne_bytes(),
            ))
            .into(),
        })
    }

    #[inline(always)]
    fn replace(&mut self, position: usize, new: Member) -> Option<Member> {
        let old = replace(self.members.get_mut(position)?, new);
        let facts = |it: Member| [it.state.is_active(), it.state.needs_status(), it.is_partial].map(u32::from);
        let changes = facts(old).into_iter().zip(facts(new));
        self.counts.iter_mut().zip(changes).for_each(|(count, (old, new))| *count = *count + new - old);
        Some(old)
    }
}

impl<'a> HeldSet<'a> {
    /// As [`HeldRequests::begin`]. `None` if an outer call has the set.
    #[inline(always)]
    pub fn begin(recorder: Recorder, handles: RequestHandles<'a>, serial: u64) -> Option<Self> {
        let bytes = handles.bytes(recorder.format());
        let (number, place) = recorder.request_sets().of_array(bytes.as_ptr().addr());
        let shown = recorder.slot().sets.get(number).filter(|shown| !shown.is_in_use())?;
        let (mut set, mark) = (place.try_borrow_mut().ok()?, Mark::of_set(recorder.index(), number));
        match shown.taken() {
            Taken::None => {}
            Taken::At(position) => set.doubted.push(position as u32),
            Taken::Several => set.doubted = (0..set.members.len() as u32).collect(),
        }
        if set.compare(bytes, recorder.format().width()) {
            renew(&mut set, recorder, handles, mark);
        }
        shown.begin_use(serial);
        Some(Self { recorder, handles, serial, mark, shown, counts: set.counts, set: Some(place) })
    }

    /// Takes the requests that the call has touched out of the set, and settles them.
    #[inline(always)]
    fn settle(&mut self, completed: Completed, statuses: Statuses) {
        let Some(mut set) = self.set.take().and_then(|set| set.try_borrow_mut().ok()) else { return };
        let format = self.recorder.format();
        // A call that has completed nothing, or has failed, does not say what it has freed.
        if !matches!(completed, Completed::None) || set.compare(self.handles.bytes(format), format.width()) {
            completed.add_positions(self.handles.count(), &mut set.doubted);
            take_doubted(&mut set, self.recorder, self.handles, self.mark, self.serial)
                .settle_apart(completed, statuses);
        }
        self.shown.end_use();
    }
}

/// The entry that a member still has, unless another call has taken it.
#[inline(always)]
fn entry(recorder: Recorder, member: Member, position: usize, mark: Mark) -> Option<&'static RequestSlot> {
    let slot = recorder.region().requests.at(recorder.region().annex(), member.offset?)?;
    (slot.holder() == Some(mark) && slot.position() == position).then_some(slot)
}

/// Brings the doubted positions up to date. All let go first, since a request may have moved within the array.
#[inline(never)]
fn renew(set: &mut RequestSet, recorder: Recorder, handles: RequestHandles, mark: Mark) {
    let (format, last_call, mut doubted) = (recorder.format(), recorder.region().call_of(mark), take(&mut set.doubted));
    for position in doubted.iter().map(|position| *position as usize) {
        if let Some(slot) = set.replace(position, Member::NULL).and_then(|old| entry(recorder, old, position, mark)) {
            slot.leave_set(mark, last_call);
        }
    }
    set.members.resize(handles.count(), Member::NULL);
    set.handles.resize(handles.count() * format.width(), 0);
    doubted.retain(|position| {
        let position = *position as usize;
        let Some(handle) = handles.get(position, format) else { return false };
        let member = HeldRequests::member(recorder, handles, position, mark);
        set.replace_handle(position, handle, format);
        set.replace(position, member);
        // Nothing tells the set when such a handle comes to have an entry.
        member.is_partial && !format.is_inert(handle)
    });
    set.doubted = doubted;
}

/// Gives their entries to the call with number `serial`. The set is left with null in their places.
#[inline(never)]
fn take_doubted<'a>(
    set: &mut RequestSet,
    recorder: Recorder,
    handles: RequestHandles<'a>,
    mark: Mark,
    serial: u64,
) -> HeldRequests<'a, Chain> {
    let (region, format) = (recorder.region(), recorder.format());
    let mut held = HeldRequests::none(recorder, handles, recorder.mark(serial), Chain::EMPTY);
    set.sort_doubted();
    while let Some(position) = set.doubted.pop().map(|position| position as usize) {
        let old = set.replace(position, Member::NULL).zip(set.replace_handle(position, format.request_null, format));
        let Some((member @ Member { offset: Some(offset), .. }, handle)) = old else { continue };
        // Another thread may have taken it out just now, to cancel it.
        let taken = || region.requests.at(region.annex(), offset).filter(|slot| slot.is_idle_entry_of(handle));
        if let Some(slot) = entry(recorder, member, position, mark).or_else(taken) {
            held.add(false, position, (offset, slot));
        }
    }
    held
}

/// If an error handler throws, nothing counts as complete.
impl Drop for HeldSet<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn abandon(mut held: HeldSet) {
            held.settle(Completed::None, Statuses::NONE);
        }
        if let Some(set) = self.set.take() {
            abandon(Self { set: Some(set), ..*self });
        }
    }
}

impl Held for HeldSet<'_> {
    #[inline(always)]
    fn is_active(&self) -> bool {
        self.counts[0] > 0
    }

    #[inline(always)]
    fn is_partial(&self, call: &Invocation) -> bool {
        self.counts[2] > 0 && call.spec().waits_for_any()
    }

    #[inline(always)]
    fn forward(&self, call: &Invocation) -> c_int {
        if self.counts[1] > 0 {
            self.recorder.provide_statuses(call);
        }
        call.forward()
    }

    #[inline(always)]
    fn finish(&mut self, call: &Invocation, code: c_int) {
        self.settle(Completed::by(call, code), call.statuses());
    }

    #[inline(always)]
    fn finish_incomplete(&mut self, _: bool) {
        self.settle(Completed::None, Statuses::NONE);
    }
}
