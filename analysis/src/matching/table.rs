//! Works out the matching of a job, in a form that borrows nothing and so can be kept beside the processes.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use mpitask_protocol::ids::CommId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::accounts::{Account, Accounts, EndId, MessageEnd, PostingOwner};
use super::posting::{Posting, RelativeSender};
use super::settlement::{Leftover, Settlement};
use super::state::MatchStates;
use crate::lists::Lists;
use crate::process::Located;
use crate::threads::in_parts;

/// So many settled accounts are remembered for like members.
const MOST_REMEMBERED: usize = 1 << 14;
/// A thread takes the lock on the calls' states once for so many ends.
const ENDS_A_LOCK: usize = 256;

/// As `Unreceived`, with ids in the place of references.
#[derive(Clone, Copy)]
pub struct StoredMessage {
    pub source: EndId,
    pub destination: EndId,
    /// The position in [`MatchTable::leftovers`].
    pub leftover: u32,
}

#[derive(Default)]
pub struct MatchTable {
    /// By destination, source and, as far as it is known, the order of sending.
    pub(super) unreceived: Vec<StoredMessage>,
    pub(super) leftovers: Vec<Leftover>,
    /// Each sender and receiver between which more was received than sent.
    pub(super) overdrawn: Vec<(EndId, EndId)>,
    /// For each process, those of its requests and then those of its threads.
    pub(super) match_states: Lists<MatchStates>,
    /// For each process, the positions in `unreceived` of what it has sent.
    pub(super) by_source: Lists<u32>,
    /// Where other messages than those listed may be the unreceived ones.
    pub(super) guessed: FxHashSet<(usize, CommId)>,
}

/// What holds for each member that has a certain account.
struct Settled {
    calls: Vec<(PostingOwner, MatchStates)>,
    overdrawn: Vec<RelativeSender>,
    is_exact: bool,
    /// Positions in [`MatchTable::leftovers`].
    leftovers: Range<usize>,
}

impl MatchTable {
    pub fn of(processes: &[Located]) -> Self {
        let mut states = Lists::default();
        for books in processes.iter().map(Located::books) {
            states.push(std::iter::repeat_n(MatchStates::default(), books.requests.len() + books.threads.len()));
        }
        let parts = {
            let (accounts, states) = (Accounts::of(processes), Mutex::new(&mut states));
            let ends = accounts.ends();
            in_parts(ends.len(), |part| Self::of_ends(processes, &accounts, &ends[part], &states))
        };
        let mut table =
            Self { match_states: states, ..parts.into_iter().reduce(Self::followed_by).unwrap_or_default() };
        let Self { unreceived, leftovers, .. } = &mut table;
        unreceived.sort_by_key(|it| (it.destination.0, it.source.0, leftovers[it.leftover as usize].serial));
        table.by_source = Lists::sorted(processes.len(), |add| {
            (0..).zip(&*unreceived).for_each(|(position, message)| add(message.source.0 as usize, position))
        });
        table
    }

    /// All but `by_source`. A send's state is found at its receiver, so all parts write to the same `states`.
    fn of_ends(
        processes: &[Located],
        accounts: &Accounts,
        ends: &[u32],
        states: &Mutex<&mut Lists<MatchStates>>,
    ) -> Self {
        let (mut part, mut known) = (Self::default(), FxHashMap::default());
        for ends in ends.chunks(ENDS_A_LOCK) {
            let found = part.settle_ends(processes, accounts, ends, &mut known);
            let mut all = states.lock().unwrap_or_else(PoisonError::into_inner);
            for ((position, slot), MatchStates { send, receive }) in found {
                let states = &mut all.get_mut(position)[slot as usize];
                *states = MatchStates { send: send.or(states.send), receive: receive.or(states.receive) };
            }
        }
        part
    }

    fn followed_by(mut self, later: Self) -> Self {
        let shifted = |message: StoredMessage| StoredMessage {
            leftover: message.leftover + self.leftovers.len() as u32,
            ..message
        };
        self.unreceived.extend(later.unreceived.into_iter().map(shifted));
        self.leftovers.extend(later.leftovers);
        self.overdrawn.extend(later.overdrawn);
        self.guessed.extend(later.guessed);
        self
    }

    /// Gives the states of calls, each with its process and its slot.
    fn settle_ends(
        &mut self,
        processes: &[Located],
        accounts: &Accounts,
        ends: &[u32],
        known: &mut FxHashMap<Account, Settled>,
    ) -> Vec<((usize, u32), MatchStates)> {
        let (mut account, mut positions, mut found) = (Account::default(), Vec::new(), Vec::new());
        for (end, id) in ends.iter().map(|end| (*end as usize, accounts.id_of(*end as usize))) {
            let Some(destination) = MessageEnd::with_id(processes, id) else { continue };
            accounts.read(end, &destination, &mut account, &mut positions);
            if known.len() > MOST_REMEMBERED {
                known.clear();
            }
            let settled = match known.get(&account) {
                Some(settled) => settled,
                None => known.entry(account.clone()).or_insert(self.settle(accounts, &account)),
            };
            found.extend(
                settled.calls.iter().map(|((bundle, slot), states)| ((positions[*bundle as usize], *slot), *states)),
            );
            if !settled.is_exact {
                self.guessed.insert((destination.at.position, destination.comm.id));
            }
            let peer = accounts.peers_of(&destination);
            self.overdrawn.extend(settled.overdrawn.iter().filter_map(|source| Some((peer(*source)?, id))));
            self.unreceived.extend(settled.leftovers.clone().filter_map(|leftover| {
                let source = peer(self.leftovers[leftover].source)?;
                Some(StoredMessage { source, destination: id, leftover: leftover as u32 })
            }));
        }
        found
    }

    fn settle(&mut self, accounts: &Accounts, account: &Account) -> Settled {
        let ((postings, owners), first) = (accounts.postings(account), self.leftovers.len());
        let Settlement { states, overdrawn, is_exact } =
            Settlement::of(&postings, account.is_alone, &mut self.leftovers);
        let calls = postings.iter().zip(owners).zip(states).filter_map(|((posting, owner), state)| match posting {
            Posting::Sending(..) => Some((owner, MatchStates { send: state, receive: None })),
            Posting::Receiving(..) => Some((owner, MatchStates { send: None, receive: state })),
            Posting::Sent(..) | Posting::Received(..) => None,
        });
        Settled { calls: calls.collect(), overdrawn, is_exact, leftovers: first..self.leftovers.len() }
    }
}
