//! Notes where a rank ends itself, by `exit`, Fortran's `STOP` or `MPI_Abort`.

use std::ops::ControlFlow;

use mpitask_shm::EXIT_FRAMES;

use crate::callers;
use crate::frames::walk;
use crate::rank::Rank;

/// A signal handler may call `exit` at any moment, so this neither allocates nor waits for a lock.
pub fn note(rank: &Rank) {
    let (mut frames, mut count, mut inner) = ([0; EXIT_FRAMES], 0, 0);
    walk(|address, _| {
        // Each frame is taken only once its caller is seen, which leaves out the executable's `_start`.
        if address != 0 && callers::is_programs(inner) {
            let Some(frame) = frames.get_mut(count) else { return ControlFlow::Break(()) };
            (*frame, count) = (inner, count + 1);
        }
        inner = address;
        ControlFlow::Continue(())
    });
    rank.region.note_exit(&frames);
}
