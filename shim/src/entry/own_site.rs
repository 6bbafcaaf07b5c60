//! Finds the user's own line behind a call that mpi4py has made, or behind a collective of a library such as PETSc.
//!
//! A stack that is taken later would show only the call that a rank is in. But the collective at fault has often returned,
//! paired with another of the other ranks'.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use mpitask_shm::path_site;

use crate::callers::{self, CodeOwner};
use crate::frames::{CallerFrame, FrameSizes};
use crate::invocation::Invocation;
use crate::python;
use crate::rank::Rank;
use crate::thread::Recorder;

const MOST_FRAMES: usize = 48;
/// Each walk earns 1 and each unwinding costs this much, so a library whose frames cannot be remembered is slowed little.
const UNWINDING_COST: u32 = 16;
const MOST_CREDIT: u32 = 8192 * UNWINDING_COST;

static FRAMEWORKS: FrameSizes = FrameSizes::new();
static CREDIT: AtomicU32 = AtomicU32::new(MOST_CREDIT);

/// The site to record for `call`, which the code at `frame` has made.
#[inline(always)]
pub fn site(rank: &Rank, recorder: Recorder, call: &Invocation, frame: CallerFrame) -> usize {
    let is_collective = call.spec().is_collective();
    if recorder.is_in_own_code(frame.site) || !is_collective && recorder.is_in_program(frame.site) {
        return frame.site;
    }
    let own = match callers::module_at(rank, frame.site).owner {
        CodeOwner::PythonBinding => script_site(rank),
        CodeOwner::PythonExtension | CodeOwner::Framework => through_library(rank, frame),
        _ => None,
    };
    own.unwrap_or(frame.site)
}

#[inline(always)]
pub fn script_site(rank: &Rank) -> Option<usize> {
    python::interpreter()?.script_site(rank)
}

fn may_unwind() -> bool {
    CREDIT.load(Relaxed).checked_sub(UNWINDING_COST).map(|left| CREDIT.store(left, Relaxed)).is_some()
}

#[inline(never)]
fn through_library(rank: &Rank, inner: CallerFrame) -> Option<usize> {
    CREDIT.store(MOST_CREDIT.min(CREDIT.load(Relaxed) + 1), Relaxed);
    let mix = |hash: u64, word: usize| (hash.rotate_left(29) ^ word as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let (mut frame, mut entry, mut fingerprint) = (inner, inner.site, 0);
    for _ in 0..MOST_FRAMES {
        let module = callers::module_at(rank, frame.site);
        let own = match module.owner {
            CodeOwner::Framework => {
                // Offsets, unlike addresses, are the same on every rank.
                (entry, fingerprint) = (frame.site, mix(fingerprint, frame.site - module.range.start));
                frame = FRAMEWORKS.caller_of(frame, |_| may_unwind())?;
                continue;
            }
            CodeOwner::Program => frame.site,
            CodeOwner::PythonExtension => script_site(rank)?,
            _ => return None,
        };
        let key = mix(mix(fingerprint, inner.site), own);
        return number_of_path(rank, key, [own, entry, inner.site], fingerprint).map(path_site);
    }
    None
}

/// Publishes the path, if it is new. `None` once there is no more room.
fn number_of_path(rank: &Rank, key: u64, sites: [usize; 3], fingerprint: u64) -> Option<u16> {
    /// The upper bits of a key, and its path's number. That is 0 for a path that found no room in the region.
    static NUMBERS: [AtomicU64; 8192] = [const { AtomicU64::new(0) }; _];
    let key = key | 1 << 16;
    let cells = || NUMBERS.iter().skip((key >> 51) as usize).take(16);
    let known = || cells().map(|cell| cell.load(Acquire)).find(|entry| entry >> 16 == key >> 16);
    let entry = known().or_else(|| {
        let free = || cells().find(|cell| cell.load(Relaxed) == 0);
        let mut objects = free().map(|_| rank.objects())?;
        // Another thread may have come first.
        known().or_else(|| {
            let (cell, next) = (free()?, objects.paths + 1);
            let number = rank.region.set_path(next, sites, fingerprint).map_or(0, |()| next);
            objects.paths = objects.paths.max(number);
            cell.store(key & !0xffff | u64::from(number), Release);
            known()
        })
    })?;
    Some(entry as u16).filter(|number| *number != 0)
}
