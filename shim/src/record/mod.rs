//! Publishes a call of the program's, forwards it, and keeps the books on what it did.
//!
//! What is `#[inline(always)]` here is the hot path. It is compiled for each function that the call table marks `+inline`,
//! with the table's row as a constant. `docs/architecture.md` lists the few cases in which it locks or allocates.
//!
//! Each rule is stated once: `transfers` for sends and receives, `completion` and `held` for waits and tests, `polling` for
//! loops of polls. `shortcuts` run those same rules, with look-ups that are cached or entries that lie on the stack.

mod arguments;
mod bridges;
mod communicators;
mod completion;
mod counts;
mod datatypes;
mod epochs;
mod held;
mod held_set;
mod lifecycle;
mod member_counts;
mod objects;
mod polling;
mod publish;
mod requests;
mod shares;
pub mod shortcuts;
mod transfers;

use std::ffi::c_int;

use mpitask_protocol::calls::{Kind, Role, Spec};
use mpitask_shm::RawId;

pub use self::completion::{test, wait};
pub use self::counts::abandon_call;
pub use self::epochs::{epoch_step, operation};
pub use self::publish::{publish, publish_or_poll};
pub use self::requests::change_state;
pub use self::transfers::transfer;
use crate::handles::look_up;
use crate::invocation::Invocation;
use crate::rank::Rank;
use crate::thread::Recorder;
use crate::{callbacks, check, exit_site};

/// Whether [`any`] leaves out calls of this kind, of which there are so few that one copy for all would be larger.
pub const fn must_be_inline(spec: &Spec) -> bool {
    spec.takes_requests() || matches!(spec.kind, Kind::Start | Kind::Cancel | Kind::RequestFree)
}

/// Whether only [`any`] tells this call from the others of its kind.
pub const fn must_be_shared(spec: &Spec) -> bool {
    spec.persistent || spec.has(Role::Message)
}

/// One copy of the code, which reads the table as it runs, serves all calls whose cost matters little.
#[inline(always)]
pub fn any(recorder: Recorder, call: &Invocation) -> c_int {
    let Some(rank) = Rank::get() else { return call.forward_apart() };
    let run = || publish_any(recorder, call);
    let window = || arguments::comm_handle(rank.format, call).map_or(RawId::ABSENT, |handle| look_up(handle).id());
    match call.spec().kind {
        Kind::Init | Kind::Finalize | Kind::SessionInit | Kind::SessionFinalize => lifecycle::record(rank, call, run),
        Kind::Abort => {
            exit_site::note(rank);
            run()
        }
        Kind::NewComm(_) | Kind::NewWindow | Kind::NewFile => communicators::make(rank, call, run),
        Kind::NewType(_) => datatypes::make(rank, call, run),
        Kind::TypeContents | Kind::FileView => datatypes::adopt(rank, call, run),
        Kind::Callbacks if !check::is_on() => callbacks::with_stand_ins(rank, call, |call| call.forward_apart()),
        _ if call.spec().has(Role::Callback) => {
            callbacks::with_stand_ins(rank, call, |call| publish_any(recorder, call))
        }
        Kind::Rename => objects::rename(rank, call, run),
        Kind::Free => objects::free(rank, call, run),
        Kind::Send | Kind::Recv | Kind::Sendrecv if !call.spec().persistent => transfer(recorder, call),
        Kind::Probe if call.spec().has(Role::Message) => transfers::matched_probe(recorder, call, run),
        Kind::Mrecv => transfers::matched_receive(recorder, call),
        Kind::Rma => operation(recorder, call),
        Kind::Epoch(_) => epochs::synchronize(recorder, call, window(), run()),
        _ => run(),
    }
}

/// Defines the rule of an `+inline` call that makes or frees an object.
macro_rules! object_rule {
    ($name:ident, $rule:path) => {
        #[inline(always)]
        pub fn $name(recorder: Recorder, call: &Invocation) -> c_int {
            let Some(rank) = Rank::get() else { return call.forward() };
            $rule(
                rank,
                call,
                #[inline(always)]
                || publish(recorder, call),
            )
        }
    };
}

object_rule!(new_communicator, communicators::make);
object_rule!(new_datatype, datatypes::make);
object_rule!(free, objects::free);

#[inline(never)]
fn publish_any(recorder: Recorder, call: &Invocation) -> c_int {
    publish_or_poll(recorder, call)
}
