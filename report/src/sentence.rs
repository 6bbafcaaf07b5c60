//! A call with all its arguments in one line, and the lines about what a rank holds.

use mpitask_analysis::Task;
use mpitask_protocol::calls::{EpochStep, Kind, Role};
use mpitask_protocol::group::Group;
use mpitask_protocol::ids::{Peer, Site};
use mpitask_protocol::snapshot::{Call, Epoch, Request, RequestState, Transfer, Unflushed};

use crate::cells::{self, Cells};
use crate::labels::{JobLabels, SourceLabels};
use crate::ranges;
use crate::text::join;

/// A call with all its arguments, such as `Irecv from 1/1 tag 7, 4 x INT, on WORLD`.
fn words(task: &Task, call: &Call, cells: &Cells) -> String {
    let spec = call.function.spec();
    let half = |direction: &str, transfer: &Transfer| {
        let peer = cells.peer(task, call, transfer).map(|peer| format!("{direction} {peer}"));
        let envelope =
            join(peer.into_iter().chain(cells::tag_of(task, call, transfer).map(|tag| format!("tag {tag}"))), " ");
        let datatype = transfer.datatype.map(|datatype| task.job.short_type_label(task.books(), datatype));
        let data = join(cells::count_of(task, call, transfer).into_iter().chain(datatype), " x ");
        join([envelope, data].iter().filter(|part| !part.is_empty()), ", ")
    };
    let arguments = match (spec.kind, &call.second) {
        (Kind::Sendrecv, Some(send)) => format!("{} and {}", half("to", send), half("from", &call.transfer)),
        (Kind::Rma, Some(target)) => format!("{} as {}", half("at", &call.transfer), half("", target)),
        (_, Some(leader)) => half("with leader", leader),
        (Kind::Send | Kind::PartitionedSend, _) => half("to", &call.transfer),
        (Kind::Recv | Kind::Probe | Kind::Mrecv | Kind::PartitionedRecv, _) => half("from", &call.transfer),
        _ => half(if spec.has(Role::Root) { "root" } else { "at" }, &call.transfer),
    };
    let comm = cells::comm(task, call).map(|comm| format!("on {comm}"));
    let rest = join(Some(arguments).filter(|arguments| !arguments.is_empty()).into_iter().chain(comm), ", ");
    format!("{} {rest}", call.function.short_name()).trim_end().to_owned()
}

impl Cells<'_> {
    fn with_source(&self, task: &Task, text: String, site: Site) -> String {
        format!("{text}  {}", self.sources.location(task.books(), site))
    }

    pub fn sentence(&self, task: &Task, call: &Call) -> String {
        self.with_source(task, words(task, call, self), call.site)
    }

    /// A request that no call is waiting for.
    pub fn held(&self, task: &Task, request: &Request, is_matched: bool) -> String {
        let state = match request.state {
            RequestState::Active if is_matched => "matched",
            RequestState::Active => "active",
            RequestState::Unstarted => "never started",
            RequestState::Inactive => "inactive",
            RequestState::Cancelling => "cancelled",
            RequestState::Matched => "not received",
            RequestState::Freed => "freed",
        };
        format!("{state}: {}", self.sentence(task, &request.call))
    }

    pub fn epoch(&self, task: &Task, epoch: &Epoch) -> String {
        let window = task.books().communicator(&epoch.call);
        let partners = |group: Option<&Group>| group.map_or("?".to_owned(), |group| ranges::of_group(group).join(" "));
        let lock = if epoch.is_exclusive() { "exclusive" } else { "shared" };
        let what = match (epoch.call.function.spec().kind, task.books().peer_rank(&epoch.call.transfer)) {
            (Kind::Epoch(EpochStep::Fence), _) => "fence epoch".to_owned(),
            (Kind::Epoch(EpochStep::Post), _) => {
                format!("exposure epoch for {}", partners(window.and_then(|it| it.exposed_to.as_ref())))
            }
            (Kind::Epoch(EpochStep::Start), _) => {
                format!("access epoch to {}", partners(window.and_then(|it| it.accessing.as_ref())))
            }
            (_, Some(target)) => {
                format!("{lock} lock on {}", self.party(task, task.party_in(window, Peer::Rank(target))))
            }
            (_, None) => "shared lock on all".to_owned(),
        };
        self.with_source(task, format!("{what}, on {}", task.job.comm_label(window)), epoch.call.site)
    }

    pub fn unflushed(&self, task: &Task, unflushed: &Unflushed) -> String {
        format!("{} unflushed, the latest {}", unflushed.operations, self.sentence(task, &unflushed.latest))
    }
}
