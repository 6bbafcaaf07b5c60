//! What a call waits for that was read from a rank's frames. Where that leaves a doubt, the rank counts as free.

use mpitask_protocol::calls::{Flow, Kind, Role};
use mpitask_protocol::communicator::{CommKind, Communicator};
use mpitask_protocol::ids::RecordedPeer;
use mpitask_protocol::snapshot::Call;
use mpitask_protocol::snapshot::CollectiveKey;
use rustc_hash::FxHashMap;

use super::{Builder, Need};
use crate::call_ref::CallRef;
use crate::matching::MatchStates;
use crate::process::Located;
use crate::why::graph::{Hold, Vertex};

/// For each collective on the world: all the ranks that are not in it, and any of them. `None` if all are in it.
pub type Absentees = FxHashMap<CollectiveKey, Option<[Vertex; 2]>>;

/// The collective on the world that a rank is in, if all that members must agree on is known of it.
pub fn collective_on_world(at: Located<'_>) -> Option<CallRef<'_>> {
    let mut calls = at.books().current_calls().map(|call| CallRef::new(at, call));
    calls.find(|it| {
        it.call.collective_key().is_some()
            && has_envelope(it.call)
            && it.communicator().is_some_and(|comm| comm.kind == CommKind::World)
    })
}

fn has_envelope(call: &Call) -> bool {
    let (spec, first, second) = (call.function.spec(), call.transfer, call.sent_half());
    let given = [
        (Role::Peer, first.peer.is_some()),
        (Role::Root, first.peer.is_some()),
        (Role::Tag, first.tag.is_some()),
        (Role::Peer2, second.peer.is_some()),
        (Role::Tag2, second.tag.is_some()),
    ];
    given.into_iter().all(|(role, is_known)| is_known || !spec.has(role))
}

impl<'a> Builder<'a, '_> {
    /// `None` if the call waits as a recorded one would.
    pub(super) fn add_recovered(
        &mut self,
        at: Located<'a>,
        call: &'a Call,
        match_states: MatchStates,
    ) -> Option<Vertex> {
        let (comm, spec) = (at.books().communicator(call)?, call.function.spec());
        Some(match spec.kind {
            _ if !has_envelope(call) || spec.polls() => self.beyond(call),
            // Either half may be complete.
            Kind::Sendrecv => {
                let first = self.waits.len();
                self.add_send(at, call, comm, match_states.send);
                self.add_receive(at, call, comm, match_states.receive);
                let names_a_rank = [call.sent_half(), &call.transfer].map(|half| half.peer != Some(RecordedPeer::NULL));
                let halves = self.waits[first..].iter().zip(names_a_rank).filter(|(_, is_real)| *is_real);
                let open: Vec<Vertex> = halves.map(|(wait, _)| wait.vertex).collect();
                if open.is_empty() { self.everyone } else { self.graph.any(Hold::Firm, open) }
            }
            _ if spec.is_collective() => self.add_recovered_collective(at, call, comm),
            _ => return None,
        })
    }

    fn add_recovered_collective(&mut self, at: Located, call: &'a Call, comm: &Communicator) -> Vertex {
        let Some(key) = call.collective_key().filter(|_| comm.kind == CommKind::World) else { return self.local(call) };
        let (job, graph) = (self.job, &mut self.graph);
        let is_in_it = |at: Located| collective_on_world(at).is_some_and(|it| it.call.collective_key() == Some(key));
        let absentees = *self.absentees.entry(key).or_insert_with(|| {
            let heard = job.processes.iter().filter(|at| !is_in_it(**at)).map(|at| Vertex::new(at.position));
            let absent: Vec<Vertex> = heard.chain((!job.missing_ranks().is_empty()).then(|| graph.unknown())).collect();
            (!absent.is_empty()).then(|| [graph.all(&absent), graph.any(Hold::Firm, absent)])
        });
        let Some([all, any]) = absentees else { return self.local(call) };
        let root = at.books().peer_rank(&call.transfer).and_then(|root| job.peer(comm, root));
        match (call.function.spec().kind, root.filter(|root| !is_in_it(*root))) {
            (Kind::Collective(Flow::All), _) => self.wait(call, Need::Members, all, all),
            // Of any other collective, a rank that is elsewhere may have done its part already.
            (Kind::Collective(Flow::FromRoot), Some(root)) => {
                self.wait(call, Need::Members, any, Vertex::new(root.position))
            }
            _ => self.wait(call, Need::Members, any, all),
        }
    }
}
