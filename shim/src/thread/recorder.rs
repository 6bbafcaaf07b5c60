//! A thread that has a slot in the region: how it gets one, and how it shows its calls there.

use std::cell::Cell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

use mpitask_protocol::calls::{Function, Spec};
use mpitask_protocol::snapshot::Loss;
use mpitask_shm::{Mark, RawCall, Region, ThreadSlot};

use super::local::local;
use super::polls::{PollLoop, ProbeKey};
use super::routes::Routes;
use super::sets::RequestSets;
use crate::format::{MpiFormat, StatusSpace};
use crate::invocation::Invocation;
use crate::rank::Rank;

/// Proof that this thread has a slot in the region.
#[derive(Clone, Copy)]
pub struct Recorder(PhantomData<*const ()>);

/// What stands in place of a frame while a poll is expected. It is negative, so it counts as no call in progress, and any other call
/// overwrites it.
#[inline(always)]
fn frame_before(function: Function, site: usize) -> usize {
    site ^ !(usize::from(function.id()) << 52)
}

impl Recorder {
    /// Claims a slot on the thread's first call. `None` if there is none to be had.
    pub fn ready(rank: &'static Rank) -> Option<Self> {
        if local().slot.get().is_none() && !local().unrecorded.get() {
            claim_slot(rank);
        }
        Self::current()
    }

    /// `None` unless the thread has a slot already.
    pub fn current() -> Option<Self> {
        (local().slot.get().is_some() && !local().unrecorded.get()).then_some(Self(PhantomData))
    }

    /// # Safety
    /// Another constructor must have succeeded during the call in progress.
    #[inline(always)]
    pub unsafe fn again() -> Self {
        Self(PhantomData)
    }

    /// `None` unless the program calls from `site`, and no other call is in progress. Such a call needs no closer look.
    #[inline(always)]
    pub fn direct(site: usize) -> Option<Self> {
        (local().frame.get() as isize <= 0 && local().is_in_program(site)).then_some(Self(PhantomData))
    }

    /// As [`Self::direct`], except that behind a library's collective the program's own line must be looked for.
    #[inline(always)]
    pub fn direct_for(spec: &Spec, site: usize) -> Option<Self> {
        match spec.is_collective() {
            true => (local().frame.get() as isize <= 0 && local().is_in_own_code(site)).then_some(Self(PhantomData)),
            false => Self::direct(site),
        }
    }

    /// `None` if `call` must go to `admit` first.
    #[inline(always)]
    pub fn for_call(call: &Invocation) -> Option<Self> {
        Self::direct_for(call.spec(), call.site).or_else(|| {
            crate::cold_path();
            call.is_admitted().then_some(Self(PhantomData))
        })
    }

    /// As [`Self::direct`]. One comparison tells that of a poll which is expected.
    #[inline(always)]
    pub fn direct_poll(function: Function, site: usize) -> Option<Self> {
        if local().frame.get() == frame_before(function, site) { Some(Self(PhantomData)) } else { Self::direct(site) }
    }

    /// The serial number of the thread's latest call, if that was this poll, and [`Self::await_same_poll`] has ended it.
    #[inline(always)]
    pub fn expected_poll(call: &Invocation) -> Option<(Self, u64)> {
        let is_expected = local().frame.get() == frame_before(call.function, call.site);
        is_expected.then(|| (Self(PhantomData), local().expected_poll.serial.get()))
    }

    #[inline(always)]
    pub fn expected_probe(self) -> &'static Cell<ProbeKey> {
        &local().expected_poll.key
    }

    /// Says which poll [`Self::await_same_poll`] is about.
    #[inline(always)]
    pub fn note_poll(self, call: &Invocation, serial: u64) {
        local().expected_poll.serial.set(serial);
        local().expected_poll.frame.set(frame_before(call.function, call.site));
    }

    /// Ends the frame of a poll that has failed.
    #[inline(always)]
    pub fn await_same_poll(self) {
        local().frame.set(local().expected_poll.frame.get());
    }

    #[inline(always)]
    pub fn slot(self) -> &'static ThreadSlot {
        // SAFETY: a `Recorder` exists only after `claim_slot` has set this, which lasts until the thread ends.
        unsafe { local().slot.get().unwrap_unchecked() }
    }

    #[inline(always)]
    pub fn region(self) -> &'static Region {
        // SAFETY: as in `slot`.
        unsafe { local().region.get().unwrap_unchecked() }
    }

    #[inline(always)]
    pub fn routes(self) -> &'static Routes {
        // SAFETY: as in `slot`.
        unsafe { local().routes.get().unwrap_unchecked() }
    }

    #[inline(always)]
    pub fn request_sets(self) -> &'static RequestSets {
        // SAFETY: this thread holds the slot.
        unsafe { RequestSets::of_slot(self.index()) }
    }

    #[inline(always)]
    pub fn format(self) -> MpiFormat {
        local().format.get()
    }

    #[inline(always)]
    pub fn polls(self) -> &'static PollLoop {
        &local().polls
    }

    /// The number of the thread's slot.
    #[inline(always)]
    pub fn index(self) -> u8 {
        local().index.get()
    }

    /// The highest serial number given to a call.
    #[inline(always)]
    pub fn serial(self) -> u64 {
        local().serial.get()
    }

    #[inline(always)]
    pub fn mark(self, serial: u64) -> Mark {
        Mark::new(self.index(), serial)
    }

    /// Whether `site` lies in the module of the program that called last.
    #[inline(always)]
    pub fn is_in_program(self, site: usize) -> bool {
        local().is_in_program(site)
    }

    /// As [`Self::is_in_program`], but false if that module is a library such as PETSc.
    #[inline(always)]
    pub fn is_in_own_code(self, site: usize) -> bool {
        local().is_in_own_code(site)
    }

    pub fn set_program(self, module: Range<usize>, is_framework: bool) {
        local().set_program(module, is_framework);
    }

    /// The frame of the call in progress.
    pub fn outer_frame(self) -> Option<usize> {
        Some(local().frame.get()).filter(|frame| *frame as isize > 0)
    }

    /// Notes that a call is in progress. A frame of 0 says that none is.
    #[inline(always)]
    pub fn set_frame(self, frame: usize) {
        local().frame.set(frame);
    }

    #[inline(always)]
    pub fn enter_frame(self, call: &Invocation) -> FrameGuard {
        self.set_frame(call.frame());
        FrameGuard(self)
    }

    /// Writes `call` to the thread's ring, and gives its serial number.
    #[inline(always)]
    pub fn append(self, call: &RawCall) -> u64 {
        let serial = self.serial() + 1;
        local().serial.set(serial);
        self.slot().write(serial, call);
        serial
    }

    #[inline(always)]
    pub fn enter(self, call: &RawCall) -> Inside {
        self.reenter(self.append(call))
    }

    /// Shows a call of the ring as the one in progress.
    #[inline(always)]
    pub fn reenter(self, serial: u64) -> Inside {
        self.time_call(serial);
        self.slot().enter(serial);
        Inside { recorder: self, serial }
    }

    /// With its serial number.
    pub fn call_in_progress(self) -> Option<(u64, RawCall)> {
        let pulse = self.slot().pulse();
        Some((pulse.serial, self.slot().call(pulse.serial).filter(|_| pulse.inside)?))
    }

    /// Gives `call` room for its statuses, if the program has given none. The room lasts until the thread's next call.
    #[inline(always)]
    pub fn provide_statuses(self, call: &Invocation) {
        call.provide_statuses(
            self.format(),
            #[inline(always)]
            |count| local().statuses.get(..count).unwrap_or_else(|| self.large_status_space(count)),
        );
    }

    /// Space that is outgrown is never freed, since an outer call may be using it. Each is at least twice the last.
    #[cold]
    fn large_status_space(self, count: usize) -> &'static [StatusSpace] {
        // One per slot, so that none is ever contended and threads that come and go share it.
        // The outgrown stay listed, or a leak checker would fail the program.
        static SPACES: [Mutex<Vec<&[StatusSpace]>>; 256] = [const { Mutex::new(Vec::new()) }; 256];
        #[allow(clippy::indexing_slicing, reason = "the index is a u8")]
        let mut spaces = SPACES[usize::from(self.index())].lock().unwrap_or_else(PoisonError::into_inner);
        spaces.last().copied().filter(|space| space.len() >= count).unwrap_or_else(|| {
            let space = Vec::leak((0..count.next_power_of_two()).map(|_| StatusSpace::default()).collect());
            spaces.push(space);
            space
        })
    }
}

/// Ends a frame even if an error handler throws through it.
pub struct FrameGuard(Recorder);

impl Drop for FrameGuard {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.set_frame(0);
    }
}

/// A call in progress. The call ends when this is dropped, even if an error handler throws.
pub struct Inside {
    recorder: Recorder,
    pub serial: u64,
}

impl Drop for Inside {
    #[inline(always)]
    fn drop(&mut self) {
        self.recorder.time_call(self.serial);
        self.recorder.slot().leave(self.serial);
    }
}

#[cold]
fn claim_slot(rank: &'static Rank) {
    let local = local();
    let Some((index, slot)) = rank.region.claim_thread(nix::unistd::gettid().as_raw() as u32) else {
        rank.region.count_loss(Loss::Threads);
        return local.unrecorded.set(true);
    };
    local.serial.set(slot.pulse().serial);
    local.index.set(index);
    local.format.set(rank.format);
    local.region.set(Some(rank.region));
    // SAFETY: this thread has just claimed the slot.
    local.routes.set(Some(unsafe { Routes::of_slot(index) }));
    local.slot.set(Some(slot));
    // The count follows a pointer, in both C++ runtimes.
    slot.set_exception_count(rank.exception_state.map_or(0, |state| state() + size_of::<usize>()));
    release_at_thread_exit();
}

/// Stops recording this thread's calls.
pub fn forget_thread() {
    local().unrecorded.set(true);
    local().frame.set(0);
    local().set_program(0..0, false);
}

/// A pthread key, unlike a `thread_local!` destructor, does not fire in `exit`, whose handlers may
/// still call `MPI_Finalize`.
fn release_at_thread_exit() {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

    extern "C" fn release(_: *mut c_void) {
        // Should a later destructor call MPI, the thread claims a slot again.
        if let Some(recorder) = Recorder::current() {
            recorder.set_program(0..0, false);
            recorder.set_frame(0);
            recorder.polls().end(recorder.slot());
            recorder.slot().release(recorder.serial());
            local().slot.set(None);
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
