//! A test of one request, from the same place as the thread's last call, which has failed: as `completion` would record it.
//! Programs make this call millions of times, so all that follows a success is kept out of its way.

use std::ffi::c_int;

use mpitask_protocol::calls::Role;
use mpitask_shm::RequestSlot;

use super::SUCCESS;
use super::completion::settle_one;
use super::requests::at_home;
use crate::invocation::{Argument, Invocation};
use crate::thread::Recorder;

/// `None`, with the library not yet called, for any other test.
#[inline(always)]
pub fn test_again(recorder: Recorder, call: &Invocation) -> Option<c_int> {
    let is_single = call.get(Role::Length).is_none_or(|length| length.int() == 1);
    let (serial, request) = (recorder.repeated_test(call).filter(|_| is_single)?, call.get(Role::Requests)?);
    let (_, slot) = at_home(recorder.region(), request.handle_at(0, recorder.format().wide())?)?;
    let state = Some(slot.state()).filter(|state| state.is_active())?;
    if state.needs_status() {
        recorder.provide_statuses(call, 1);
    }
    let _frame = recorder.local.enter_frame(call.frame());
    let mark = recorder.mark(serial);
    slot.hold_unlinked(mark);
    let unwinding = OnUnwind(recorder, request, slot);
    let inside = recorder.reenter(serial);
    let code = call.forward();
    std::mem::forget(unwinding);
    let has_failed = recorder.finish_poll(call, &inside, code);
    drop(inside);
    if has_failed {
        slot.let_go(mark);
    } else {
        settle_one(recorder, request, slot, call.status().filter(|_| code == SUCCESS));
    }
    Some(code)
}

/// Lets go of the entry if an error handler throws.
struct OnUnwind(Recorder, Argument, &'static RequestSlot);

impl Drop for OnUnwind {
    #[inline(always)]
    fn drop(&mut self) {
        settle_one(self.0, self.1, self.2, None);
    }
}
