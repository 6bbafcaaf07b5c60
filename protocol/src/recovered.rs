//! The calls that a process without the shim is in, as the tracer reads them from its frames.

use serde::{Deserialize, Serialize};

use crate::abi::Abi;
use crate::call::Call;
use crate::calls::Kind;
use crate::communicator::{CommKind, Communicator, Members};
use crate::group::Group;
use crate::ids::{CommId, CommRank, ObjectId, RelativeRank, WorldRank};
use crate::shared::Shared;
use crate::snapshot::{Activity, Process, Thread};

/// The communicators that a recovered call can name. Nothing is known of any other.
pub const WORLD: ObjectId = ObjectId(1);
pub const OWN_PROCESS: ObjectId = ObjectId(2);
pub const OTHER_COMM: ObjectId = ObjectId(3);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recovered {
    pub abi: Abi,
    pub calls: Vec<RecoveredCall>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecoveredCall {
    pub tid: u32,
    /// `None` if the thread has left MPI since its stack was taken. So is an argument that could not be established.
    pub call: Option<Call>,
    /// A hash of the callers' registers and frames, which a loop that gets on is likely to change. `None` if it changed between
    /// the tracer's own looks.
    pub callers: Option<u64>,
    /// The address and length of the return address and the registers that are saved below it. They stay as they are while the
    /// call lasts, and another call from the same frame overwrites them.
    pub saved_on_entry: Option<(u64, usize)>,
}

impl Process {
    /// Makes books of what was recovered. They have no history, and no communicators but the two that the launcher has fixed.
    pub fn set_recovered(&mut self, recovered: Option<&Recovered>) {
        let calls =
            recovered.iter().flat_map(|it| &it.calls).filter_map(|it| Some((it.tid, Activity::Inside(it.call?))));
        let mut activities: Vec<(u32, Activity)> = calls.collect();
        if activities.is_empty() && recovered.is_some() {
            activities.push((self.pid, Activity::Outside));
        }
        let thread = |(slot, (tid, activity))| Thread {
            tid,
            slot,
            serial: 0,
            activity: Shared::from(activity),
            seconds: 0.0,
            requests: Default::default(),
            history: Default::default(),
            raising: false,
            is_history_cut: false,
        };
        let (identity, books) = (&mut self.identity, &mut self.books);
        books.threads = (0..=u8::MAX).zip(activities).map(thread).collect();
        identity.abi = recovered.map(|recovered| recovered.abi);
        identity.finishing = books.current_calls().any(|call| call.function.spec().kind == Kind::Finalize);
        books.communicators.clear();
        let Some(rank) = identity.rank.filter(|_| recovered.is_some()) else { return };
        let is_alone = rank == WorldRank(0) && identity.local_rank.is_none();
        if let Some(size) = identity.world_size.or(is_alone.then_some(1)) {
            books.communicators.insert(WORLD, predefined(CommId(0), CommKind::World, rank.0, Group::world(size)));
        }
        let own =
            predefined(CommId(u64::from(rank.0) + 1), CommKind::OwnProcess, 0, [Some(rank)].into_iter().collect());
        books.communicators.insert(OWN_PROCESS, own);
    }
}

fn predefined(id: CommId, kind: CommKind, rank: u32, group: Group) -> Shared<Communicator> {
    Shared::from(Communicator {
        id,
        is_id_guessed: false,
        kind,
        name: None,
        origin: None,
        rank: RelativeRank::new(CommRank(rank), 0),
        local: Members { size: group.size(), signature: id.0, group: Some(group) },
        remote: None,
        topology: None,
        exposed_to: None,
        accessing: None,
        posts: None,
        starts: None,
        one_sided: Default::default(),
        bridge: None,
    })
}
