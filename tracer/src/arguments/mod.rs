//! Recovers the MPI call that a thread is in, with its arguments, from the frame that made it. Nothing is called in the process.
//!
//! The library has long since overwritten the registers that held the arguments. But the caller's own registers and memory are as
//! it left them, and two things say how it made the arguments from those: its debug information (`call_site.rs`), and on x86-64 the
//! instructions before the call (`x86/`). A value that neither gives, or on which they differ, stays unknown.

mod call_site;
mod caller;
mod entry;
mod expression;
mod handles;
mod memory;
mod roles;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::sleep;
use std::time::Duration;

use mpitask_protocol::recovered::{Recovered, RecoveredCall};
use mpitask_protocol::stack::Stack;

use self::call_site::DescribedCall;
use self::caller::Caller;
use self::entry::{Entry, has_mpi_frame};
use self::handles::Handles;
use self::memory::Memory;
use crate::address_space::AddressSpace;
use crate::image::Image;
use crate::stack_copy::{Pieces, StackCopy};
use crate::unwind::{self, Walk};

/// Each look also copies the memory that the one before has lacked, and shows whether the thread gets on.
const LOOKS: usize = 4;
const BETWEEN_LOOKS: Duration = Duration::from_millis(3);
/// So much of the callers' frames is compared between looks, in bytes.
const COMPARED: u64 = 16 << 10;

/// What a module says of one of its calls.
struct CallCode {
    described: Option<DescribedCall>,
    #[cfg(target_arch = "x86_64")]
    approach: Option<x86::Approach>,
}

/// A module's calls, by their return addresses. Many ranks are in the same.
#[derive(Default)]
pub struct CallCodes(Mutex<HashMap<u64, Arc<CallCode>>>);

impl CallCode {
    fn at(image: &Image, returns_to: u64) -> Arc<Self> {
        let read = || {
            Arc::new(Self {
                described: DescribedCall::at(image, returns_to),
                #[cfg(target_arch = "x86_64")]
                approach: x86::Approach::to(image, returns_to),
            })
        };
        let mut known = image.calls.0.lock().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(known.entry(returns_to).or_insert_with(read))
    }

    /// The low `size` bytes of an argument. `is_entry_live` says that the called function still has its frame.
    fn argument(
        &self,
        caller: &Caller,
        memory: &Memory,
        position: usize,
        size: usize,
        is_entry_live: bool,
    ) -> Option<u64> {
        let described = self.described.as_ref().and_then(|it| it.argument(caller, memory, position));
        #[cfg(target_arch = "x86_64")]
        let replayed = self.approach.as_ref().and_then(|it| it.argument(caller, memory, position, size));
        #[cfg(not(target_arch = "x86_64"))]
        let replayed = None;
        // A function that has handed over to another may have put that one's arguments there.
        let stacked = || memory.load(caller.stacked_argument(position).filter(|_| is_entry_live)?, size);
        match (described.map(|value| value & u64::MAX >> (64 - 8 * size)), replayed) {
            (Some(one), Some(other)) => (one == other).then_some(one),
            (one, other) => one.or(other).or_else(stacked),
        }
    }
}

/// `None` if the process has no MPI that is known, or is inside it and has no call to show. `stacks` are all of its threads'.
pub fn recover(space: &mut AddressSpace, stacks: &[Stack]) -> Option<Recovered> {
    let handles = Handles::of(space)?;
    let in_mpi: Vec<&Stack> = stacks.iter().filter(|it| has_mpi_frame(space, &it.frames)).collect();
    let calls: Vec<RecoveredCall> =
        in_mpi.iter().filter_map(|stack| of_thread(space, &handles, stacks, stack)).collect();
    (!calls.is_empty() || in_mpi.iter().all(|stack| stack.tid != space.pid))
        .then_some(Recovered { abi: handles.abi, calls })
}

fn of_thread(space: &mut AddressSpace, handles: &Handles, stacks: &[Stack], stack: &Stack) -> Option<RecoveredCall> {
    let (tid, mut pieces, mut found) = (stack.tid, Pieces::default(), None::<RecoveredCall>);
    let mut is_still = true;
    for number in 1..=LOOKS {
        // A thread that gets on may have left MPI, for a system call that a stop would cut short.
        let copy = StackCopy::of(space, tid, is_still && number > 1, &pieces).ok()?;
        let walk = unwind::walk(space, &copy, &mut pieces);
        let Some(latest @ RecoveredCall { callers, .. }) =
            look(space, handles, (stacks, tid), (&copy, &walk), &mut pieces, number == LOOKS)
        else {
            let has_left = number > 1 || !has_mpi_frame(space, &walk.frames);
            return has_left.then_some(RecoveredCall { tid, call: None, callers: None, saved_on_entry: None });
        };
        is_still &= stack.frames.iter().any(|frame| latest.call.is_some_and(|call| call.site == frame.site))
            && found.is_none_or(|earlier| earlier.callers.is_none() || callers.is_none() || earlier.callers == callers);
        found = Some(latest);
        if !is_still && callers.is_some() {
            break;
        }
        sleep(BETWEEN_LOOKS);
    }
    found.map(|found| RecoveredCall { callers: found.callers.filter(|_| is_still), ..found })
}

/// The hash of the callers is `None` if they rest on memory that was read after the pause, as they never do if
/// this `is_last`.
fn look(
    space: &mut AddressSpace,
    handles: &Handles,
    (stacks, tid): (&[Stack], u32),
    (copy, walk): (&StackCopy, &Walk),
    pieces: &mut Pieces,
    is_last: bool,
) -> Option<RecoveredCall> {
    let frames = if is_last { &walk.frames[..walk.sure] } else { &walk.frames[..] };
    let Entry { function, depth, arguments } = Entry::among(space, copy, frames)?;
    let (space, site) = (&*space, frames[depth].site);
    let module = space.mapping(site.0 - 1)?;
    let runs_here =
        |it: &Stack| it.tid != tid && it.frames.iter().any(|frame| module.addresses.contains(&(frame.site.0 - 1)));
    let mut memory = Memory::new(space, copy, stacks.iter().any(runs_here), !is_last);
    let is_interrupted = walk.interrupted.iter().any(|position| *position <= depth);
    let caller =
        (!is_interrupted).then(|| Caller::restore(space, &memory, copy.registers, &frames[..=depth])).flatten();

    let callers = caller.as_ref().map(|caller| {
        let mut hasher = DefaultHasher::new();
        let end = walk.outermost_stack.min(caller.stack().saturating_add(COMPARED));
        (caller.stack()..end).step_by(8).for_each(|address| memory.load(address, 8).hash(&mut hasher));
        caller.hash(&mut hasher);
        hasher.finish()
    });
    let known = caller.as_ref().zip(arguments.as_ref());
    let read = |memory: &Memory| {
        let argument = |position, size| {
            let (caller, passed) = known?;
            passed.code.argument(caller, memory, position, size, passed.is_entry_live)
        };
        roles::call(function, site, handles, known.is_some_and(|(_, it)| it.is_fortran), &argument, memory)
    };
    // What the call itself may have written since says nothing of its arguments.
    let (_, written) = read(&memory);
    memory.distrust(written);
    let (call, _) = read(&memory);
    let callers = callers.or(Some(site.0)).filter(|_| is_last || !memory.has_missed() && depth < walk.sure);
    let saved_on_entry = caller.and_then(|caller| caller.saved_on_entry(copy, site));
    memory.into_missed().into_iter().for_each(|address| pieces.add(address));
    Some(RecoveredCall { tid, call: Some(call), callers, saved_on_entry })
}
