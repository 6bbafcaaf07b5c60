//! What a rank is doing, in few enough kinds to give each a letter.

use mpitask_protocol::calls::Kind;

use crate::task::{State, Task};
use crate::why::{Condition, PATIENCE};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::VariantArray)]
pub enum Phase {
    Exited,
    Stopped,
    Unknown,
    /// Outside MPI, for a while.
    Outside,
    Finalizing,
    Polling,
    Sending,
    Receiving,
    /// For several requests, or in a Sendrecv.
    Exchanging,
    Collective,
    OtherCall,
    /// The rank's calls complete, whichever call it was seen in.
    Progressing,
}

impl Phase {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    pub fn of(task: &Task, (condition, seconds): (Condition, f64)) -> Self {
        let has_exited = task.state() == State::Exited;
        match condition {
            Condition::Moving | Condition::Outside if has_exited => Self::Exited,
            Condition::Crashed => Self::Exited,
            Condition::Stopped => Self::Stopped,
            Condition::Unknown => Self::Unknown,
            Condition::Finished => Self::Finalizing,
            Condition::Moving => Self::Progressing,
            _ if seconds < PATIENCE && !has_exited => Self::Progressing,
            Condition::Outside => Self::Outside,
            Condition::Polling => Self::Polling,
            Condition::Blocked => task.subject().or(task.call()).map_or(Self::Outside, |call| {
                let spec = call.function.spec();
                match spec.kind {
                    Kind::Send | Kind::PartitionedSend => Self::Sending,
                    Kind::Recv | Kind::Probe | Kind::Mrecv | Kind::PartitionedRecv => Self::Receiving,
                    Kind::Sendrecv | Kind::Wait => Self::Exchanging,
                    _ if spec.is_collective() => Self::Collective,
                    _ => Self::OtherCall,
                }
            }),
        }
    }

    pub fn is_blocked(self) -> bool {
        matches!(
            self,
            Self::Finalizing | Self::Sending | Self::Receiving | Self::Exchanging | Self::Collective | Self::OtherCall
        )
    }
}
