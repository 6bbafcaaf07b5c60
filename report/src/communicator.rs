//! LAM's lines for a communicator, then ours.

use mpitask_analysis::Task;
use mpitask_analysis::text::printable;
use mpitask_protocol::calls::{EpochStep, Kind};
use mpitask_protocol::communicator::{CommKind, Communicator, Members, Topology, coordinates};
use mpitask_protocol::group::Group;
use mpitask_protocol::ids::{CommRank, Gps};
use mpitask_protocol::snapshot::{Call, Epoch};

use crate::cells::{self, Cells};
use crate::line::Line;
use crate::ranges;
use crate::text::join;

/// Larger groups print as ranges.
const LONGEST_LIST: u32 = 64;

impl Cells<'_> {
    pub fn communicator<'a>(&self, task: &Task<'a>, call: &Call) -> Vec<Line<'a>> {
        describe(task, call, self)
    }
}

fn describe<'a>(task: &Task<'a>, call: &Call, cells: &Cells) -> Vec<Line<'a>> {
    let Some(comm) = task.communicator(call) else {
        return vec!["COMM:\t\t? (invalid, or not recorded)".to_owned().into()];
    };
    let prefix = if matches!(comm.kind, CommKind::World | CommKind::OwnProcess) { "MPI_COMM_" } else { "" };
    let label = format!("{prefix}{}", cells::blank_if_none(cells::comm(task, call)));
    let group = |side: &Members| members(task, &task.job.group(comm, side), cells);
    let mut lines = match &comm.remote {
        None => vec![
            format!("INTRACOMM:\t{label}"),
            format!("SIZE:\t\t{}", comm.local.size),
            format!("GROUP:\t\t{}", group(&comm.local)),
        ],
        Some(remote) => vec![
            format!("INTERCOMM:\t{label}"),
            format!("LOCAL SIZE:\t{}", comm.local.size),
            format!("LOCAL GROUP:\t{}", group(&comm.local)),
            format!("REMOTE GROUP:\t{}", group(remote)),
            format!("REMOTE SIZE:\t{}", remote.size),
        ],
    };
    match &comm.kind {
        CommKind::File { path } => lines.push(format!("FILE:\t\t{}", printable(path))),
        CommKind::Window => lines.push("KIND:\t\twindow".to_owned()),
        _ => {}
    }
    let mut lines: Vec<Line> = lines.into_iter().chain(topology(task, comm, cells)).map(Line::from).collect();
    lines.extend(comm.origin.map(|origin| cells.origin(task, origin)));
    for (holder, epoch) in
        task.job.epochs_on(comm).filter(|(holder, epoch)| holder.at.gps() == task.at.gps() || is_lock(epoch))
    {
        let text = format!("EPOCH:\t\t{}: {}", cells.global(task.job, holder.rank()), cells.epoch(&holder, epoch));
        lines.push(Line::of_call(text, holder.at, &epoch.call));
    }
    if let Some(collectives) = call.comm.and_then(|id| task.books().collectives.get(&id)).filter(|it| it.count > 0) {
        lines.push(format!("COLLECTIVES:\t{}", collectives.count).into());
        for call in collectives.recent(cells::RECENT_COLLECTIVES) {
            let text = format!("  {}: {}", cells::blank_if_none(call.number()), cells.sentence(task, &call));
            lines.push(Line::of_call(text, task.at, &call));
        }
    }
    lines
}

fn is_lock(epoch: &Epoch) -> bool {
    epoch.call.function.spec().kind == Kind::Epoch(EpochStep::Lock)
}

fn members(task: &Task, group: &Group, cells: &Cells) -> String {
    if group.size() <= LONGEST_LIST {
        return join(group.members().map(|member| cells.global(task.job, member)), " ");
    }
    let located = group.members().map(|member| task.job.gps(member?));
    match cells.gps.then(|| located.collect::<Option<Vec<Gps>>>()) {
        Some(Some(all)) => {
            let node =
                |on: &[Gps]| format!("{},i{}", on[0].node, ranges::list(&ranges::fold(on.iter().map(|gps| gps.index))));
            join(all.chunk_by(|a, b| a.node == b.node).map(node), " ")
        }
        Some(None) => join(ranges::of_group(group).iter().map(|ranks| format!("r{ranks}").replace("r?", "?")), " "),
        None => ranges::of_group(group).join(" "),
    }
}

fn topology(task: &Task, comm: &Communicator, cells: &Cells) -> Vec<String> {
    let listed = |ranks: &[CommRank]| {
        let group = ranks.iter().map(|rank| task.job.world_rank(comm, &comm.local, *rank)).collect();
        if ranks.is_empty() { "none".to_owned() } else { members(task, &group, cells) }
    };
    match &comm.topology {
        None => Vec::new(),
        Some(Topology::Cartesian { dimensions }) => {
            let sizes = join(dimensions.iter().map(|dimension| dimension.size), " x ");
            let periodic = dimensions.iter().map(|dimension| if dimension.periodic { "yes" } else { "no" });
            vec![
                format!("TOPOLOGY:\tcartesian {}", if sizes.is_empty() { "of no dimensions" } else { &sizes }),
                format!("PERIODIC:\t({})", join(periodic, ", ")),
                format!("COORDINATES:\t({})", join(coordinates(dimensions, task.books().rank_in(comm)), ", ")),
            ]
        }
        Some(Topology::Graph { nodes, edges, neighbors }) => {
            vec![
                format!("TOPOLOGY:\tgraph of {nodes} nodes and {edges} edges"),
                format!("NEIGHBORS:\t{}", listed(neighbors)),
            ]
        }
        Some(Topology::DistGraph { sources, destinations }) => vec![
            "TOPOLOGY:\tdistributed graph".to_owned(),
            format!("SOURCES:\t{}", listed(sources)),
            format!("DESTINATIONS:\t{}", listed(destinations)),
        ],
    }
}
