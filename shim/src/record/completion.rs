//! The Wait and Test families, and `MPI_Request_free`.
//!
//! The library overwrites the handles of the requests that it completes, so their entries are looked up
//! beforehand. They are chained through the table itself, which needs no memory for any number of them,
//! and marked, which tells the reader what the call waits for.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::snapshot::RequestState;
use mpitask_shm::{Mark, Slot};

use super::polling::PollKey;
use super::requests::{self, Handles};
use super::{SUCCESS, arguments};
use crate::entry::{Argument, Invocation, Recorder};

const END: u32 = u32::MAX;

#[inline(always)]
pub fn wait(recorder: Recorder, call: &Invocation) -> c_int {
    let held = Held::all(recorder, call, recorder.next_serial());
    let inside = recorder.enter(&arguments::describe(recorder.format(), call));
    let code = held.forward(call);
    drop(inside);
    held.settle(Completed::by(call, code));
    code
}

#[inline(always)]
pub fn test(recorder: Recorder, call: &Invocation) -> c_int {
    let key = PollKey::of(recorder.format(), call);
    let earlier = recorder.earlier_poll(key);
    let held = Held::all(recorder, call, earlier.unwrap_or(recorder.next_serial()));
    // A loop over an array also tests those that are done. That is not progress, and must not end it.
    let inside = if held.any_active { Some(recorder.enter_poll(call, key, earlier)) } else { None };
    let code = held.forward(call);
    let completes = inside.is_some_and(|inside| !recorder.finish_poll(call, &inside, code));
    held.settle(if completes { Completed::by(call, code) } else { Completed::None });
    code
}

/// Which of its requests a call says that it has completed.
#[derive(Clone, Copy)]
enum Completed {
    None,
    All,
    One(usize),
    /// `skip` of them come before the position last asked about, if they are `sorted`.
    Listed {
        indices: Argument,
        count: usize,
        sorted: bool,
        skip: usize,
    },
}

impl Completed {
    #[inline(always)]
    fn by(call: &Invocation, code: c_int) -> Self {
        let number = |role| usize::try_from(call.get(role)?.int_at(0)?).ok();
        if code != SUCCESS || matches!(call.spec().kind, Kind::Peek | Kind::RequestFree) {
            Self::None
        } else if let Some(indices) = call.get(Role::Indices) {
            let count = number(Role::Outcount).unwrap_or(0);
            Self::Listed { indices, count, sorted: (0..count).map(|at| indices.int_at(at)).is_sorted(), skip: 0 }
        } else if call.spec().has(Role::Index) {
            number(Role::Index).map_or(Self::None, Self::One)
        } else {
            Self::All
        }
    }

    /// Positions must be asked about in ascending order.
    #[inline(always)]
    fn includes(&mut self, position: usize) -> bool {
        match self {
            Self::None => false,
            Self::All => true,
            Self::One(index) => *index == position,
            Self::Listed { indices, count, sorted: false, .. } => {
                (0..*count).any(|at| indices.int_at(at) == Some(position as i32))
            }
            Self::Listed { indices, count, skip, .. } => {
                *skip = (*skip..*count).find(|at| indices.int_at(*at) >= Some(position as i32)).unwrap_or(*count);
                *skip < *count && indices.int_at(*skip) == Some(position as i32)
            }
        }
    }
}

/// The entries of a call's requests.
#[derive(Clone, Copy)]
struct Held {
    recorder: Recorder,
    handles: Handles,
    mark: Mark,
    first: u32,
    any_active: bool,
}

impl Held {
    #[inline(always)]
    fn all(recorder: Recorder, call: &Invocation, serial: u64) -> Self {
        let handles = Handles::of(call);
        let mut held = Self { recorder, handles, mark: recorder.mark(serial), first: END, any_active: false };
        for position in (0..handles.length).rev() {
            let Some(handle) = handles.at(position, recorder.format()) else { break };
            if recorder.format().is_inert(handle) {
                continue;
            }
            let Some(slot) = requests::find(recorder, handle, held.mark) else {
                held.any_active = true;
                continue;
            };
            if !slot.is_shared() {
                held.any_active |= slot.is_active();
                slot.hold(held.mark, (position as u64) << 32 | u64::from(held.first));
                held.first = recorder.region().requests.offset_of(slot);
            }
        }
        held
    }

    #[inline(always)]
    fn forward(self, call: &Invocation) -> c_int {
        let unwinding = OnUnwind(self);
        let code = call.forward();
        std::mem::forget(unwinding);
        code
    }

    #[inline(always)]
    fn settle(self, mut completed: Completed) {
        let (mut next, format) = (self.first, self.recorder.format());
        // The links lie in shared memory, so neither they nor their number are trusted.
        for _ in 0..self.handles.length {
            let Some(slot) = self.recorder.region().requests.at(next) else { break };
            let position = (slot.link() >> 32) as usize;
            next = slot.link() as u32;
            if position >= self.handles.length || self.handles.at(position, format) != Some(slot.key().load(Relaxed)) {
                slot.free();
                continue;
            }
            if completed.includes(position) && slot.is_active() {
                slot.set_state(RequestState::Inactive);
            }
            slot.let_go(self.mark);
        }
    }
}

/// Lets go of the entries if an error handler throws.
struct OnUnwind(Held);

impl Drop for OnUnwind {
    fn drop(&mut self) {
        self.0.settle(Completed::None);
    }
}
