//! From a thread to its frames.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use framehop::{FrameAddress, UnwindRegsNative};
use mpitask_host::system_calls::{self, Blocked};
use mpitask_protocol::stack::{Frame, MOST_FRAMES, Refusal, Stack};

use crate::address_space::AddressSpace;
use crate::pause::{self, Registers};
use crate::safe_stop::{self, Access};
use crate::{refusal, signal_frame};

/// So much of a stack is copied unasked, in bytes. Beyond it, frames are mostly arrays.
const TOP: u64 = 64 << 10;
/// Below its stack pointer, a function may use this much.
const RED_ZONE: u64 = 128;
/// The unit in which the rest is copied.
const PIECE: u64 = 1024;
const ATTEMPTS: usize = 3;
/// The most attempts on a thread that is not to be stopped, and keeps waking before its stack has been read.
const MOST_GLIMPSES: usize = 200;

/// A thread's registers and parts of its stack, from one moment.
struct StackCopy {
    registers: Registers,
    /// By their addresses.
    parts: BTreeMap<u64, Vec<u8>>,
}

impl StackCopy {
    fn take(memory: &File, registers: Registers, pieces: &BTreeSet<u64>) -> Self {
        let read = |(start, length): (u64, u64)| {
            let mut bytes = vec![0; length as usize];
            let length = memory.read_at(&mut bytes, start).ok()?;
            bytes.truncate(length);
            Some((start, bytes))
        };
        let top = registers.stack.saturating_sub(RED_ZONE);
        let parts = pieces.iter().map(|start| (*start, PIECE)).chain([(top, TOP)]);
        Self { registers, parts: parts.filter_map(read).collect() }
    }

    fn word(&self, address: u64) -> Option<u64> {
        let within = |(start, bytes): (&u64, &Vec<u8>)| bytes.get((address - start) as usize..)?.first_chunk().copied();
        self.parts.range(..=address).rev().find_map(within).map(u64::from_ne_bytes)
    }
}

/// The frames of one walk, the innermost first.
#[derive(Default)]
struct Walk {
    frames: Vec<Frame>,
    /// How many of them rest on the copy alone.
    sure: usize,
    /// The positions of those that a signal has interrupted.
    interrupted: Vec<usize>,
}

pub fn stack(space: &mut AddressSpace, tid: u32, is_in_mpi: bool, is_dying: bool) -> Result<Stack, Refusal> {
    let (mut pieces, mut found) = (BTreeSet::new(), Walk::default());
    for _ in 0..ATTEMPTS {
        let copy = copy(space, tid, is_in_mpi || is_dying, &pieces)?;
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

fn copy(space: &AddressSpace, tid: u32, is_in_mpi: bool, pieces: &BTreeSet<u64>) -> Result<StackCopy, Refusal> {
    let (pid, memory) = (space.pid, &*space.memory);
    // The kernel tells two registers of a thread that it holds, which often lead to the program's own frame.
    let undisturbed = |blocked: Blocked| {
        let registers = Registers { instruction: blocked.instruction, stack: blocked.stack_pointer, frame: 0, link: 0 };
        Some(StackCopy::take(memory, registers, pieces)).filter(|_| system_calls::blocked(pid, tid) == Some(blocked))
    };
    for attempt in 1.. {
        match safe_stop::choose(pid, tid, is_in_mpi) {
            Access::Stop => break,
            Access::ReadUnstopped(blocked) if attempt < MOST_GLIMPSES => {
                if let Some(copy) = undisturbed(blocked) {
                    return Ok(copy);
                }
            }
            _ => return Err(Refusal::Busy),
        }
    }
    pause::briefly(tid, |registers| StackCopy::take(memory, registers, pieces)).or_else(|error| {
        system_calls::blocked(pid, tid).and_then(undisturbed).ok_or_else(|| refusal::explain(pid, tid, &error))
    })
}

/// What had to be read beside `copy` is added to `pieces`.
fn walk(space: &mut AddressSpace, copy: &StackCopy, pieces: &mut BTreeSet<u64>) -> Walk {
    let (memory, mut registers) = (Arc::clone(&space.memory), UnwindRegsNative::from(copy.registers));
    let (mut frames, mut sure, mut interrupted) = (Vec::new(), usize::MAX, Vec::new());
    let mut next = Some(FrameAddress::from_instruction_pointer(copy.registers.instruction));
    while let Some(address) = next.filter(|_| frames.len() < MOST_FRAMES)
        && let Some(frame) = space.frame(address)
    {
        frames.push(frame);
        let mut read = |at| {
            copy.word(at).or_else(|| {
                let mut word = [0; 8];
                memory.read_exact_at(&mut word, at).ok()?;
                pieces.insert(at / PIECE * PIECE);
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
    Walk { sure: sure.min(frames.len()), frames, interrupted }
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
