//! Why the shim leaves a process alone.
//!
//! Such a process never reaches a daemon. It maps a memfd whose name has the reason, for `mpitask` and the doctor to
//! find.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Patching,
    Sanitizer,
    Reaper,
}

impl Obstacle {
    pub const ALL: [Self; 3] = [Self::Patching, Self::Sanitizer, Self::Reaper];

    /// The memfd's name.
    pub fn mark(self) -> &'static str {
        match self {
            Self::Patching => "mpitask.refused",
            Self::Sanitizer => "mpitask.sanitizer",
            Self::Reaper => "mpitask.reaper",
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Patching => {
                "the system forbids patching the MPI library in memory, so its calls cannot be seen; ask the \
                 administrator to let your jobs use `mprotect` on their libraries, which SELinux or a seccomp filter may deny"
            }
            Self::Sanitizer => {
                "it is built with -fsanitize=thread or memory, which would report false errors in mpitask's library"
            }
            Self::Reaper => {
                "it is process 1, or a subreaper with children, so mpitask's daemon would become its child; \
                 in a container, start it under an init, as `docker run --init` does"
            }
        })
    }
}
