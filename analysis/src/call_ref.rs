//! A call of one rank, as findings point to it.

use mpitask_protocol::calls::Function;
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::ids::Peer;
use mpitask_protocol::snapshot::Call;

use crate::process::{Located, ModuleOffset};

/// A call to look at.
#[derive(Clone, Copy)]
pub struct CallRef<'a> {
    pub at: Located<'a>,
    pub call: &'a Call,
    /// `None` if the rank is waiting in the call.
    pub note: Option<CallNote>,
}

/// How a call matters that its rank is not waiting in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CallNote {
    LastCall,
    Returned,
    Sent,
    NeverStarted,
    HoldsLock,
}

impl<'a> CallRef<'a> {
    pub fn new(at: Located<'a>, call: &'a Call) -> Self {
        Self { at, call, note: None }
    }

    pub fn noting(self, note: CallNote) -> Self {
        Self { note: Some(note), ..self }
    }

    /// The call that `at` is in, or else the last that it made.
    pub fn latest(at: Located<'a>) -> Option<Self> {
        let threads = &at.books().threads;
        let current = threads.iter().flat_map(|thread| thread.activity.calls()).next().map(|call| Self::new(at, call));
        let recent = threads.iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds));
        current.or_else(|| Some(Self::new(at, &recent?.history.last()?.call).noting(CallNote::LastCall)))
    }

    pub fn communicator(&self) -> Option<&'a Communicator> {
        self.at.books().communicator(self.call)
    }

    /// The source of a receive, the destination of a send, or the root.
    pub fn peer(&self) -> Option<Peer> {
        self.at.books().peer(&self.call.transfer)
    }

    /// Equal for the same call in the source, on any rank.
    pub fn key(&self) -> (Function, ModuleOffset<'a>, Option<CallNote>) {
        (self.call.function, self.at.module_offset(self.call.site), self.note)
    }
}
