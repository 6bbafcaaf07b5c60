//! Describes each new communicator, window and file, and gives it an id on which all its members agree
//! without communicating.
//!
//! Members call a parent's constructors in the same order, so the parent's id and the number of its
//! earlier children name the call. The groups then tell apart what one call made, such as the halves of
//! a split. A constructor without a common parent is numbered among those with the same groups and tag.
//! Where that cannot be done for sure, the communicator and its children say so, and analysis doubts them.

use std::ffi::c_int;

use mpitask_protocol::abi::Abi;
use mpitask_protocol::calls::{Kind, Making, Role};
use mpitask_protocol::communicator::{Bridge, CommKind, Communicator, Meeting, Members, OneSidedBytes, Topology};
use mpitask_protocol::fingerprint;
use mpitask_protocol::group::Group;
use mpitask_protocol::ids::{CommId, CommRank, RelativeRank};
use mpitask_protocol::snapshot::{FormingGroup, Loss};
use mpitask_shm::Object;

use super::arguments::comm_handle;
use super::{bridges, objects};
use crate::format::ValidHandle;
use crate::handles::{self, Lengths, look_up};
use crate::invocation::Invocation;
use crate::queries::OwnedGroup;
use crate::rank::Rank;

/// Open MPI searches the whole world for each member that it translates. This many steps are allowed.
const TRANSLATION_STEPS: u32 = 1 << 20;
/// And this many, about 10 ms, where nothing but its members tells a communicator from another.
const NAMESAKE_STEPS: u32 = 1 << 24;
/// How many members, evenly spaced, go into the signature of a group that is too large to translate.
const SAMPLES: u32 = 16;

/// What tells a new communicator from others with the same groups.
#[derive(Clone, Copy)]
enum Lineage {
    /// Its place among its parent's children.
    Child { birth: u64 },
    /// `is_unordered` if another thread made one with this tag at the same time, or its parent was not recorded.
    Namesake { tag: u64, is_unordered: bool },
}

/// What must be noted before a constructor is called.
struct Beginning {
    parent: Option<Communicator>,
    birth: Option<u64>,
    inherited: Option<Box<Bridge>>,
    /// With the time.
    meeting: Option<(Meeting, f64)>,
    tag: Option<u64>,
    /// The thread that shows the call's group.
    showing: Option<u32>,
}

#[inline(always)]
pub fn make(rank: &Rank, call: &Invocation, run: impl FnOnce() -> c_int) -> c_int {
    let beginning = begin(rank, &call.copy());
    let code = run();
    finish(rank, &call.copy(), beginning);
    code
}

#[inline(never)]
fn begin(rank: &Rank, call: &Invocation) -> Beginning {
    let parent_id = comm_handle(rank.format, call).map(|handle| look_up(handle).id());
    let parent = match parent_id.and_then(|id| rank.region.object(id)) {
        Some(Object::Communicator(parent)) => Some(parent),
        _ => None,
    };
    // Counted even where the result is `MPI_COMM_NULL`, and when a nonblocking call is made.
    let child = parent_id.zip(parent.as_ref()).filter(|_| call.spec().is_collective()).map(|(id, parent)| {
        let number = *rank.objects().children.entry(id.0).and_modify(|earlier| *earlier += 1).or_insert(1);
        (fingerprint((parent.id, number)), bridges::inherited(parent, call, number))
    });
    let (birth, inherited) = child.unzip();
    let meeting = bridges::meeting(call, parent.as_ref()).map(|meeting| (meeting, bridges::now()));

    let tag = namesake_tag(call);
    if let Some(tag) = tag {
        rank.objects().namesakes.begin(tag);
    }
    Beginning { parent, birth, inherited: inherited.flatten(), meeting, tag, showing: show_group(rank, call) }
}

#[inline(never)]
fn finish(rank: &Rank, call: &Invocation, Beginning { parent, birth, inherited, meeting, tag, showing }: Beginning) {
    if let Some(tid) = showing {
        set_forming(rank, tid, None);
    }
    let lineage = match (tag, birth) {
        (Some(tag), _) => Lineage::Namesake { tag, is_unordered: rank.objects().namesakes.end(tag) },
        (None, Some(birth)) => Lineage::Child { birth },
        (None, None) => Lineage::Namesake { tag: 0, is_unordered: true },
    };
    if let Some(handle) = call.made(rank.format).filter(|handle| handle.raw() != rank.comm_null) {
        let described = describe(rank, call, handle, parent, lineage);
        let complete = |new: Communicator| {
            let bridge = match meeting {
                Some((meeting, began)) => bridges::first(&new, meeting, began, bridges::now()),
                None => inherited.filter(|_| tag.is_none()),
            };
            Communicator { name: None, origin: Some(objects::origin(call)), bridge, ..new }
        };
        add(rank, handle, described.map(complete));
    }
}

/// The members of a group wait for one another before there is a communicator, so the group is shown during the call.
/// Gives the thread's id, if the call has a group.
fn show_group(rank: &Rank, call: &Invocation) -> Option<u32> {
    let group = rank.queries.borrow_group(call.given_group(rank.format, rank.group_null)?);
    let (members, tid) = (members(rank, &group, &rank.world()?, 0)?, nix::unistd::gettid().as_raw() as u32);
    let tag = call.get(Role::Key).map(|tag| tag.int().to_string()).or_else(|| call.name()).unwrap_or_default();
    set_forming(rank, tid, Some(FormingGroup { tid, tag, members }));
    Some(tid)
}

fn set_forming(rank: &Rank, tid: u32, group: Option<FormingGroup>) {
    let objects = &mut *rank.objects();
    objects.forming.retain(|other| other.tid != tid);
    objects.forming.extend(group);
    objects.store.set_forming(&objects.forming);
}

/// `None` if all members of the result call this on one parent.
fn namesake_tag(call: &Invocation) -> Option<u64> {
    match call.spec().kind {
        Kind::NewComm(Making::FromGroup) => {
            let name = call.name();
            Some(fingerprint((call.get(Role::Key).map(|tag| tag.int()), name)))
        }
        // Only the leaders need give the same tag or port.
        Kind::NewComm(making @ (Making::Bridge | Making::Connect)) => Some(fingerprint(making == Making::Bridge)),
        _ => None,
    }
}

fn describe(
    rank: &Rank,
    call: &Invocation,
    handle: ValidHandle,
    parent: Option<Communicator>,
    lineage: Lineage,
) -> Option<Communicator> {
    let is_parent_guessed = parent.as_ref().is_some_and(|parent| parent.is_id_guessed);
    // Nothing is asked of these: the result of `MPI_Comm_idup` may not be used yet.
    let like_parent = |kind| match lineage {
        Lineage::Child { birth } => Some(Communicator { id: CommId(birth), kind, ..parent? }),
        Lineage::Namesake { .. } => None,
    };
    let making = match call.spec().kind {
        Kind::NewComm(Making::Dup) => return like_parent(CommKind::Derived),
        Kind::NewComm(making) => making,
        kind => {
            let path = call.name().unwrap_or_default();
            let kind = if kind == Kind::NewFile { CommKind::File { path } } else { CommKind::Window };
            let none_yet = (kind == CommKind::Window).then_some(0);
            return like_parent(kind).map(|new| Communicator {
                topology: None,
                posts: none_yet,
                starts: none_yet,
                ..new
            });
        }
    };
    let mut new = match lineage {
        // The groups that one call makes are disjoint, so any sample tells them apart.
        Lineage::Child { birth } => {
            let new = inspect(rank, handle, CommKind::Derived, 0)?;
            Communicator { id: CommId(fingerprint((new.id, birth))), is_id_guessed: is_parent_guessed, ..new }
        }
        Lineage::Namesake { tag, is_unordered } => namesake(rank, handle, tag, is_unordered)?,
    };
    new.topology = match making {
        Making::Cartesian => rank.queries.cartesian(handle),
        Making::Graph => rank.queries.graph(handle, new.rank.as_recorded()),
        Making::DistGraph => rank.queries.dist_graph(handle),
        _ => None,
    };
    Some(new)
}

fn namesake(rank: &Rank, handle: ValidHandle, tag: u64, is_unordered: bool) -> Option<Communicator> {
    // MPICH translates into the world in one step a member.
    let exact = if rank.abi == Abi::Mpich { u32::MAX } else { NAMESAKE_STEPS / rank.world()?.size()?.max(1) };
    let new = inspect(rank, handle, CommKind::Derived, exact)?;
    let is_solitary = new.local.size == 1 && new.remote.is_none();
    let namesakes = &mut rank.objects().namesakes;
    let number = if is_solitary { namesakes.next_solitary() } else { namesakes.next(new.id.0, tag) };
    // An earlier one may have had other members between the samples.
    let is_sampled = [&new.local].into_iter().chain(&new.remote).any(|side| side.group.is_none() && side.size > exact);
    let is_id_guessed = number.is_guessed || is_unordered && !is_solitary || is_sampled && !number.is_first;
    Some(Communicator { id: CommId(fingerprint((new.id, number.value))), is_id_guessed, ..new })
}

pub fn add_predefined(rank: &Rank) {
    let parent = rank.queries.parent().filter(|parent| parent.raw() != rank.comm_null);
    rank.objects().change_identity(|identity| identity.spawned = parent.is_some());
    let predefined = [(rank.comm_world, CommKind::World), (rank.comm_self, CommKind::OwnProcess)];
    for (number, (handle, kind)) in
        predefined.into_iter().chain(parent.map(|parent| (parent, CommKind::Parent))).enumerate()
    {
        let new =
            inspect(rank, handle, kind, 0).map(|new| Communicator { id: CommId(fingerprint((new.id, number))), ..new });
        let started = rank.objects().identity.started;
        let with_bridge =
            |new| Communicator { bridge: bridges::first(&new, Meeting::Spawned, started, started), ..new };
        add(rank, handle, new.map(with_bridge));
    }
}

fn add(rank: &Rank, handle: ValidHandle, communicator: Option<Communicator>) {
    let Some(communicator) = communicator else { return rank.region.count_loss(Loss::Objects) };
    let own_rank = if communicator.remote.is_none() { communicator.rank.as_recorded().0.into() } else { -1 };
    let sources = communicator.topology.as_ref().map_or(0, Topology::source_count);
    let lengths = Lengths { peers: communicator.peers().size, local: communicator.local.size, sources };
    let store = &mut rank.objects().store;
    let id = store.insert(&Object::Communicator(communicator));
    handles::bind_with_lengths(store, handle.raw(), id, own_rank, lengths);
}

/// Asks the library about `handle`. The id is that of its groups alone, and takes in all members of a
/// group of up to `exact`.
fn inspect(rank: &Rank, handle: ValidHandle, kind: CommKind, exact: u32) -> Option<Communicator> {
    let (world, group) = (rank.world()?, rank.queries.group(handle)?);
    let local = if kind == CommKind::World {
        let size = world.size()?;
        Members { size, signature: size.into(), group: Some(Group::world(size)) }
    } else {
        members(rank, &group, &world, exact)?
    };
    let remote = match rank.queries.remote_group(handle) {
        Some(remote) => Some(members(rank, &remote, &world, exact)?),
        None => None,
    };
    let (near, far) = (Some(local.signature), remote.as_ref().map(|remote| remote.signature));
    let sides = [near.min(far), near.max(far)];
    let (id, own) = (CommId(fingerprint(sides)), CommRank(group.own_rank()?));
    Some(Communicator {
        id,
        is_id_guessed: false,
        kind,
        name: None,
        origin: None,
        rank: RelativeRank::new(own, 0),
        local,
        remote,
        topology: None,
        exposed_to: None,
        accessing: None,
        posts: None,
        starts: None,
        one_sided: OneSidedBytes::default(),
        bridge: None,
    })
}

/// The signature takes in all members of a group that is kept, or has at most `exact`.
pub fn members(rank: &Rank, group: &OwnedGroup, world: &OwnedGroup, exact: u32) -> Option<Members> {
    let size = group.size()?;
    let is_kept = size <= rank.group_limit.unwrap_or((TRANSLATION_STEPS / world.size()?.max(1)).max(SAMPLES));
    let spacing = if is_kept || size <= exact { 1 } else { size.div_ceil(SAMPLES) };
    let asked: Vec<u32> = (0..size).step_by(spacing as usize).collect();
    let found = group.translate(&asked, world)?;
    if found.contains(&None) {
        let mut objects = rank.objects();
        if !objects.identity.knows_other_worlds {
            objects.change_identity(|identity| identity.knows_other_worlds = true);
        }
    }
    Some(Members { size, signature: fingerprint((size, &found)), group: is_kept.then(|| found.into_iter().collect()) })
}
