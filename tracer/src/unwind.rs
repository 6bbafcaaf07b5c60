//! From a thread to its frames.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use framehop::{FrameAddress, UnwindRegsNative};
use mpitask_protocol::stack::{Frame, MOST_FRAMES, Refusal, Stack};

use crate::address_space::AddressSpace;
use crate::signal_frame;
use crate::stack_copy::{Pieces, StackCopy};

const ATTEMPTS: usize = 3;

/// The frames of one walk, the innermost first.
#[derive(Default)]
pub struct Walk {
    pub frames: Vec<Frame>,
    /// How many of them rest on the copy alone.
    pub sure: usize,
    /// The positions of those that a signal has interrupted.
    pub interrupted: Vec<usize>,
    /// The stack pointer of the last.
    pub outermost_stack: u64,
}

pub fn stack(space: &mut AddressSpace, tid: u32, is_in_mpi: bool, is_dying: bool) -> Result<Stack, Refusal> {
    let (mut pieces, mut found) = (Pieces::default(), Walk::default());
    for _ in 0..ATTEMPTS {
        let copy = StackCopy::of(space, tid, is_in_mpi || is_dying, &pieces)?;
        found = walk(space, &copy, &mut pieces);
        // The stack of a dying thread no longer changes.
        if found.frames.len() == found.sure || is_dying {
            break;
        }
        found.frames.truncate(found.sure);
    }
    let Walk { mut frames, interrupted, .. } = found;
    if is_dying {
        // A runtime's handler prints its backtrace, and raises the signal again through libc.
        let is_fault = |position: &&usize| frames.get(**position).is_some_and(|frame| !is_in_libc(space, frame));
        let fault = interrupted.iter().find(is_fault).or(interrupted.last()).ok_or(Refusal::Ended)?;
        frames.drain(..frames.len().min(*fault));
    }
    Ok(Stack { tid, holds_gil: false, is_cut: !is_whole(space, tid, &frames), frames })
}

/// What had to be read beside `copy` is added to `pieces`.
pub fn walk(space: &mut AddressSpace, copy: &StackCopy, pieces: &mut Pieces) -> Walk {
    let (memory, mut registers) = (Arc::clone(&space.memory), UnwindRegsNative::from(copy.registers));
    let (mut frames, mut sure, mut interrupted) = (Vec::new(), usize::MAX, Vec::new());
    let mut next = Some(FrameAddress::from_instruction_pointer(copy.registers.instruction));
    while let Some(address) = next.filter(|_| frames.len() < MOST_FRAMES)
        && let Some(frame) = space.frame(address)
    {
        frames.push(frame);
        let mut read = |at| {
            copy.number(at, 8).or_else(|| {
                let mut word = [0; 8];
                memory.read_exact_at(&mut word, at).ok()?;
                pieces.add(at);
                sure = sure.min(frames.len());
                Some(u64::from_ne_bytes(word))
            })
        };
        next = space.caller(address, &mut registers, &mut read);
        if next.is_some_and(|caller| signal_frame::is_return_from_handler(&memory, caller.address())) {
            let is_code = |address| space.mapping(address).is_some_and(|mapping| mapping.is_code);
            let earlier = signal_frame::interrupted(registers.sp(), is_code, &mut read);
            next = earlier.map(|(address, _)| address);
            registers = earlier.map_or(registers, |(_, registers)| registers.into());
            interrupted.push(frames.len());
        }
    }
    Walk { sure: sure.min(frames.len()), frames, interrupted, outermost_stack: registers.sp() }
}

fn is_in_libc(space: &AddressSpace, frame: &Frame) -> bool {
    let name = space.mapping(frame.site.0 - 1).map_or("", |mapping| mapping.file_name());
    ["libc.so", "libc-", "libpthread"].iter().any(|start| name.starts_with(start))
}

/// Every thread begins in the C library.
fn is_whole(space: &AddressSpace, tid: u32, frames: &[Frame]) -> bool {
    let is_start = |frame: &Frame| frame.symbol.as_ref().is_some_and(|name| name.starts_with("__libc_start_main"));
    if tid == space.pid {
        frames.iter().any(is_start)
    } else {
        (1..frames.len()).contains(&frames.iter().rev().take_while(|frame| is_in_libc(space, frame)).count())
    }
}
