//! Publishes a call of the program's, forwards it, and keeps the books on what it did.
//!
//! What is `#[inline(always)]` here is the hot path. It is compiled for each busy function, with the
//! table's row as a constant, and takes no lock, allocates nothing and makes no system call.

mod arguments;
mod communicators;
mod completion;
mod datatypes;
mod lifecycle;
mod objects;
mod polling;
mod requests;

use std::ffi::c_int;

use mpitask_protocol::calls::Kind;
use mpitask_shm::{Mark, RawCall, ThreadSlot};

pub use self::completion::{test, wait};
pub use self::polling::{PollLoop, probe};
pub use self::requests::change_state;
use crate::entry::{Invocation, Recorder};
use crate::rank::Rank;

const SUCCESS: c_int = 0;

/// One copy of the code, which reads the table as it runs, serves all calls whose cost matters little.
#[inline(never)]
pub fn any(recorder: Recorder, call: &Invocation) -> c_int {
    let Some(rank) = Rank::get() else { return call.forward() };
    let run = || publish_any(recorder, call);
    match call.spec().kind {
        Kind::Wait | Kind::RequestFree => wait(recorder, call),
        Kind::Test | Kind::Peek => test(recorder, call),
        Kind::Start | Kind::Cancel => change_state(recorder, call),
        Kind::Init | Kind::Finalize | Kind::SessionInit | Kind::SessionFinalize => lifecycle::record(rank, call, run),
        Kind::NewComm(_) | Kind::NewWindow | Kind::NewFile => communicators::make(rank, call, run),
        Kind::NewType(combiner) => datatypes::make(rank, call, combiner, run),
        Kind::TypeContents | Kind::FileView => datatypes::adopt(rank, call, run),
        Kind::Rename => objects::rename(rank, call, run),
        Kind::Free => objects::free(rank, call, run),
        _ if call.spec().polls() => probe(recorder, call),
        _ => run(),
    }
}

#[inline(never)]
fn publish_any(recorder: Recorder, call: &Invocation) -> c_int {
    publish(recorder, call)
}

/// Shows the call for as long as it lasts, and remembers the request that it makes.
#[inline(always)]
pub fn publish(recorder: Recorder, call: &Invocation) -> c_int {
    let described = arguments::describe(recorder.format(), call);
    let inside = recorder.enter(&described);
    let code = call.forward();
    if code != SUCCESS {
        std::hint::cold_path();
        return code;
    }
    requests::remember(recorder, call, &described, recorder.mark(inside.serial));
    code
}

/// A call in progress. It ends when this is dropped, even if an error handler throws.
pub struct Inside {
    slot: &'static ThreadSlot,
    serial: u64,
}

impl Drop for Inside {
    #[inline(always)]
    fn drop(&mut self) {
        self.slot.leave(self.serial);
    }
}

impl Recorder {
    #[inline(always)]
    fn next_serial(self) -> u64 {
        self.local.serial.get() + 1
    }

    #[inline(always)]
    fn mark(self, serial: u64) -> Mark {
        Mark::new(self.local.index.get(), serial)
    }

    #[inline(always)]
    pub fn enter(self, call: &RawCall) -> Inside {
        let serial = self.next_serial();
        self.local.serial.set(serial);
        self.slot().write(serial, call);
        self.reenter(serial)
    }

    #[inline(always)]
    fn reenter(self, serial: u64) -> Inside {
        let slot = self.slot();
        slot.enter(serial);
        Inside { slot, serial }
    }
}
