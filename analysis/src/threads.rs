//! Shares the work on a large job among the cores.

use std::ops::Range;
use std::thread;

/// A thread is worth starting for so many ranks.
pub const RANKS_FOR_A_THREAD: usize = 4096;
/// A login node has many cores, and many users.
const MOST_THREADS: usize = 16;

/// How many threads to use for work that is worth `wanted` of them.
pub fn thread_count(wanted: usize) -> usize {
    if wanted > 1 { thread::available_parallelism().map_or(1, usize::from).min(wanted).min(MOST_THREADS) } else { 1 }
}

/// What `work` gives for consecutive parts of `0..count`, in order. If no thread is to be had, the caller's does it all.
pub fn in_parts<T: Send>(count: usize, work: impl Fn(Range<usize>) -> T + Sync) -> Vec<T> {
    let parts = thread_count(count / RANKS_FOR_A_THREAD);
    let part = &|number: usize| work(count * number / parts..count * (number + 1) / parts);
    thread::scope(|scope| {
        let start =
            |number| (number > 0).then(|| thread::Builder::new().spawn_scoped(scope, move || part(number)).ok())?;
        let finish = |(number, thread): (usize, Option<thread::ScopedJoinHandle<T>>)| match thread {
            Some(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => part(number),
        };
        Vec::from_iter((0..parts).map(start)).into_iter().enumerate().map(finish).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_are_in_order_and_leave_nothing_out() {
        for count in [0, 1, 2 * RANKS_FOR_A_THREAD - 1, 5 * RANKS_FOR_A_THREAD + 3] {
            assert!(in_parts(count, |part| part).into_iter().flatten().eq(0..count), "{count}");
        }
    }
}
