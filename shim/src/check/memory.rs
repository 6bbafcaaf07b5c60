//! Checksums of the program's buffers. The kernel reads them, since one may have been freed, or be a GPU's.
#![forbid(unsafe_code)]

use std::hash::Hasher;
use std::io::IoSliceMut;

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustc_hash::FxHasher;

use super::datatypes::Footprint;

/// So much is read at once, gaps included.
const WINDOW: u64 = 64 << 10;
/// The rest of a larger buffer is not checked.
const MOST_WINDOWS: usize = 1024;

/// `None` if the memory cannot be read.
pub fn checksum(footprint: &Footprint) -> Option<u64> {
    let (errno, own, end) = (Errno::last_raw(), nix::unistd::getpid(), footprint.span()?.end);
    let (mut hasher, mut window, mut start, mut reads) = (FxHasher::default(), Vec::new(), 0, 0);
    for mut piece in footprint.pieces.iter().cloned() {
        while !piece.is_empty() && reads < MOST_WINDOWS {
            if !(start..start + window.len() as u64).contains(&piece.start) {
                (start, reads) = (piece.start, reads + 1);
                window.resize(WINDOW.min(end - start) as usize, 0);
                let wanted = [RemoteIoVec { base: start as usize, len: window.len() }];
                let read = process_vm_readv(own, &mut [IoSliceMut::new(&mut window)], &wanted);
                Errno::set_raw(errno);
                window.truncate(read.ok().filter(|length| *length > 0)?);
            }
            let until = piece.end.min(start + window.len() as u64);
            hasher.write(window.get((piece.start - start) as usize..(until - start) as usize)?);
            piece.start = until;
        }
    }
    Some(hasher.finish())
}
