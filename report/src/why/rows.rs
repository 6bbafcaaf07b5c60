//! The calls that a finding points to, as the rows of a report. Ranks at one line of the source fold.

use std::borrow::Cow;

use itertools::Itertools;
use mpitask_analysis::{CallRef, Job, grouped};
use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::datatype::TypeRef;
use mpitask_protocol::ids::{Peer, WorldRank};
use mpitask_protocol::snapshot::{Call, Transfer};

use crate::cells::{self, unrecovered};
use crate::labels::{JobLabels, rank_label};
use crate::rank_phrase::RankPhrase;
use crate::text::join;

/// A site whose ranks give more sets of arguments than this gets a single row.
const MOST_VARIANTS: usize = 4;

/// Each field is empty where the call has no such argument.
pub struct CallRow<'a> {
    /// The first of the calls that the row stands for.
    pub call_ref: CallRef<'a>,
    pub call_refs: Vec<CallRef<'a>>,
    pub ranks: RankPhrase,
    /// Such as `from 3`, or `to rank+1` for each rank's neighbour.
    pub peer: String,
    pub tag: String,
    /// Such as `64 x INT`.
    pub data: String,
    pub comm: String,
}

impl<'a> CallRow<'a> {
    /// One row for all of `call_refs`, which must not be empty.
    pub fn of(job: &Job, call_refs: &[CallRef<'a>]) -> Self {
        let (call_ref, halves) = (call_refs[0], halves(call_refs[0].call));
        let unknown = |roles| unrecovered(call_ref.at, call_ref.call, roles);
        let peer = |half| peer_text(job, call_refs, half).or_else(|| unknown(&[Role::Peer, Role::Root]));
        let peers = halves.iter().filter_map(|(word, half)| Some(format!("{word} {}", peer(*half)?)));
        let tag = |(_, half): &(_, PickHalf)| match common(call_refs.iter().map(|it| half(it.call).tag)) {
            Some(tag) => Some(format!("tag {}", tag.map(cells::tag).or_else(|| unknown(&[Role::Tag]))?)),
            None => Some("tags differ".to_owned()),
        };
        let mut tags: Vec<String> = halves.iter().filter_map(tag).collect();
        tags.dedup();
        let count = common(call_refs.iter().map(|it| it.call.transfer.count)).flatten().map(|count| count.to_string());
        let datatype = common(call_refs.iter().map(|it| type_of(job, it, &it.call.transfer))).flatten();
        let op =
            common(call_refs.iter().map(|it| it.call.op())).flatten().map(|op| op.name()["MPI_".len()..].to_owned());
        let comm = common(call_refs.iter().map(|it| it.communicator().map(|comm| comm.id)));
        Self {
            call_ref,
            call_refs: call_refs.to_vec(),
            ranks: RankPhrase::of(call_refs.iter().map(|it| it.at)),
            peer: join(peers, ", "),
            tag: join(tags.into_iter().chain(op), ", "),
            data: join(count.into_iter().chain(datatype.map(Cow::into_owned)), " x "),
            comm: match (call_ref.call.comm, comm) {
                (None, _) => String::new(),
                (_, None) => "several".to_owned(),
                _ => job.comm_label(call_ref.communicator()),
            },
        }
    }

    /// Such as `Recv from rank-1, tag 7, 64 x INT`.
    pub fn words(&self) -> String {
        let arguments = join([&self.peer, &self.tag, &self.data].into_iter().filter(|part| !part.is_empty()), ", ");
        format!("{} {arguments}", self.call_ref.call.function.short_name()).trim_end().to_owned()
    }

    /// As [`Self::words`], with the communicator.
    pub fn sentence(&self) -> String {
        let words = self.words();
        let comma = if words.contains(' ') { "," } else { "" };
        if self.comm.is_empty() { words } else { format!("{words}{comma} on {}", self.comm) }
    }
}

/// The rows of each call in the source, in the order in which they first appear.
pub fn rows<'a>(job: &Job<'a>, call_refs: &[CallRef<'a>]) -> Vec<Vec<CallRow<'a>>> {
    let arguments = |it: &CallRef, is_relative: bool| {
        let peer = |half: &Transfer| match peer_of(job, it, half) {
            peer if is_relative => step_to(job, it, peer).map(RowPeer::Step).or(peer),
            peer => peer,
        };
        let halves = [Some(it.call.transfer), it.call.second]
            .map(|half| half.map(|half| (peer(&half), half.tag, half.count, type_of(job, it, &half))));
        (halves, it.communicator().map(|comm| comm.id), it.call.op())
    };
    let of_site = |site: Vec<CallRef<'a>>| {
        let variants = site.iter().map(|it| arguments(it, false)).dedup().unique().take(MOST_VARIANTS + 1).count();
        let is_shift = || site.len() > 2 && common(site.iter().map(|it| arguments(it, true))).is_some();
        if variants == 1 || variants > MOST_VARIANTS || is_shift() {
            vec![CallRow::of(job, &site)]
        } else {
            grouped(site, |it| arguments(it, false)).iter().map(|same| CallRow::of(job, same)).collect()
        }
    };
    grouped(call_refs.iter().copied(), CallRef::key).into_iter().map(of_site).collect()
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum RowPeer {
    World(u32),
    /// So many ranks on from the caller.
    Step(i64),
    /// A number that is no rank of the communicator.
    Absent(i64),
    Other(Peer),
}

fn peer_of(job: &Job, call_ref: &CallRef, half: &Transfer) -> Option<RowPeer> {
    let peer = call_ref.at.books().peer(half)?;
    let world = match (peer, call_ref.communicator()) {
        (Peer::Invalid(number), _) => return Some(RowPeer::Absent(number.into())),
        (Peer::Rank(rank), Some(comm)) if rank.0 >= comm.peers().size => return Some(RowPeer::Absent(rank.0.into())),
        (Peer::Rank(rank), Some(comm)) => job.world_rank(comm, comm.peers(), rank),
        (Peer::Root, _) => Some(call_ref.at.rank()),
        _ => None,
    };
    Some(world.map_or(RowPeer::Other(peer), |rank| RowPeer::World(rank.0)))
}

/// The shortest way round the world from the caller to `peer`.
fn step_to(job: &Job, call_ref: &CallRef, peer: Option<RowPeer>) -> Option<i64> {
    let RowPeer::World(peer) = peer.filter(|_| job.worlds.is_empty())? else { return None };
    let size = i64::from(call_ref.at.process.identity.world_size.unwrap_or(job.processes.len() as u32).max(1));
    Some((i64::from(peer) - i64::from(call_ref.at.rank().0) + size / 2).rem_euclid(size) - size / 2)
}

fn type_of(job: &Job, call_ref: &CallRef, half: &Transfer) -> Option<Cow<'static, str>> {
    Some(match half.datatype? {
        TypeRef::Predefined(predefined) => predefined.short_name().into(),
        other => job.short_type_label(call_ref.at.books(), other).into(),
    })
}

/// The value that all have, or `None` if they differ.
fn common<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    values.all_equal_value().ok()
}

type PickHalf = fn(&Call) -> &Transfer;

/// The halves of `call` that name a peer, with the word that goes before it.
fn halves(call: &Call) -> Vec<(&'static str, PickHalf)> {
    let (spec, first, sent): (_, PickHalf, PickHalf) = (call.function.spec(), |call| &call.transfer, Call::sent_half);
    match (spec.kind, call.second) {
        (Kind::Sendrecv, Some(_)) => vec![("to", sent), ("from", first)],
        (Kind::Sendrecv | Kind::Send | Kind::PartitionedSend, _) => vec![("to", first)],
        (Kind::Recv | Kind::Probe | Kind::Mrecv | Kind::PartitionedRecv, _) => vec![("from", first)],
        (Kind::NewComm(_), Some(_)) => vec![("with", sent)],
        _ => vec![(if spec.has(Role::Root) { "root" } else { "at" }, first)],
    }
}

fn step_of(job: &Job, call_refs: &[CallRef], half: PickHalf) -> Option<i64> {
    common(call_refs.iter().map(|it| step_to(job, it, peer_of(job, it, half(it.call)))))?
}

fn step_text(step: i64) -> String {
    if step == 0 { "itself".to_owned() } else { format!("rank{step:+}") }
}

/// Such as `rank+1`, if the peer of each call is equally many ranks on from its caller.
pub fn common_step(job: &Job, call_refs: &[CallRef]) -> Option<String> {
    step_of(job, call_refs, |call| &call.transfer).map(step_text)
}

fn peer_text(job: &Job, call_refs: &[CallRef], half: PickHalf) -> Option<String> {
    let peer = |it: &CallRef| peer_of(job, it, half(it.call));
    let step = || step_of(job, call_refs, half).map(|step| Some(RowPeer::Step(step)));
    let Some(peer) = common(call_refs.iter().map(peer)).or_else(step) else { return Some("several".to_owned()) };
    Some(match peer? {
        RowPeer::World(rank) => rank_label(job.id, job.in_own_world(WorldRank(rank))),
        RowPeer::Step(step) => step_text(step),
        RowPeer::Absent(number) => format!("{number} (no such rank)"),
        RowPeer::Other(Peer::Rank(rank)) => format!("{rank} (world rank unknown)"),
        RowPeer::Other(Peer::Any) => "ANY".to_owned(),
        RowPeer::Other(_) => "NULL".to_owned(),
    })
}
