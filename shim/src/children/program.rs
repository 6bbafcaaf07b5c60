//! The program that a process is about to start.

use std::ffi::CStr;
use std::os::fd::RawFd;

use mpitask_protocol::environment::ELF_32;

use super::bare;
use super::preload::{StringList, joined, strings};

pub enum Program<'a> {
    At(&'a CStr),
    /// With the environment that has the `PATH`.
    OnPath(&'a CStr, StringList),
    Open(RawFd),
}

impl Program<'_> {
    /// False in case of doubt.
    ///
    /// # Safety
    /// The list must be valid.
    pub unsafe fn is_32_bit(&self) -> bool {
        let found = match *self {
            Self::OnPath(name, variables) if !name.to_bytes().contains(&b'/') => {
                // SAFETY: the caller vouches for the list.
                let path = unsafe { strings(variables) }.find_map(|pair| pair.to_bytes().strip_prefix(b"PATH="));
                path.unwrap_or(b"/bin:/usr/bin").split(|byte| *byte == b':').find_map(|folder| {
                    let folder = if folder.is_empty() { b"." } else { folder };
                    joined([folder, b"/", name.to_bytes()], |path| file_is_32_bit(path, true))?
                })
            }
            Self::At(path) | Self::OnPath(path, _) => file_is_32_bit(path, true),
            Self::Open(file) => Some(starts_as_32_bit(|start| bare::read_start(file, start), true)),
        };
        found == Some(true)
    }
}

/// `None` if the file is no program.
fn file_is_32_bit(path: &CStr, may_be_script: bool) -> Option<bool> {
    let is_program = bare::is_regular_file(path) && bare::may_access(path, libc::X_OK);
    is_program.then(|| starts_as_32_bit(|start| bare::read_start_at(path, start), may_be_script))
}

fn starts_as_32_bit(read: impl FnOnce(&mut [u8]), may_be_script: bool) -> bool {
    let mut start = [0; 256];
    read(&mut start);
    let Some(line) = start.strip_prefix(b"#!").filter(|_| may_be_script) else { return start.starts_with(ELF_32) };
    let interpreter = line.trim_ascii_start().split(u8::is_ascii_whitespace).next();
    joined(interpreter, |path| file_is_32_bit(path, false)) == Some(Some(true))
}
