//! The unreceived messages, folded by the line that sent them, each with the receive that it nearly matches.

use mpitask_protocol::calls::Role;
use mpitask_protocol::ids::Peer;
use rustc_hash::FxHashSet;

use super::analyze::WaitAnalysis;
use super::cause::Mismatch;
use super::rules::nearest;
use super::waits::Need;
use crate::call_ref::CallRef;
use crate::grouping::grouped;
use crate::matching::{MatchState, Unreceived};
use crate::process::Located;

/// Up to this many kinds of message are not folded.
const MOST_UNFOLDED: usize = 12;

pub struct Backlog<'a> {
    pub messages: Vec<Unreceived<'a>>,
    /// How many messages those stand for.
    pub count: u64,
    /// False if a wildcard or an abandoned receive may have taken some.
    pub certain: bool,
    /// Empty if the senders no longer remember the call.
    pub sends: Vec<CallRef<'a>>,
    /// The receives that the messages nearly match.
    pub near_miss: Option<(Mismatch, Vec<CallRef<'a>>)>,
}

type Missed<'a> = (Unreceived<'a>, Option<(Mismatch, CallRef<'a>)>);

impl<'a> WaitAnalysis<'a> {
    /// Near misses first, then the rarest.
    pub fn backlogs(&self) -> Vec<Backlog<'a>> {
        let all = self.with_near_misses();
        let send_of = |message: &Unreceived<'a>| Some(CallRef::new(message.source.at, message.sent_by?));
        let folds = if all.len() <= MOST_UNFOLDED {
            all.into_iter().map(|one| vec![one]).collect()
        } else {
            grouped(all, |(message, miss)| {
                (send_of(message).map(|send| send.key()), miss.map(|(mismatch, receive)| (mismatch, receive.key())))
            })
        };
        let backlog = |fold: Vec<Missed<'a>>| {
            let messages: Vec<Unreceived> = fold.iter().map(|(message, _)| *message).collect();
            let receives = fold.iter().filter_map(|(_, miss)| Some(miss.as_ref()?.1));
            Backlog {
                count: messages.iter().fold(0, |sum, it| sum.saturating_add(it.messages)),
                certain: messages.iter().all(|it| it.certain),
                sends: messages.iter().filter_map(send_of).collect(),
                near_miss: fold[0].1.map(|(mismatch, _)| (mismatch, receives.collect())),
                messages,
            }
        };
        let mut backlogs: Vec<Backlog> = folds.into_iter().map(backlog).collect();
        backlogs.sort_by_key(|backlog| (backlog.near_miss.is_none(), backlog.messages.len()));
        backlogs
    }

    fn with_near_misses(&self) -> Vec<Missed<'a>> {
        let job = self.model.job;
        if job.matching().unreceived().next().is_none() {
            return Vec::new();
        }
        let source_of = |receive: &CallRef<'a>| match receive.peer()? {
            Peer::Rank(rank) => Some(job.peer(receive.communicator()?, rank)?.position),
            _ => None,
        };
        let open: Vec<CallRef> = job.processes.iter().flat_map(|at| self.open_receives(*at)).collect();
        let mut by_source: Vec<(usize, u32)> =
            open.iter().zip(0..).filter_map(|(it, at)| Some((source_of(it)?, at))).collect();
        by_source.sort_unstable();
        let sites = self.diagnosis.findings.iter().flat_map(|it| it.calls.iter().map(|site| (it.kind(), site)));
        let cited: FxHashSet<_> = sites.map(|(kind, site)| (kind, site.at.position, site.call.site)).collect();

        let miss = |message: Unreceived<'a>| {
            let (from, to) = (message.source.at.position, message.destination.at.position);
            let there =
                open[open.partition_point(|it| it.at.position < to)..].iter().take_while(|it| it.at.position == to);
            let elsewhere = by_source[by_source.partition_point(|(source, _)| *source < from)..].iter();
            let elsewhere = elsewhere.take_while(|(source, _)| *source == from).map(|(_, at)| &open[*at as usize]);
            let is_found =
                |mismatch: Mismatch, it: &CallRef| cited.contains(&(mismatch.kind(), it.at.position, it.call.site));
            (message, nearest(job, message, there.chain(elsewhere).copied(), is_found))
        };
        job.matching().unreceived().map(miss).collect()
    }

    /// The receives and probes of `at` that have no message.
    fn open_receives(&self, at: Located<'a>) -> impl Iterator<Item = CallRef<'a>> {
        let waits = self.model.waits(at.position).iter().filter(|wait| wait.need() == Need::Message);
        let blocking = waits.map(|wait| wait.call).filter(|call| !call.function.spec().has(Role::Request));
        let is_open =
            move |position| self.model.job.matching().of_request(at, position).receive == Some(MatchState::Unmatched);
        let posted = at.books().requests.iter().enumerate().filter(move |(position, _)| is_open(*position));
        blocking.chain(posted.map(|(_, request)| &request.call)).map(move |call| CallRef::new(at, call))
    }
}
