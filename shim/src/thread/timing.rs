//! Tells the thread's stopwatch of the calls that it asks for. These are the only readings of a clock on the hot path.

use std::cell::Cell;
use std::time::Duration;

use mpitask_shm::Stopwatch;
use nix::time::ClockId;

use super::local::local;
use super::recorder::Recorder;

/// In nanoseconds. If timing an event takes longer, the clock needs a system call, which would slow the job.
const SLOWEST_EVENT: u64 = 170;
const TRIALS: usize = 8;
const EVENTS_PER_TRIAL: u32 = 8;

impl Recorder {
    /// Call `serial` is about to begin or end.
    #[inline(always)]
    pub fn time_call(self, serial: u64) {
        if serial >= local().timed_from.get() {
            read_clock_aside(self);
        }
    }

    /// A poll has failed for this many times in its loop.
    #[inline(always)]
    pub fn time_failure(self, failures: u64) {
        if Stopwatch::wants_failure(failures) {
            read_clock_aside(self);
        }
    }

    /// A poll has succeeded.
    #[inline(always)]
    pub fn time_end_of_loop(self) {
        if self.serial() + 1 == local().timed_from.get() {
            read_clock_aside(self);
        }
    }
}

fn now() -> Option<Duration> {
    ClockId::CLOCK_REALTIME.now().ok().map(Duration::from)
}

/// Gives the lowest serial number whose events are wanted.
#[inline(never)]
fn note_event(stopwatch: &Cell<Stopwatch>, recorder: Recorder) -> Option<u64> {
    let (now, mut copy) = (now()?, stopwatch.get());
    let wanted = copy.note(recorder.slot(), recorder.serial(), now);
    stopwatch.set(copy);
    Some(wanted)
}

/// The nanoseconds that timing an event takes, unless the clock is too slow or too coarse to be used.
fn measure_own_time(recorder: Recorder) -> Option<u64> {
    let stopwatch = Cell::default();
    let trial = |_| {
        let start = now()?;
        (0..EVENTS_PER_TRIAL).try_for_each(|_| note_event(&stopwatch, recorder).map(drop))?;
        Some((now()?.checked_sub(start)? / EVENTS_PER_TRIAL).as_nanos() as u64)
    };
    (0..TRIALS).filter_map(trial).min().filter(|time| (1..SLOWEST_EVENT).contains(time))
}

/// A plain call would make each wrapper move the program's arguments out of their registers and back, at 20 instructions.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn read_clock_aside(_: Recorder) {
    macro_rules! call_and_lose {
        ($($register:tt)*) => { std::arch::asm!("call {}", sym save_and_read_clock, $(out($register) _),*) };
    }

    #[unsafe(naked)]
    unsafe extern "C" fn save_and_read_clock() {
        std::arch::naked_asm!(
            ".cfi_startproc",
            ".irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
            "push \\register",
            ".cfi_adjust_cfa_offset 8",
            ".endr",
            "call {}",
            ".irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax",
            "pop \\register",
            ".cfi_adjust_cfa_offset -8",
            ".endr",
            "ret",
            ".cfi_endproc",
            sym read_clock,
        )
    }

    crate::cold_path();
    // SAFETY: the thread has a `Recorder`. Of the registers that a C function may change, these are the ones that are not saved.
    // Nine pushes leave the stack aligned.
    unsafe {
        call_and_lose!(
            "xmm0" "xmm1" "xmm2" "xmm3" "xmm4" "xmm5" "xmm6" "xmm7" "xmm8" "xmm9" "xmm10" "xmm11" "xmm12" "xmm13" "xmm14" "xmm15"
            "xmm16" "xmm17" "xmm18" "xmm19" "xmm20" "xmm21" "xmm22" "xmm23" "xmm24" "xmm25" "xmm26" "xmm27" "xmm28" "xmm29"
            "xmm30" "xmm31" "k0" "k1" "k2" "k3" "k4" "k5" "k6" "k7"
        );
    }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn read_clock_aside(_: Recorder) {
    // SAFETY: the thread has a `Recorder`.
    unsafe { read_clock() }
}

/// # Safety
/// The thread must have a [`Recorder`].
#[cold]
#[inline(never)]
unsafe extern "C" fn read_clock() {
    // SAFETY: the caller vouches for that.
    let (local, recorder) = (local(), unsafe { Recorder::again() });
    if local.timed_from.get() == u64::MAX {
        return;
    }
    if !local.stopwatch.get().knows_own_time() {
        let Some(own_time) = measure_own_time(recorder) else { return local.timed_from.set(u64::MAX) };
        local.stopwatch.set(Stopwatch::new(own_time));
    }
    local.timed_from.set(note_event(&local.stopwatch, recorder).unwrap_or(u64::MAX));
}
