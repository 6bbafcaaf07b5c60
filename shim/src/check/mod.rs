//! What `mpitask check` adds: strict execution, and comparisons between ranks.
//!
//! This layer takes the library's place behind the wrappers. So the books show the program's own calls, a hang is diagnosed as in
//! any job, and a job that is not checked runs none of this.
//!
//! `messages`, `collectives` and `windows` handle the calls that move data, each of which is an operation (`operations`) until
//! `completion` sees it end. `notes` go to other ranks beside the program's messages, and `pairing` matches them with receives.

mod collectives;
mod completion;
mod contexts;
mod datatypes;
mod intercepted;
mod library;
mod lifecycle;
mod memory;
mod messages;
mod notes;
mod objects;
mod operations;
mod pairing;
mod shares;
mod signature;
mod stand_ins;
mod state;
mod targets;
mod uses;
mod violations;
mod windows;

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::environment;

use self::intercepted::{Intercepted, ProgramsCall};
use crate::rank::Rank;
use crate::thread::Recorder;

static IS_ON: AtomicBool = AtomicBool::new(false);

pub fn is_wanted() -> bool {
    std::env::var_os(environment::CHECK).is_some()
}

pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// `rank` has looked up its own queries already, which so go past the stand-ins.
pub fn turn_on_if_wanted(_: &Rank) {
    if is_wanted() {
        stand_ins::install();
        IS_ON.store(true, Relaxed);
    }
}

fn intercept(raw: &Intercepted) -> c_int {
    thread_local! {
        /// The serial number of the program's call that this thread is checking.
        static CHECKING: Cell<u64> = const { Cell::new(0) };
    }
    let (Some(rank), spec) = (Rank::get(), raw.spec()) else { return raw.forward() };
    let on_requests = match spec.kind {
        Kind::Wait | Kind::Test | Kind::Peek => Some(completion::complete(rank, raw)),
        Kind::Start | Kind::Cancel | Kind::RequestFree => Some(completion::change(rank, raw)),
        _ => None,
    };
    // The library's own calls are not recorded. Their partners are the library's too, so neither side is checked.
    let recorded = Recorder::current().and_then(Recorder::call_in_progress);
    let Some((serial, recorded)) = recorded
        .filter(|(serial, it)| on_requests.is_none() && it.function == raw.function && *serial != CHECKING.get())
    else {
        let code = on_requests.unwrap_or_else(|| objects::freeing(rank, raw, || raw.forward()));
        targets::note_return(None);
        return code;
    };
    let (outer, call) = (CHECKING.replace(serial), &ProgramsCall::new(rank, raw, &recorded));
    let code = match spec.kind {
        Kind::Init => lifecycle::start(call),
        Kind::Send | Kind::Recv | Kind::Sendrecv | Kind::Mrecv => messages::transfer(call),
        Kind::Probe if spec.has(Role::Message) => messages::matched_probe(call),
        Kind::Rma => windows::operate(call),
        _ => {
            let code = objects::freeing(rank, raw, || collectives::run(call));
            if code == 0 {
                windows::after(call);
                objects::note_new(call);
            }
            code
        }
    };
    targets::note_return(Some(call));
    CHECKING.set(outer);
    code
}
