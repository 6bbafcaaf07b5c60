//! What a rank says when it is about to end without `MPI_Finalize`. It then waits for one byte, which the daemon sends once
//! the job's state is kept: a scheduler kills the daemon when the rank has gone.

use std::time::Duration;

/// How long a rank waits at most.
pub const KEEPING_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastWords {
    /// Thread `tid` has got a signal that ends the process.
    Signal {
        number: u8,
        tid: u32,
    },
    Exit {
        status: u8,
    },
    /// `MPI_Abort`, or an error that is known to be fatal.
    Abort,
    /// An error that may be fatal. If it is not, the rank goes on.
    Error,
}

impl LastWords {
    /// What follows the first byte.
    pub const REST: usize = 5;

    pub fn to_bytes(self) -> [u8; 1 + Self::REST] {
        let (kind, number, tid) = match self {
            Self::Signal { number, tid } => (b'S', number, tid),
            Self::Exit { status } => (b'E', status, 0),
            Self::Abort => (b'A', 0, 0),
            Self::Error => (b'?', 0, 0),
        };
        let [a, b, c, d] = tid.to_le_bytes();
        [kind, number, a, b, c, d]
    }

    pub fn from_bytes(kind: u8, [number, tid @ ..]: [u8; Self::REST]) -> Option<Self> {
        Some(match kind {
            b'S' => Self::Signal { number, tid: u32::from_le_bytes(tid) },
            b'E' => Self::Exit { status: number },
            b'A' => Self::Abort,
            b'?' => Self::Error,
            _ => return None,
        })
    }
}
