//! How much a client asks of a daemon.

use serde::{Deserialize, Serialize};

const MOST_RANKS_SHOWN_WHOLE: u32 = 20_000;

/// A level of detail. Each has what one kind of view shows and no more, since the plain table must be quick.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    /// Who each process is, and the call that each thread is in. Every level has this much.
    Calls,
    /// Where the calls were made.
    Sites,
    /// What the calls wait for.
    Waits,
    Communicators,
    Datatypes,
    History,
    /// All of the above.
    Books,
    Traffic,
    Placement,
    Profile,
    /// For the second look, which shows who computes.
    Threads,
    /// What a hang is diagnosed from.
    Diagnosis,
    /// What `top` shows: everything, except some histories of a large job.
    Overview,
    /// What a saved file holds.
    Everything,
}

/// A part of an answer that not every [`Level`] has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// The modules that turn sites into source lines.
    Modules,
    /// The constructors and components of datatypes.
    Definitions,
    /// All requests, and the message counts that say which of them are matched.
    Messages,
    /// Open epochs and unflushed operations.
    Windows,
    Collectives,
    History,
    Traffic,
    Profile,
    /// The CPUs that each process is bound to.
    Placement,
    /// What each of the program's threads is doing, by `/proc`.
    Threads,
    /// Cpusets, builds, ports, sockets in trouble, and system calls.
    Machine,
    /// Violations, the counts of `v` collectives, groups that are being formed, and the frames at an exit.
    Evidence,
}

impl Level {
    pub fn includes(self, topic: Topic) -> bool {
        use Topic::*;
        match self {
            Self::Calls => false,
            Self::Sites => topic == Modules,
            Self::Waits => matches!(topic, Modules | Windows | Messages),
            Self::Communicators => matches!(topic, Modules | Windows | Collectives),
            Self::Datatypes => matches!(topic, Modules | Windows | Definitions),
            Self::History => matches!(topic, Modules | History),
            Self::Books => matches!(topic, Modules | Windows | Messages | Collectives | Definitions | History),
            Self::Traffic => topic == Traffic,
            Self::Placement => topic == Placement,
            Self::Profile => matches!(topic, Modules | Profile),
            Self::Threads => topic == Threads,
            Self::Diagnosis => !matches!(topic, Traffic | Profile),
            Self::Overview | Self::Everything => true,
        }
    }

    /// Whether a daemon of a job of this size may leave out histories, until they are asked for.
    pub fn may_cut_histories(self, world_size: u32) -> bool {
        self == Self::Diagnosis || self == Self::Overview && world_size > MOST_RANKS_SHOWN_WHOLE
    }
}
