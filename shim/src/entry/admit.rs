//! Decides about a call that is not the usual one: the first of a process, thread or module, one
//! through a binding or another tool, a collective of a library's, or one made while another is in progress.
//!
//! What the library calls on its own behalf is passed through. What the program's callbacks call is
//! the program's, and is recorded.

use std::ffi::c_int;

use mpitask_protocol::calls::Kind;
use mpitask_shm::RawCall;

use super::{own_site, unwind};
use crate::callbacks;
use crate::callers::{self, CodeOwner};
use crate::invocation::Invocation;
use crate::loader::{self, Via};
use crate::rank::Rank;
use crate::startup;
use crate::thread::{InCallback, Recorder};

/// Records a call of one of the rarer functions.
#[inline(never)]
pub fn record_any(call: &Invocation) -> c_int {
    // SAFETY: no recorder is given.
    let Some(recorder) = Recorder::for_call(call) else { return unsafe { admit(call, None) } };
    let _frame = recorder.enter_frame(call);
    crate::record::any(recorder, call)
}

/// # Safety
/// As for [`admit`], and the thread must be ready.
#[inline(never)]
unsafe fn pass_on(call: &Invocation, record: Option<*const ()>, site: usize) -> c_int {
    // SAFETY: the caller vouches for both.
    unsafe {
        match record {
            Some(record) => call.pass_to(record, site),
            None => record_any(&call.admitted_at(site)),
        }
    }
}

/// For the usual call of a Python program, which mpi4py makes at `site` from outside MPI: the site to record.
#[inline(always)]
pub fn from_script(site: usize) -> Option<(Recorder, usize)> {
    let (rank, recorder) = callers::is_python_binding_at(site).then(|| Rank::get().zip(Recorder::current()))??;
    recorder.outer_frame().is_none().then(|| (recorder, own_site::script_site(rank).unwrap_or(site)))
}

/// # Safety
/// `record` must be the recorder of `call`'s function, if that has its own.
#[inline(never)]
pub unsafe fn admit(call: &Invocation, record: Option<*const ()>) -> c_int {
    if let Some((_, line)) = from_script(call.site) {
        // SAFETY: the caller vouches for `record`, and the thread has a slot.
        return unsafe { pass_on(call, record, line) };
    }
    let rank = Rank::get().or_else(|| {
        let starts = matches!(call.spec().kind, Kind::Init | Kind::SessionInit);
        starts.then(|| startup::start(loader::next(call.function, Via::of_frame(call.frame())).addr()))?
    });
    let Some((rank, recorder)) = rank.and_then(|rank| Some((rank, Recorder::ready(rank)?))) else {
        return call.forward_apart();
    };
    let outer = recorder.outer_frame();
    if !is_the_programs(rank, recorder, call, outer.is_some()) {
        return call.forward_apart();
    }
    let frame = unwind::program_frame(rank, recorder, call);
    let site = callbacks::tail_caller(frame.site).unwrap_or_else(|| own_site::site(rank, recorder, call, frame));
    let resume = outer.filter(|_| unwind::is_inside_wrapper(call)).map(|frame| Interrupted::note(recorder, frame));
    // An error handler that leaves by `longjmp` abandons its call without ending the frame.
    if outer.is_some() && resume.is_none() {
        crate::record::abandon_call(recorder);
    }
    // SAFETY: the caller vouches for `record`, and `ready` has succeeded.
    unsafe { pass_on(call, record, site) }
}

fn is_the_programs(rank: &Rank, recorder: Recorder, call: &Invocation, is_nested: bool) -> bool {
    if recorder.is_in_program(call.site) || unwind::is_known_intermediary(call.site) && !is_nested {
        return true;
    }
    // A callback's last call returns straight into the library, but uses the `MPI_` name.
    // The library's MPI-IO uses a few of those too, though not in `MPI_Finalize`.
    let ends_callback = |site| {
        recorder.call_in_progress().is_some_and(|(_, it)| it.function.spec().kind == Kind::Finalize)
            || !callers::imports(site, call.function.name())
    };
    match callers::module_at(rank, call.site).owner {
        CodeOwner::Program | CodeOwner::Framework | CodeOwner::Binding => true,
        CodeOwner::PythonBinding | CodeOwner::PythonExtension => true,
        CodeOwner::Shim => callbacks::tail_caller(call.site).is_some(),
        CodeOwner::Tool if !is_nested => true,
        CodeOwner::Tool => {
            let site = unwind::program_frame(rank, recorder, call).site;
            callers::module_at(rank, site).owner != CodeOwner::Library || ends_callback(site)
        }
        CodeOwner::Library => Via::of_frame(call.frame()) == Via::Mpi && ends_callback(call.site),
    }
}

/// A call whose callback is calling MPI. The call is shown again afterwards.
struct Interrupted {
    recorder: Recorder,
    frame: usize,
    call: Option<(u64, RawCall)>,
}

impl Interrupted {
    fn note(recorder: Recorder, frame: usize) -> Self {
        Self { recorder, frame, call: recorder.call_in_progress() }
    }
}

impl Drop for Interrupted {
    fn drop(&mut self) {
        let slot = self.recorder.slot();
        self.recorder.set_frame(self.frame);
        match self.call {
            Some((serial, _)) if slot.call(serial).is_some() => slot.enter(serial),
            Some((_, call)) => std::mem::forget(self.recorder.enter(&call)),
            None => {}
        }
        InCallback::show_again();
    }
}
