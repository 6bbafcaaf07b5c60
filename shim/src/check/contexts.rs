//! Who the members of each communicator, window and file are, and on which communicator they can compare their calls.

use std::sync::Arc;
use std::sync::atomic::AtomicU16;

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::communicator::{CommKind, Communicator};
use mpitask_protocol::fingerprint;
use mpitask_protocol::ids::{CommId, ObjectId, WorldRank};
use mpitask_shm::{Object, RawId};
use rustc_hash::FxHashMap;

use super::intercepted::ProgramsCall;
use super::library::Comm;
use super::state::{Checker, with_checker};
use crate::format::ValidHandle;
use crate::rank::Rank;

pub struct Context {
    pub described: Communicator,
    /// For an intercommunicator, the remote group.
    pub peers: Vec<WorldRank>,
    /// On an intercommunicator, the first member of this rank's group.
    pub side: Option<WorldRank>,
    /// The sums of the peers' [`weights`].
    pub weights: [u64; 2],
    /// Has all members, and `size` of them. It is an intercommunicator only if that was made without blocking.
    pub meeting_place: Comm,
    pub size: u64,
    pub is_whole: bool,
    /// The one thread that has sent or received here, plus 1.
    pub user: AtomicU16,
}

#[derive(Default)]
pub struct Contexts {
    /// `None` for one that has members in another world, which may not be checked.
    known: FxHashMap<u64, (ObjectId, Option<Arc<Context>>)>,
    /// For each window, file and intercommunicator, by its handle: an intracommunicator of the checks' own.
    twins: FxHashMap<u64, Comm>,
}

/// As a sender and as a receiver. They are odd, so that no product with them loses a difference.
pub fn weights(rank: WorldRank) -> [u64; 2] {
    [0u8, 1].map(|role| fingerprint((role, rank)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(31) | 1)
}

/// The handle of the communicator, window or file that `call` is on.
pub fn handle_of(call: &ProgramsCall) -> Option<u64> {
    let by_value = [Role::Comm, Role::Win].into_iter().find_map(|role| call.position(role)).map(|at| call.handle(at));
    let behind = || [Role::WinAt, Role::FileAt].into_iter().find_map(|role| call.handle_behind(call.rank, role));
    by_value.or(call.get(Role::File).map(|file| file as u64)).or_else(behind)
}

/// The local group, and the remote one if there is one. `None` if a member is of another world.
fn groups(rank: &Rank, comm: Comm) -> Option<(Vec<WorldRank>, Option<Vec<WorldRank>>)> {
    // SAFETY: the communicator is valid.
    let (comm, queries, world) = (unsafe { ValidHandle::new(comm.raw()) }, &rank.queries, rank.world()?);
    let remote = queries.remote_group(comm).map(|group| queries.members(&group, &world));
    Some((queries.members(&queries.group(comm)?, &world)?, remote.map_or(Some(None), |members| members.map(Some))?))
}

impl Checker {
    pub fn context(&mut self, call: &ProgramsCall) -> Option<Arc<Context>> {
        let (handle, id) = (handle_of(call)?, call.cited.comm?);
        if self.books.contexts.known.get(&handle).is_none_or(|(known, _)| *known != id) {
            let Object::Communicator(described) = self.rank.region.object(RawId(id.0))? else { return None };
            let context = self.new_context(handle, described).map(Arc::new);
            self.books.contexts.known.insert(handle, (id, context));
        }
        self.books.contexts.known.get(&handle)?.1.clone()
    }

    fn new_context(&self, handle: u64, described: Communicator) -> Option<Context> {
        let twin = self.books.contexts.twins.get(&handle).copied();
        let is_comm = !matches!(described.kind, CommKind::Window | CommKind::File { .. });
        // SAFETY: the books have the handle as a live communicator.
        let comm = if is_comm { unsafe { Comm::new(handle) } } else { twin? };
        let (local, remote) = groups(self.rank, comm)?;
        let side = local.first().copied().filter(|_| remote.is_some());
        let size = (local.len() + remote.as_ref().map_or(0, Vec::len)) as u64;
        let peers = remote.unwrap_or(local);
        let add = |[sent, received]: [u64; 2], [a, b]: [u64; 2]| [sent.wrapping_add(a), received.wrapping_add(b)];
        let (weights, is_whole) =
            (peers.iter().copied().map(weights).fold([0; 2], add), side.is_none() || twin.is_some());
        Some(Context {
            described,
            peers,
            side,
            weights,
            meeting_place: twin.unwrap_or(comm),
            size,
            is_whole,
            user: AtomicU16::new(0),
        })
    }
}

/// `call` has just made `handle`, and so have all other members.
pub fn add_twin(call: &ProgramsCall, handle: u64) -> Option<Comm> {
    let is_comm = matches!(call.spec().kind, Kind::NewComm(_));
    with_checker(|_| (!call.spec().has(Role::Request)).then_some(()))?;
    // SAFETY: the library has just returned the one, or accepted the other.
    let comm = unsafe { Comm::new(if is_comm { handle } else { handle_of(call)? }) };
    // SAFETY: as above.
    let is_inter = call.rank.queries.remote_group(unsafe { ValidHandle::new(comm.raw()) }).is_some();
    (is_inter == is_comm).then(|| groups(call.rank, comm))??;
    let twin = comm.twin()?;
    with_checker(|checker| checker.books.contexts.twins.insert(handle, twin));
    Some(twin)
}

impl Contexts {
    /// Also serves once the call has freed its handle.
    pub fn id_of(call: &ProgramsCall) -> Option<CommId> {
        let Object::Communicator(described) = call.rank.region.object(RawId(call.cited.comm?.0))? else { return None };
        Some(described.id)
    }

    pub fn twin(&self, handle: u64) -> Option<Comm> {
        self.twins.get(&handle).copied()
    }

    /// The handle is free, and may be another thread's by now. That thread's twin stays, and its context is made anew.
    pub fn forget(&mut self, handle: u64, twin: Option<Comm>) {
        self.known.remove(&handle);
        if self.twin(handle).map(Comm::raw) == twin.map(Comm::raw) {
            self.twins.remove(&handle);
        }
    }
}
