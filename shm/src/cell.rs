//! A record of several words that one thread writes without waiting and anyone may read whole.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

/// A sequence lock whose writer picks the sequence number: its stamp. 0 means that the cell is empty
/// or being written, and no stamp is used twice for one cell.
#[repr(C)]
pub struct SeqCell<const N: usize> {
    stamp: AtomicU64,
    pub words: [AtomicU64; N],
}

impl<const N: usize> SeqCell<N> {
    #[inline(always)]
    pub fn write(&self, stamp: u64, fill: impl FnOnce(&[AtomicU64; N])) {
        self.clear();
        self.write_empty(stamp, fill);
    }

    pub fn write_words(&self, stamp: u64, values: [u64; N]) {
        self.write(stamp, |words| words.iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed)));
    }

    /// For a cell that has been cleared, or never written.
    #[inline(always)]
    pub fn write_empty(&self, stamp: u64, fill: impl FnOnce(&[AtomicU64; N])) {
        fill(&self.words);
        self.stamp.store(stamp, Release);
    }

    /// Also fails every read that is under way, so what the cell refers to may be reused.
    #[inline(always)]
    pub fn clear(&self) {
        self.stamp.store(0, Relaxed);
        fence(Release);
    }

    /// Gives `look` the stamp and words, and keeps its answer only if no write came between.
    pub fn read<T>(&self, look: impl FnOnce(u64, [u64; N]) -> T) -> Option<T> {
        let stamp = self.stamp.load(Acquire);
        if stamp == 0 {
            return None;
        }
        let seen = look(stamp, self.words.each_ref().map(|word| word.load(Relaxed)));
        fence(Acquire);
        (self.stamp.load(Relaxed) == stamp).then_some(seen)
    }
}
