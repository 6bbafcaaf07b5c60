//! The unreceived messages, folded by the line that sent them, each with the receive that it nearly matches.

use mpitask_protocol::calls::Role;
use mpitask_protocol::ids::Peer;
use rustc_hash::FxHashSet;

use super::Inquiry;
use super::causes::nearest;
use super::finding::{Kind, Mention, Subject};
use super::rows::{Row, row};
use super::waits::Need;
use crate::grouping::grouped;
use crate::matching::Fate;
use crate::{Located, Unreceived};

/// Up to this many kinds of message are not folded.
const MOST_UNFOLDED: usize = 12;

pub struct Backlog<'a> {
    pub messages: Vec<&'a Unreceived<'a>>,
    /// How many messages those stand for.
    pub count: u64,
    /// False if a wildcard or an abandoned receive may have taken some.
    pub certain: bool,
    pub senders: Subject,
    pub receivers: Subject,
    /// `None` if the senders no longer remember the call.
    pub send: Option<Row<'a>>,
    pub near_miss: Option<(Kind, Row<'a>)>,
}

type Missed<'a> = (&'a Unreceived<'a>, Option<(Kind, Mention<'a>)>);

impl<'a> Inquiry<'a> {
    /// Near misses first, then the rarest.
    pub fn backlogs(&self) -> Vec<Backlog<'a>> {
        let job = self.model.job;
        let is_short = job.matching.unreceived.len() <= MOST_UNFOLDED;
        let folds = grouped(self.with_near_misses(), |(message, miss)| {
            let send = message.sent_by.as_ref().map(|call| Mention::new(message.source.at, call).key());
            (is_short.then_some(std::ptr::from_ref(*message)), send, miss.map(|(kind, receive)| (kind, receive.key())))
        });
        let backlog = |fold: Vec<Missed<'a>>| {
            let messages: Vec<&Unreceived> = fold.iter().map(|(message, _)| *message).collect();
            let sends: Vec<Mention> =
                messages.iter().filter_map(|it| Some(Mention::new(it.source.at, it.sent_by.as_ref()?))).collect();
            let receives: Vec<Mention> = fold.iter().filter_map(|(_, miss)| Some(miss.as_ref()?.1)).collect();
            Backlog {
                count: messages.iter().fold(0, |sum, it| sum.saturating_add(it.messages)),
                certain: messages.iter().all(|it| it.certain),
                senders: Subject::of(messages.iter().map(|it| it.source.at)),
                receivers: Subject::of(messages.iter().map(|it| it.destination.at)),
                send: sends.first().map(|_| row(job, &sends)),
                near_miss: fold[0].1.map(|(kind, _)| (kind, row(job, &receives))),
                messages,
            }
        };
        let mut backlogs: Vec<Backlog> = folds.into_iter().map(backlog).collect();
        backlogs.sort_by_key(|backlog| (backlog.near_miss.is_none(), backlog.messages.len()));
        backlogs
    }

    fn with_near_misses(&self) -> Vec<Missed<'a>> {
        let job = self.model.job;
        if job.matching.unreceived.is_empty() {
            return Vec::new();
        }
        let source_of = |receive: &Mention<'a>| match receive.call.transfer.peer? {
            Peer::Rank(rank) => Some(job.peer(receive.communicator()?, rank)?.position),
            _ => None,
        };
        let open: Vec<Mention> = job.processes.iter().flat_map(|at| self.open_receives(*at)).collect();
        let mut by_source: Vec<(usize, u32)> =
            open.iter().zip(0..).filter_map(|(it, at)| Some((source_of(it)?, at))).collect();
        by_source.sort_unstable();
        let sites = self.diagnosis.findings.iter().flat_map(|it| it.sites.iter().map(|site| (it.kind, site)));
        let cited: FxHashSet<_> = sites.map(|(kind, site)| (kind, site.at.position, site.call.site)).collect();

        let miss = |message: &'a Unreceived<'a>| {
            let (from, to) = (message.source.at.position, message.destination.at.position);
            let there =
                open[open.partition_point(|it| it.at.position < to)..].iter().take_while(|it| it.at.position == to);
            let elsewhere = by_source[by_source.partition_point(|(source, _)| *source < from)..].iter();
            let elsewhere = elsewhere.take_while(|(source, _)| *source == from).map(|(_, at)| &open[*at as usize]);
            let is_found = |kind, it: &Mention| cited.contains(&(kind, it.at.position, it.call.site));
            (message, nearest(job, message, there.chain(elsewhere).copied(), is_found))
        };
        job.matching.unreceived.iter().map(miss).collect()
    }

    /// The receives and probes of `at` that have no message.
    fn open_receives(&self, at: Located<'a>) -> impl Iterator<Item = Mention<'a>> {
        let waits = self.model.waits(at.position).iter().filter(|wait| wait.need == Need::Message);
        let blocking = waits.map(|wait| wait.call).filter(|call| !call.function.spec().has(Role::Request));
        let is_open = move |position| self.model.job.matching.of_request(at, position).receive == Some(Fate::Unmatched);
        let posted = at.books().requests.iter().enumerate().filter(move |(position, _)| is_open(*position));
        blocking.chain(posted.map(|(_, request)| &request.call)).map(move |call| Mention::new(at, call))
    }
}
