//! What each thread keeps to itself. All zeros is a thread that has not called MPI.

mod polls;
mod routes;
mod storage;

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, OnceLock, PoisonError};

use mpitask_protocol::snapshot::Loss;
use mpitask_shm::{Region, ThreadSlot};

pub use self::polls::PollKey;
use self::polls::{PollLoop, Repeat};
use self::routes::Routes;
pub use self::routes::{KnownRoute, Route, RouteKey};
pub use self::storage::local;
use crate::handles::HandleFormat;
use crate::invocation::{Argument, Invocation};
use crate::rank::Rank;

#[repr(C)]
pub struct Local {
    /// The frame of the call in progress. If there is none, 0 or negative.
    pub frame: Cell<usize>,
    /// The module of the program that called last. Empty unless the thread is ready.
    direct_start: Cell<usize>,
    direct_length: Cell<usize>,
    slot: Cell<Option<&'static ThreadSlot>>,
    region: Cell<Option<&'static Region>>,
    routes: Cell<Option<&'static Routes>>,
    /// The highest serial number given to a call.
    pub serial: Cell<u64>,
    pub format: Cell<HandleFormat>,
    pub index: Cell<u8>,
    /// There was no slot for this thread, or it is ending.
    unrecorded: Cell<bool>,
    pub repeat: Repeat,
    pub polls: PollLoop,
    statuses: [AtomicU64; 16 * STATUS_WORDS],
    callback: Cell<usize>,
}

/// The size of the largest `MPI_Status`.
const STATUS_WORDS: usize = 4;

/// A thread that has a slot in the region.
#[derive(Clone, Copy)]
pub struct Recorder {
    pub local: &'static Local,
}

impl Recorder {
    /// # Safety
    /// [`Local::ready`] must have succeeded on this thread.
    #[inline(always)]
    pub unsafe fn of_ready_thread() -> Self {
        Self { local: local() }
    }

    #[inline(always)]
    pub fn slot(self) -> &'static ThreadSlot {
        // SAFETY: a `Recorder` exists only after `ready` has set this, which lasts until the thread ends.
        unsafe { self.local.slot.get().unwrap_unchecked() }
    }

    #[inline(always)]
    pub fn region(self) -> &'static Region {
        // SAFETY: as in `slot`.
        unsafe { self.local.region.get().unwrap_unchecked() }
    }

    #[inline(always)]
    pub fn routes(self) -> &'static Routes {
        // SAFETY: as in `slot`.
        unsafe { self.local.routes.get().unwrap_unchecked() }
    }

    #[inline(always)]
    pub fn format(self) -> HandleFormat {
        self.local.format.get()
    }
}

/// Ends a frame even if an error handler throws through it.
pub struct FrameGuard(&'static Local);

impl Drop for FrameGuard {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.frame.set(0);
    }
}

/// Lasts while the library deals with an error in this thread, and so for good if the error is fatal.
pub struct Raising(&'static ThreadSlot);

impl Raising {
    pub fn begin() -> Option<Self> {
        let slot = local().slot.get().filter(|_| !local().unrecorded.get())?;
        slot.set_raising(true);
        // The handler may never return to the wrapper.
        let pulse = slot.pulse();
        if let (Some(region), Some(call), true) = (local().region.get(), slot.call(pulse.serial), pulse.inside) {
            region.note_failure(call.function);
        }
        Some(Self(slot))
    }
}

impl Drop for Raising {
    fn drop(&mut self) {
        self.0.set_raising(false);
    }
}

/// Lasts while this thread runs a callback of the program's.
pub struct InCallback {
    /// The callback whose MPI call has led to this one, or 0.
    outer: usize,
}

impl InCallback {
    pub fn begin(callback: usize) -> Self {
        local().show_callback(true);
        Self { outer: local().callback.replace(callback) }
    }
}

impl Drop for InCallback {
    fn drop(&mut self) {
        local().callback.set(self.outer);
        local().show_callback(false);
    }
}

impl Local {
    /// The address of the innermost callback that this thread runs.
    pub fn callback(&self) -> Option<usize> {
        Some(self.callback.get()).filter(|address| *address != 0)
    }

    /// The mark holds for the current call only, and so not for one that the callback makes.
    pub fn show_callback(&self, is_in_one: bool) {
        if let Some(slot) = self.slot.get().filter(|_| !self.unrecorded.get()) {
            slot.set_in_callback(is_in_one);
        }
    }

    /// Whether a call from `site` needs no closer look.
    #[inline(always)]
    pub fn is_direct(&self, site: usize) -> bool {
        self.frame.get() as isize <= 0 && self.is_in_program(site)
    }

    pub fn outer_frame(&self) -> usize {
        (self.frame.get() as isize).max(0) as usize
    }

    /// `None` unless the program calls from `site`, and no other call is in progress.
    #[inline(always)]
    pub fn direct_recorder(&'static self, site: usize) -> Option<Recorder> {
        self.is_direct(site).then_some(Recorder { local: self })
    }

    /// `None` if `call` must go to `admit` first.
    #[inline(always)]
    pub fn recorder_for(&'static self, call: &Invocation) -> Option<Recorder> {
        if !self.is_direct(call.site) {
            crate::cold_path();
            if !call.is_admitted() {
                return None;
            }
        }
        Some(Recorder { local: self })
    }

    #[inline(always)]
    pub fn is_in_program(&self, site: usize) -> bool {
        site.wrapping_sub(self.direct_start.get()) < self.direct_length.get()
    }

    pub fn set_direct(&self, module: Range<usize>) {
        self.direct_start.set(module.start);
        self.direct_length.set(module.len());
    }

    #[inline(always)]
    pub fn enter_frame(&'static self, frame: usize) -> FrameGuard {
        self.frame.set(frame);
        FrameGuard(self)
    }

    /// Room for `count` statuses, until this thread's next call.
    #[inline(always)]
    pub fn status_space(&'static self, count: usize) -> Argument {
        Argument::pointing_to(
            self.statuses.get(..count * STATUS_WORDS).unwrap_or_else(|| self.large_status_space(count)),
        )
    }

    /// Space that is outgrown is never freed, since an outer call may be using it. It at least doubles.
    #[cold]
    fn large_status_space(&self, count: usize) -> &'static [AtomicU64] {
        // One per slot, so that none is ever contended and threads that come and go share it.
        // The outgrown stay listed, or a leak checker would fail the program.
        static SPACES: [Mutex<Vec<&[AtomicU64]>>; 256] = [const { Mutex::new(Vec::new()) }; 256];
        #[allow(clippy::indexing_slicing, reason = "the index is a u8")]
        let mut spaces = SPACES[usize::from(self.index.get())].lock().unwrap_or_else(PoisonError::into_inner);
        spaces.last().copied().filter(|space| space.len() >= count * STATUS_WORDS).unwrap_or_else(|| {
            let space = Vec::leak((0..(count * STATUS_WORDS).next_power_of_two()).map(|_| AtomicU64::new(0)).collect());
            spaces.push(space);
            space
        })
    }

    pub fn ready(&'static self, rank: &'static Rank) -> Option<Recorder> {
        if self.slot.get().is_none() && !self.unrecorded.get() {
            self.claim_slot(rank);
        }
        (!self.unrecorded.get()).then_some(Recorder { local: self })
    }

    #[cold]
    fn claim_slot(&self, rank: &'static Rank) {
        let Some((index, slot)) = rank.region.claim_thread(nix::unistd::gettid().as_raw() as u32) else {
            rank.region.count_loss(Loss::Threads);
            return self.unrecorded.set(true);
        };
        self.serial.set(slot.pulse().serial);
        self.index.set(index);
        self.format.set(rank.format);
        self.region.set(Some(rank.region));
        self.routes.set(Some(Routes::of_slot(index)));
        self.slot.set(Some(slot));
        release_at_thread_exit();
    }
}

/// Stops recording this thread's calls.
pub extern "C" fn forget_thread() {
    local().unrecorded.set(true);
    local().frame.set(0);
    local().set_direct(0..0);
}

/// A pthread key, unlike a `thread_local!` destructor, does not fire in `exit`, whose handlers may
/// still call `MPI_Finalize`.
fn release_at_thread_exit() {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

    extern "C" fn release(_: *mut c_void) {
        let local = local();
        // Should a later destructor call MPI, the thread claims a slot again.
        if let Some(slot) = local.slot.get().filter(|_| !local.unrecorded.get()) {
            local.set_direct(0..0);
            local.frame.set(0);
            local.polls.end(slot);
            slot.release(local.serial.get());
            local.slot.set(None);
        }
    }

    let create = || {
        let mut key = 0;
        // SAFETY: `key` is writable, and `release` stays loaded for the life of the process.
        (unsafe { libc::pthread_key_create(&mut key, Some(release)) } == 0).then_some(key)
    };
    if let Some(key) = KEY.get_or_init(create) {
        // SAFETY: the key is valid, and its value only has to be non-null.
        unsafe { libc::pthread_setspecific(*key, std::ptr::dangling()) };
    }
}
