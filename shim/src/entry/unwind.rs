//! Looks past Fortran bindings and other tools for the code that has called them.

use std::ops::ControlFlow;

use crate::callers::{self, CodeOwner};
use crate::frames::{CallerFrame, FrameSizes, WORD, walk};
use crate::invocation::Invocation;
use crate::loader::{self, Via};
use crate::rank::Rank;
use crate::thread::Recorder;

const MOST_INTERMEDIARIES: usize = 6;

static INTERMEDIARIES: FrameSizes = FrameSizes::new();

pub fn is_known_intermediary(site: usize) -> bool {
    INTERMEDIARIES.knows(site)
}

/// The program's site behind the usual call of a Fortran program: from outside MPI, along a way that is known. With that site, the
/// call needs no closer look, and may go to the function's `MPI_` name.
#[inline(always)]
pub fn site_behind_binding(call: &Invocation) -> Option<f64> {
    let mut frame = CallerFrame::of(call);
    // `mpi_f08` calls an older binding. Each step leads up the stack, to where unwinding has led before.
    loop {
        frame = INTERMEDIARIES.known_caller_of(frame)?;
        if Recorder::direct_for(call.spec(), frame.site).is_some() {
            let is_one_function = loader::next(call.function, Via::Mpi) == loader::next(call.function, Via::Pmpi);
            return is_one_function.then_some(f64::from_bits(frame.site as u64));
        }
    }
}

pub fn program_frame(rank: &Rank, recorder: Recorder, call: &Invocation) -> CallerFrame {
    let mut frame = CallerFrame::of(call);
    for _ in 0..MOST_INTERMEDIARIES {
        let may_unwind = |is_known| is_known || is_intermediary(rank, recorder, frame.site);
        if recorder.is_in_program(frame.site) {
            break;
        }
        let Some(caller) = INTERMEDIARIES.caller_of(frame, may_unwind) else { break };
        frame = caller;
    }
    frame
}

fn is_intermediary(rank: &Rank, recorder: Recorder, site: usize) -> bool {
    let module = callers::module_at(rank, site);
    if matches!(module.owner, CodeOwner::Program | CodeOwner::Framework) {
        recorder.set_program(module.range, module.owner == CodeOwner::Framework);
    }
    matches!(module.owner, CodeOwner::Binding | CodeOwner::Tool)
}

/// Whether another wrapper is on the stack, above `call`'s.
pub fn is_inside_wrapper(call: &Invocation) -> bool {
    let shim = loader::shim_range();
    let look = |address, pointer| {
        if pointer > call.frame() + WORD && shim.contains(&address) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    walk(look).is_some()
}
