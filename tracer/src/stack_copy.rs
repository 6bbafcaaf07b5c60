//! A thread's registers and parts of its memory, from one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::FileExt;

use mpitask_host::system_calls::{self, Blocked};
use mpitask_protocol::stack::Refusal;

use crate::address_space::AddressSpace;
use crate::pause::{self, Registers};
use crate::refusal;
use crate::safe_stop::{self, Access};

/// So much of a stack is copied unasked, in bytes. Beyond it, frames are mostly arrays.
const TOP: u64 = 64 << 10;
/// Below its stack pointer, a function may use this much.
const RED_ZONE: u64 = 128;
/// The unit in which the rest is copied.
const PIECE: u64 = 1024;
/// The most attempts on a thread that is not to be stopped, and keeps waking before its stack has been read.
const MOST_GLIMPSES: usize = 200;

/// What is to be copied beside the top of the stack.
#[derive(Default)]
pub struct Pieces(BTreeSet<u64>);

impl Pieces {
    pub fn add(&mut self, address: u64) {
        self.0.insert(address / PIECE * PIECE);
    }
}

pub struct StackCopy {
    pub registers: Registers,
    /// By their addresses.
    parts: BTreeMap<u64, Vec<u8>>,
}

impl StackCopy {
    pub fn of(space: &AddressSpace, tid: u32, is_in_mpi: bool, pieces: &Pieces) -> Result<Self, Refusal> {
        let (pid, memory) = (space.pid, &*space.memory);
        // The kernel tells two registers of a thread that it holds, which often lead to the program's own frame.
        let undisturbed = |blocked: Blocked| {
            let registers =
                Registers { instruction: blocked.instruction, stack: blocked.stack_pointer, ..Registers::default() };
            Some(Self::take(memory, registers, pieces)).filter(|_| system_calls::blocked(pid, tid) == Some(blocked))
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
        pause::briefly(tid, |registers| Self::take(memory, registers, pieces)).or_else(|error| {
            system_calls::blocked(pid, tid).and_then(undisturbed).ok_or_else(|| refusal::explain(pid, tid, &error))
        })
    }

    fn take(memory: &File, registers: Registers, pieces: &Pieces) -> Self {
        let read = |(start, length): (u64, u64)| {
            let mut bytes = vec![0; length as usize];
            let length = memory.read_at(&mut bytes, start).ok()?;
            bytes.truncate(length);
            Some((start, bytes))
        };
        let top = registers.stack.saturating_sub(RED_ZONE);
        let parts = pieces.0.iter().map(|start| (*start, PIECE)).chain([(top, TOP)]);
        Self { registers, parts: parts.filter_map(read).collect() }
    }

    /// The number in the `size` bytes at `address`, which are at most 8.
    pub fn number(&self, address: u64, size: usize) -> Option<u64> {
        let within = |(start, bytes): (&u64, &'_ Vec<u8>)| {
            let mut word = [0; 8];
            word.get_mut(..size)?.copy_from_slice(bytes.get((address - start) as usize..)?.get(..size)?);
            Some(u64::from_le_bytes(word))
        };
        self.parts.range(..=address).rev().find_map(within)
    }
}
