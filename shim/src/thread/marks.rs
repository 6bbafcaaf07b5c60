//! Marks a thread that, within a call, does something other than wait.

use mpitask_shm::ThreadSlot;

use super::local::local;
use super::recorder::Recorder;

/// Lasts while the library deals with an error in this thread, and so for good if the error is fatal.
pub struct Raising(&'static ThreadSlot);

impl Raising {
    pub fn begin() -> Option<Self> {
        let recorder = Recorder::current()?;
        recorder.slot().set_raising(true);
        // The handler may never return to the wrapper.
        if let Some((_, call)) = recorder.call_in_progress() {
            recorder.region().note_failure(call.function, call.comm, call.detail);
        }
        Some(Self(recorder.slot()))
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
        show_callback(true);
        Self { outer: local().callback.replace(callback) }
    }

    /// The address of the innermost callback that this thread runs.
    pub fn innermost() -> Option<usize> {
        Some(local().callback.get()).filter(|address| *address != 0)
    }

    /// The mark holds for the current call only, and so is lost when a callback makes a call of its own.
    pub fn show_again() {
        if Self::innermost().is_some() {
            show_callback(true);
        }
    }
}

impl Drop for InCallback {
    fn drop(&mut self) {
        local().callback.set(self.outer);
        show_callback(false);
    }
}

fn show_callback(is_in_one: bool) {
    if let Some(recorder) = Recorder::current() {
        recorder.slot().set_in_callback(is_in_one);
    }
}
