//! Works out the matching of a job, in a form that borrows nothing and so can be kept beside the processes.

use std::ops::Range;

use mpitask_protocol::ids::CommId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::accounts::{Account, Accounts, EndId, MessageEnd, Owner};
use super::posting::{Posting, Source};
use super::settlement::{Leftover, Settlement};
use super::state::MatchStates;
use crate::lists::Lists;
use crate::process::Located;

/// So many settled accounts are remembered for like members.
const MOST_REMEMBERED: usize = 1 << 15;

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
    calls: Vec<(Owner, MatchStates)>,
    overdrawn: Vec<Source>,
    is_exact: bool,
    /// Positions in [`MatchTable::leftovers`].
    leftovers: Range<usize>,
}

impl MatchTable {
    pub fn of(processes: &[Located]) -> Self {
        let mut table = Self::default();
        for at in processes {
            table.match_states.push(std::iter::repeat_n(
                MatchStates::default(),
                at.books().requests.len() + at.books().threads.len(),
            ));
        }
        table.settle_all(processes);
        let Self { unreceived, leftovers, .. } = &mut table;
        unreceived.sort_by_key(|it| (it.destination.0, it.source.0, leftovers[it.leftover as usize].serial));
        table.by_source = Lists::sorted(processes.len(), |add| {
            (0..).zip(&*unreceived).for_each(|(position, message)| add(message.source.0 as usize, position))
        });
        table
    }

    fn settle_all(&mut self, processes: &[Located]) {
        let (accounts, mut known) = (Accounts::of(processes), FxHashMap::<Account, Settled>::default());
        let (mut account, mut positions) = (Account::default(), Vec::new());
        for (end, id) in accounts.ends() {
            let Some(destination) = MessageEnd::with_id(processes, id) else { continue };
            accounts.read(end, &destination, &mut account, &mut positions);
            if known.len() > MOST_REMEMBERED {
                known.clear();
            }
            let settled = match known.get(&account) {
                Some(settled) => settled,
                None => known.entry(account.clone()).or_insert(self.settle(&accounts, &account)),
            };
            for ((bundle, slot), MatchStates { send, receive }) in &settled.calls {
                let states = &mut self.match_states.get_mut(positions[*bundle as usize])[*slot as usize];
                *states = MatchStates { send: send.or(states.send), receive: receive.or(states.receive) };
            }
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
