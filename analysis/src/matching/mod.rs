//! Matches a job's sends with its receives: which messages nobody has asked for, and which requests have
//! found their partner.
//!
//! Ranks are read one after another, so the answer is exact only for ranks that stand still.

mod accounts;
mod bundles;
mod inbox;
mod ledger;
mod posting;
mod settlement;
mod state;
mod table;

pub use self::accounts::MessageEnd;
pub use self::state::{MatchState, MatchStates};
pub use self::table::MatchTable;

use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::snapshot::{Call, Transfer};

use self::inbox::Pattern;
use self::ledger::tag_of;
use self::posting::RelativeSender;
use self::table::StoredMessage;
use crate::process::Located;

/// Equal messages that are sent, and that no receive has taken.
#[derive(Clone, Copy)]
pub struct Unreceived<'a> {
    pub source: MessageEnd<'a>,
    pub destination: MessageEnd<'a>,
    /// `None` if the tag is no longer known.
    pub tag: Option<i32>,
    /// `None` if the sender no longer remembers the call.
    pub sent_by: Option<&'a Call>,
    pub messages: u64,
    /// False if a wildcard or an abandoned receive may have taken some.
    pub certain: bool,
}

/// Answers questions from a job's [`MatchTable`].
#[derive(Clone, Copy)]
pub struct Matching<'a> {
    processes: &'a [Located<'a>],
    table: &'a MatchTable,
}

impl<'a> Matching<'a> {
    pub(crate) fn new(processes: &'a [Located<'a>], table: &'a MatchTable) -> Self {
        Self { processes, table }
    }

    pub(crate) fn of_request(self, at: Located, position: usize) -> MatchStates {
        self.table.match_states.get(at.position).get(position).copied().unwrap_or_default()
    }

    /// For the blocking call of the thread at `position` in the books.
    pub(crate) fn of_thread(self, at: Located, position: usize) -> MatchStates {
        self.of_request(at, at.books().requests.len() + position)
    }

    /// Whether a probe would find a message.
    pub(crate) fn of_probe(self, at: Located, comm: &Communicator, probe: &Transfer) -> MatchState {
        let source = |rank| RelativeSender::of(rank, at.books().rank_in(comm));
        let pattern = Pattern { source: at.books().peer_rank(probe).map(source), tag: tag_of(probe) };
        let is_found =
            |it: Unreceived| it.source.comm.id == comm.id && pattern.may_accept((source(it.source.rank()), it.tag));
        let may_find = self.table.guessed.contains(&(at.position, comm.id)) || self.unreceived_by(at).any(is_found);
        if may_find { MatchState::Unsure } else { MatchState::Unmatched }
    }

    /// Each sender and receiver between which more was received than sent.
    pub(crate) fn overdrawn(self) -> impl Iterator<Item = (MessageEnd<'a>, MessageEnd<'a>)> {
        let end = move |id| MessageEnd::with_id(self.processes, id);
        self.table.overdrawn.iter().filter_map(move |(source, destination)| end(*source).zip(end(*destination)))
    }

    /// By destination, source and, as far as it is known, the order of sending.
    pub(crate) fn unreceived(self) -> impl Iterator<Item = Unreceived<'a>> {
        self.resolve(self.table.unreceived.iter())
    }

    pub fn unreceived_by(self, at: Located) -> impl Iterator<Item = Unreceived<'a>> + use<'a> {
        self.unreceived_by_starting_with(at, 0)
    }

    /// As [`Self::unreceived_by`], but in a turn that begins with the messages of the process at `source`.
    pub(crate) fn unreceived_by_starting_with(
        self,
        at: Located,
        source: usize,
    ) -> impl Iterator<Item = Unreceived<'a>> + use<'a> {
        let all = &self.table.unreceived;
        let before = |position| all.partition_point(|message| (message.destination.0 as usize) < position);
        let inbox = &all[before(at.position)..before(at.position + 1)];
        let (earlier, rest) = inbox.split_at(inbox.partition_point(|message| (message.source.0 as usize) < source));
        self.resolve(rest.iter().chain(earlier))
    }

    pub(crate) fn unreceived_from(self, at: Located) -> impl Iterator<Item = Unreceived<'a>> + use<'a> {
        let MatchTable { by_source, unreceived, .. } = self.table;
        self.resolve(by_source.get(at.position).iter().map(|position| &unreceived[*position as usize]))
    }

    /// The positions of the processes that have not received all that `at` has sent them.
    pub(crate) fn lagging_receivers(self, at: Located) -> impl Iterator<Item = usize> + use<'a> {
        let MatchTable { by_source, unreceived, .. } = self.table;
        by_source.get(at.position).iter().map(|position| unreceived[*position as usize].destination.0 as usize)
    }

    fn resolve(self, stored: impl Iterator<Item = &'a StoredMessage>) -> impl Iterator<Item = Unreceived<'a>> {
        stored.filter_map(move |message| {
            let leftover = &self.table.leftovers[message.leftover as usize];
            Some(Unreceived {
                source: MessageEnd::with_id(self.processes, message.source)?,
                destination: MessageEnd::with_id(self.processes, message.destination)?,
                tag: leftover.tag,
                sent_by: leftover.sent_by.as_ref(),
                messages: leftover.messages,
                certain: leftover.certain,
            })
        })
    }
}
