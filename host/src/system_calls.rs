//! The system call that a thread sleeps in.
//!
//! `procfs` cannot read the short line of a thread that is blocked outside any system call.

use std::ffi::CStr;
use std::fs;

use mpitask_protocol::vitals::SystemCall;
use syscalls::Sysno;

use crate::{process, threads};

/// The system calls whose first argument is a descriptor, and that may take long.
const ON_DESCRIPTORS: [&str; 12] =
    ["read", "write", "pread", "pwrite", "recv", "send", "accept", "connect", "fsync", "fdatasync", "flock", "fcntl"];
/// Those that take a path, with its position among their arguments.
const ON_PATHS: [(&str, usize); 9] = [
    ("open", 0),
    ("stat", 0),
    ("lstat", 0),
    ("access", 0),
    ("statfs", 0),
    ("openat", 1),
    ("newfstatat", 1),
    ("statx", 1),
    ("faccessat", 1),
];

/// A thread that is in the kernel, and not runnable.
#[derive(Debug, PartialEq)]
pub struct Blocked {
    /// `None` in a page fault, or if the thread was stopped in its own code.
    pub call: Option<SystemCall>,
    pub stack_pointer: u64,
    pub instruction: u64,
    /// Only another thread of the process can end the wait.
    pub is_parked: bool,
}

/// `None` if the thread runs. The thread is not disturbed, but the caller needs the right to trace it.
pub fn blocked(pid: u32, tid: u32) -> Option<Blocked> {
    let text = fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall")).ok()?;
    let (number, rest) = text.split_once(' ')?;
    let words = rest.split_whitespace().map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let [ref arguments @ .., stack_pointer, instruction] = words.collect::<Option<Vec<u64>>>()?[..] else {
        return None;
    };
    let number = number.parse().ok().and_then(Sysno::new);
    let call = number.map(|call| {
        let name = call.name();
        let descriptor = arguments.first().filter(|_| ON_DESCRIPTORS.iter().any(|start| name.starts_with(start)));
        let file = descriptor.and_then(|descriptor| fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok());
        let file = file.map(|path| path.to_string_lossy().into_owned()).or_else(|| {
            let (_, position) = ON_PATHS.iter().find(|(known, _)| *known == name)?;
            let bytes = process::memory(pid, *arguments.get(*position)?, 4096)?;
            Some(CStr::from_bytes_until_nul(&bytes).ok()?.to_string_lossy().into_owned()).filter(|it| !it.is_empty())
        });
        SystemCall { tid, name: name.to_owned(), file }
    });
    let is_parked = number == Some(Sysno::futex) && waits_for_a_sibling(pid, arguments);
    Some(Blocked { call, stack_pointer, instruction, is_parked })
}

/// Whether these arguments of `futex` make a wait that no timer and no other process can end.
fn waits_for_a_sibling(pid: u32, arguments: &[u64]) -> bool {
    const WAITS: [u64; 2] = [0, 9];
    const PRIVATE: u64 = 128;
    let &[_, operation, value, 0, ..] = arguments else { return false };
    // The futex of `pthread_join` is not private, since the kernel wakes it. It holds the id of the awaited thread.
    WAITS.contains(&(operation & (PRIVATE - 1)))
        && (operation & PRIVATE != 0 || threads::status(pid, value as u32).is_some())
}
