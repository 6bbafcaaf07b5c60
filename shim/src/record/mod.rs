//! Publishes a call of the program's, forwards it, and keeps the books on what it did.
//!
//! What is `#[inline(always)]` here is the hot path. It is compiled for each busy function, with the
//! table's row as a constant, and takes no lock, allocates nothing and makes no system call.

mod arguments;
mod communicators;
mod completion;
mod datatypes;
mod epochs;
mod few;
mod lifecycle;
mod messages;
mod namesakes;
mod objects;
mod polling;
mod requests;
mod retest;
mod routed;
mod shares;

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::calls::{Kind, Role};
use mpitask_shm::{Mark, RawCall, ThreadSlot};

pub use self::completion::{test, wait};
pub use self::epochs::operation;
pub use self::few::wait_for_few;
pub use self::messages::transfer;
pub use self::namesakes::Namesakes;
pub use self::requests::change_state;
pub use self::retest::test_again;
pub use self::routed::{known_route, learn_route, transfer_by};
use crate::callbacks;
use crate::handles::look_up;
use crate::invocation::Invocation;
use crate::rank::{CONCURRENT, Rank};
use crate::thread::Recorder;

const SUCCESS: c_int = 0;

/// One copy of the code, which reads the table as it runs, serves all calls whose cost matters little.
#[inline(always)]
pub fn any(recorder: Recorder, call: &Invocation) -> c_int {
    let Some(rank) = Rank::get() else { return call.forward() };
    let run = || publish_any(recorder, call);
    match call.spec().kind {
        Kind::Init | Kind::Finalize | Kind::SessionInit | Kind::SessionFinalize => lifecycle::record(rank, call, run),
        Kind::NewComm(_) | Kind::NewWindow | Kind::NewFile => communicators::make(rank, call, run),
        Kind::NewType(combiner) => datatypes::make(rank, call, combiner, run),
        Kind::TypeContents | Kind::FileView => datatypes::adopt(rank, call, run),
        Kind::Callbacks => callbacks::with_stand_ins(rank, call).forward(),
        _ if call.spec().has(Role::Callback) => publish_any(recorder, &callbacks::with_stand_ins(rank, call)),
        Kind::Rename => objects::rename(rank, call, run),
        Kind::Free => objects::free(rank, call, run),
        Kind::Send | Kind::Recv | Kind::Sendrecv if !call.spec().persistent => transfer(recorder, call),
        Kind::Probe if call.spec().has(Role::Message) => messages::matched_probe(recorder, call, run),
        Kind::Mrecv => messages::matched_receive(recorder, call),
        Kind::Rma => operation(recorder, call),
        Kind::Epoch(step) => epochs::synchronize(rank, call, step, run()),
        _ => run(),
    }
}

#[inline(never)]
fn publish_any(recorder: Recorder, call: &Invocation) -> c_int {
    publish_or_poll(recorder, call)
}

#[inline(always)]
pub fn publish_or_poll(recorder: Recorder, call: &Invocation) -> c_int {
    if call.spec().polls() { polling::poll(recorder, call) } else { publish(recorder, call) }
}

/// Shows the call for as long as it lasts, and remembers the request that it makes.
#[inline(always)]
pub fn publish(recorder: Recorder, call: &Invocation) -> c_int {
    let mut described = arguments::describe(recorder.format(), call);
    if call.spec().is_collective()
        && let Some(handle) = arguments::comm_handle(recorder.format(), call)
    {
        // Not `described.comm`: a leader of `MPI_Intercomm_create` is described on the peer communicator.
        let comm = look_up(handle);
        let number = recorder.region().count_collective(
            comm.id(),
            &described,
            CONCURRENT.load(Relaxed),
            #[inline(always)]
            || arguments::signature(recorder.format(), call, comm, &described),
        );
        described.detail |= number << 8;
        // Only now, or each new size would begin a new run of collectives.
        if call.spec().has_shares() {
            described.transfer.tag = shares::kibibytes(recorder.format(), call, comm).unwrap_or(0);
        }
    }
    publish_as(recorder, call, &described)
}

#[inline(always)]
fn publish_as(recorder: Recorder, call: &Invocation, described: &RawCall) -> c_int {
    let inside = recorder.enter(described);
    let code = call.forward();
    if code != SUCCESS {
        recorder.region().note_failure(described.function);
        return code;
    }
    requests::remember(recorder, call, described, recorder.mark(inside.serial), 0);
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
