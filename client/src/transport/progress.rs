//! How far the latest round of queries has come, for another thread to show.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub struct Progress {
    asked: AtomicUsize,
    answered: AtomicUsize,
}

impl Progress {
    /// How many have answered, and how many were asked.
    pub fn nodes(&self) -> (usize, usize) {
        (self.answered.load(Relaxed), self.asked.load(Relaxed))
    }

    pub(super) fn begin(&self, nodes: usize) {
        self.answered.store(0, Relaxed);
        self.asked.store(nodes, Relaxed);
    }

    pub(super) fn count_answer(&self) {
        self.answered.fetch_add(1, Relaxed);
    }

    /// Those that have failed are no longer waited for.
    pub(super) fn end(&self) {
        self.answered.store(self.asked.load(Relaxed), Relaxed);
    }
}
