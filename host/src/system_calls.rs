//! The system call that a thread sleeps in.
//!
//! `procfs` cannot read the short line of a thread that is blocked outside any system call.

use std::fs;

use mpitask_protocol::vitals::SystemCall;
use syscalls::Sysno;

/// The system calls whose first argument is a descriptor, and that may take long.
const ON_DESCRIPTORS: [&str; 12] =
    ["read", "write", "pread", "pwrite", "recv", "send", "accept", "connect", "fsync", "fdatasync", "flock", "fcntl"];

/// A thread that is in the kernel, and not runnable.
#[derive(Debug, PartialEq)]
pub struct Blocked {
    /// `None` in a page fault, or if the thread was stopped in its own code.
    pub call: Option<SystemCall>,
    pub stack_pointer: u64,
    pub instruction: u64,
}

/// `None` if the thread runs. The thread is not disturbed, but the caller needs the right to trace it.
pub fn blocked(pid: u32, tid: u32) -> Option<Blocked> {
    let text = fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall")).ok()?;
    let (number, rest) = text.split_once(' ')?;
    let words = rest.split_whitespace().map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let [ref arguments @ .., stack_pointer, instruction] = words.collect::<Option<Vec<u64>>>()?[..] else {
        return None;
    };
    let call = number.parse().ok().and_then(Sysno::new).map(|call| {
        let name = call.name();
        let descriptor = arguments.first().filter(|_| ON_DESCRIPTORS.iter().any(|start| name.starts_with(start)));
        let file = descriptor.and_then(|descriptor| fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok());
        SystemCall { tid, name: name.to_owned(), file: file.map(|path| path.to_string_lossy().into_owned()) }
    });
    Some(Blocked { call, stack_pointer, instruction })
}
