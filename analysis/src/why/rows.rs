//! The calls that a finding points to, as the rows of a report. Ranks at one line of the source fold.

use itertools::Itertools;
use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::ids::{Peer, Tag};
use mpitask_protocol::snapshot::{Call, Transfer};

use super::finding::{Mention, Subject};
use crate::grouped;
use crate::job::Job;
use crate::text::join;

/// A site whose ranks give more sets of arguments than this gets a single row.
const MOST_VARIANTS: usize = 4;

/// Each field is empty where the call has no such argument.
pub struct Row<'a> {
    /// The first of the calls that it stands for.
    pub mention: Mention<'a>,
    pub mentions: Vec<Mention<'a>>,
    pub ranks: Subject,
    /// Such as `from 3`, or `to rank+1` for each rank's neighbour.
    pub peer: String,
    pub tag: String,
    /// Such as `64 x INT`.
    pub data: String,
    pub comm: String,
}

impl Row<'_> {
    /// Such as `Recv from rank-1, tag 7, 64 x INT`.
    pub fn words(&self) -> String {
        let arguments = join([&self.peer, &self.tag, &self.data].into_iter().filter(|part| !part.is_empty()), ", ");
        format!("{} {arguments}", self.mention.call.function.short_name()).trim_end().to_owned()
    }

    /// Also with its communicator.
    pub fn sentence(&self) -> String {
        let words = self.words();
        let comma = if words.contains(' ') { "," } else { "" };
        if self.comm.is_empty() { words } else { format!("{words}{comma} on {}", self.comm) }
    }
}

/// The rows of each call in the source, in the order in which they first appear.
pub fn rows<'a>(job: &Job<'a>, mentions: &[Mention<'a>]) -> Vec<Vec<Row<'a>>> {
    let arguments = |it: &Mention, is_relative: bool| {
        let peer = |half: &Transfer| match peer_of(job, it, half) {
            peer if is_relative => step_to(job, it, peer).map(Party::Step).or(peer),
            peer => peer,
        };
        let halves = [Some(it.call.transfer), it.call.second]
            .map(|half| half.map(|half| (peer(&half), half.tag, half.count, type_of(job, it, &half))));
        (halves, it.communicator().map(|comm| comm.id), it.call.op())
    };
    let of_site = |site: Vec<Mention<'a>>| {
        let variants = grouped(site.iter().copied(), |it| arguments(it, false));
        let is_shift = site.len() > 2 && common(site.iter().map(|it| arguments(it, true))).is_some();
        if is_shift || variants.len() > MOST_VARIANTS {
            vec![row(job, &site)]
        } else {
            variants.iter().map(|same| row(job, same)).collect()
        }
    };
    grouped(mentions.iter().copied(), Mention::key).into_iter().map(of_site).collect()
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Party {
    World(u32),
    /// So many ranks on from the caller.
    Step(i64),
    /// A number that is no rank of the communicator.
    Absent(i64),
    Other(Peer),
}

fn peer_of(job: &Job, mention: &Mention, half: &Transfer) -> Option<Party> {
    let world = match (half.peer?, mention.communicator()) {
        (Peer::Invalid(number), _) => return Some(Party::Absent(number.into())),
        (Peer::Rank(rank), Some(comm)) if rank.0 >= comm.peers().size => return Some(Party::Absent(rank.0.into())),
        (Peer::Rank(rank), Some(comm)) => job.world_rank(comm, comm.peers(), rank),
        (Peer::Root, _) => Some(mention.at.rank()),
        _ => None,
    };
    Some(world.map_or(Party::Other(half.peer?), |rank| Party::World(rank.0)))
}

/// The shortest way round the world from the caller to `peer`.
fn step_to(job: &Job, mention: &Mention, peer: Option<Party>) -> Option<i64> {
    let Party::World(peer) = peer? else { return None };
    let size = i64::from(mention.at.process.identity.world_size.unwrap_or(job.processes.len() as u32).max(1));
    Some((i64::from(peer) - i64::from(mention.at.rank().0) + size / 2).rem_euclid(size) - size / 2)
}

fn type_of(job: &Job, mention: &Mention, half: &Transfer) -> Option<String> {
    Some(job.short_type_label(mention.at.books(), half.datatype?))
}

/// The value that all have, or `None` if they differ.
fn common<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    values.all_equal_value().ok()
}

type Half = fn(&Call) -> &Transfer;

/// The halves of `call` that name a peer, with the word that goes before it.
fn halves(call: &Call) -> Vec<(&'static str, Half)> {
    let (spec, first, sent): (_, Half, Half) = (call.function.spec(), |call| &call.transfer, Call::sent_half);
    match (spec.kind, call.second) {
        (Kind::Sendrecv, Some(_)) => vec![("to", sent), ("from", first)],
        (Kind::Sendrecv | Kind::Send | Kind::PartitionedSend, _) => vec![("to", first)],
        (Kind::Recv | Kind::Probe | Kind::Mrecv | Kind::PartitionedRecv, _) => vec![("from", first)],
        (Kind::NewComm(_), Some(_)) => vec![("with", sent)],
        _ => vec![(if spec.has(Role::Root) { "root" } else { "at" }, first)],
    }
}

fn step_of(job: &Job, mentions: &[Mention], half: Half) -> Option<i64> {
    common(mentions.iter().map(|it| step_to(job, it, peer_of(job, it, half(it.call)))))?
}

fn step_text(step: i64) -> String {
    if step == 0 { "itself".to_owned() } else { format!("rank{step:+}") }
}

/// Such as `rank+1`, if the peer of each call is equally many ranks on from its caller.
pub fn common_step(job: &Job, mentions: &[Mention]) -> Option<String> {
    step_of(job, mentions, |call| &call.transfer).map(step_text)
}

fn peer_text(job: &Job, mentions: &[Mention], half: Half) -> Option<String> {
    let peer = |it: &Mention| peer_of(job, it, half(it.call));
    let step = || step_of(job, mentions, half).map(|step| Some(Party::Step(step)));
    let Some(peer) = common(mentions.iter().map(peer)).or_else(step) else { return Some("several".to_owned()) };
    Some(match peer? {
        Party::World(rank) => rank.to_string(),
        Party::Step(step) => step_text(step),
        Party::Absent(number) => format!("{number} (no such rank)"),
        Party::Other(Peer::Rank(rank)) => format!("{rank} (world rank unknown)"),
        Party::Other(Peer::Any) => "ANY".to_owned(),
        Party::Other(_) => "NULL".to_owned(),
    })
}

pub(super) fn row<'a>(job: &Job<'a>, mentions: &[Mention<'a>]) -> Row<'a> {
    let (mention, halves) = (mentions[0], halves(mentions[0].call));
    let peers = halves.iter().filter_map(|(word, half)| Some(format!("{word} {}", peer_text(job, mentions, *half)?)));
    let tag = |(_, half): &(_, Half)| match common(mentions.iter().map(|it| half(it.call).tag)) {
        Some(tag) => Some(if let Tag::Value(tag) = tag? { format!("tag {tag}") } else { "tag ANY".to_owned() }),
        None => Some("tags differ".to_owned()),
    };
    let mut tags: Vec<String> = halves.iter().filter_map(tag).collect();
    tags.dedup();
    let count = common(mentions.iter().map(|it| it.call.transfer.count)).flatten().map(|count| count.to_string());
    let datatype = common(mentions.iter().map(|it| type_of(job, it, &it.call.transfer))).flatten();
    let op = common(mentions.iter().map(|it| it.call.op())).flatten().map(|op| op.name()["MPI_".len()..].to_owned());
    let comm = common(mentions.iter().map(|it| it.communicator().map(|comm| comm.id)));
    Row {
        mention,
        mentions: mentions.to_vec(),
        ranks: Subject::of(mentions.iter().map(|it| it.at)),
        peer: join(peers, ", "),
        tag: join(tags.into_iter().chain(op), ", "),
        data: join(count.into_iter().chain(datatype), " x "),
        comm: match (mention.call.comm, comm) {
            (None, _) => String::new(),
            (_, None) => "several".to_owned(),
            _ => job.comm_label(mention.communicator()),
        },
    }
}
