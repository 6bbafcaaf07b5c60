//! Links that are down, and connections that get no answer.

use mpitask_protocol::abi::Abi;
use mpitask_protocol::machine::{Machine, Part, Port, Socket};
use mpitask_protocol::snapshot::Activity;

use crate::text::{counted, join, printable};
use crate::why::{Finding, Kind, Subject};
use crate::{Job, Located, ranges};

const MOST_DETAILS: usize = 64;

/// Such as `mlx5_0 port 1: PORT_ACTIVE, LINK_UP, 4X 25.0 Gbps, InfiniBand`.
pub fn port_words(port: &Port) -> String {
    let rate =
        port.active_width.as_ref().zip(port.active_speed.as_ref()).map(|(width, speed)| format!("{width} {speed}"));
    let facts = [Some(&port.state), port.phys_state.as_ref(), rate.as_ref(), Some(&port.link_layer)];
    printable(&format!("{} port {}: {}", port.hca_id, port.port, join(facts.into_iter().flatten(), ", ")))
}

/// Such as `10.0.0.1:40000 (eth0) to 10.0.0.2:1024: connecting, sent 4 times`.
pub fn socket_words(Socket { is_connecting, local, remote, interface, retransmissions, .. }: &Socket) -> String {
    let interface = interface.as_ref().map(|name| format!(" ({})", printable(name))).unwrap_or_default();
    let state = if *is_connecting { "connecting" } else { "retransmitting" };
    format!("{local}{interface} to {remote}: {state}, sent {} times", retransmissions.saturating_add(1))
}

fn dead_devices(machine: &Machine) -> impl Iterator<Item = &[Port]> {
    let is_dead = |ports: &&[Port]| {
        ports.iter().any(|port| port.link_layer == "InfiniBand") && ports.iter().all(|port| port.state != "PORT_ACTIVE")
    };
    machine.ports.chunk_by(|a, b| a.hca_id == b.hca_id).filter(is_dead)
}

pub fn dead_links<'a>(job: &Job<'a>) -> Option<Finding<'a>> {
    let (mut devices, mut ranks, mut details) = (Vec::new(), Vec::new(), Vec::new());
    let mut has_others = true;
    for (node, machine) in job.machines.iter().filter(|(_, machine)| dead_devices(machine).next().is_some()) {
        let here = job.on_node(*node);
        let host = here.first().map_or("", |at| at.host);
        ranks.extend_from_slice(here);
        devices.extend(dead_devices(machine).map(|ports| ports[0].hca_id.as_str()));
        details.extend(machine.ports.iter().map(|port| format!("{}: {}", printable(host), port_words(port))));
        has_others &= machine.ports.iter().any(|port| port.link_layer == "InfiniBand" && port.state == "PORT_ACTIVE");
    }
    devices.sort_unstable();
    devices.dedup();
    details.truncate(MOST_DETAILS);
    let summary = printable(&format!(
        "Link down: {} on {} {} no active port.{}",
        join(Some(&devices).filter(|devices| !devices.is_empty())?, ", "),
        ranges::hosts(ranks.iter().map(|at| at.host)),
        if devices.len() > 1 { "have" } else { "has" },
        if has_others { " Another device is active, so that may be intended." } else { "" }
    ));
    let advice =
        "if the job is to use it, exclude the host and tell its administrators; `ibv_devinfo` there shows the same.";
    Some(Finding { details, ..Finding::new(Kind::LinkDown, summary, advice, ranks, []) })
}

/// Those of the ranks that are in MPI.
pub fn stuck_sockets<'a>(job: &Job<'a>) -> Vec<(Located<'a>, &'a Socket)> {
    let all = job.machines.iter().flat_map(|(node, machine)| machine.sockets.iter().map(move |socket| (*node, socket)));
    let is_in_mpi = |at: &Located| at.books().threads.iter().any(|thread| thread.activity != Activity::Outside);
    all.filter_map(|(node, socket)| Some((job.at(node, socket.holder).filter(is_in_mpi)?, socket))).collect()
}

/// Tells of the stuck sockets in the finding that nothing moves. Without one, it gives a finding of its own.
pub fn blame_sockets<'a>(job: &Job<'a>, findings: &mut [Finding<'a>]) -> Option<Finding<'a>> {
    let sockets = stuck_sockets(job);
    let (first, socket) = sockets.first()?;
    let trouble = if socket.is_connecting { "cannot connect to" } else { "gets no acknowledgement from" };
    let more = (sockets.len() > 1).then(|| format!(" ({} are stuck in all)", counted(sockets.len(), "socket")));
    let fact = format!("Rank {} {trouble} {}{}.", first.rank(), socket.remote, more.unwrap_or_default());
    let advice = format!(
        "look for a firewall or a missing route, or choose another interface with {}.",
        interface_option(job, *first)
    );
    let detail = |(at, socket): &(Located, &Socket)| format!("rank {}  {}", at.rank(), socket_words(socket));
    let details = sockets.iter().take(MOST_DETAILS).map(detail).collect();
    if let Some(known) = findings.iter_mut().find(|finding| finding.kind == Kind::NoProgress) {
        (known.summary, known.advice, known.details) = (format!("{} {fact}", known.summary), advice, details);
        return None;
    }
    let holders = sockets.iter().map(|(at, _)| *at);
    let summary = format!("No progress on the network, for {}. {fact}", Subject::of(holders.clone()));
    Some(Finding { details, ..Finding::new(Kind::NoProgress, summary, advice, holders, []) })
}

/// It depends on which layer owns the socket, and of several that are loaded that cannot be told.
fn interface_option(job: &Job, at: Located) -> String {
    let builds = job.machines.get(&at.gps.node).into_iter().flat_map(|machine| &machine.builds);
    let has = |part| builds.clone().any(|build| build.part == part && build.holders.contains(&at.gps.index));
    let is_open_mpi = at.process.identity.abi == Some(Abi::OpenMpi) || at.process.identity.library.contains("Open MPI");
    let options = [
        is_open_mpi.then_some("`--mca btl_tcp_if_include NAME`"),
        has(Part::Ucx).then_some("UCX_NET_DEVICES=NAME"),
        has(Part::Libfabric).then_some("FI_TCP_IFACE=NAME"),
    ];
    // MPICH may have either layer built in.
    let unknown = "FI_TCP_IFACE=NAME, UCX_NET_DEVICES=NAME or MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE=NAME";
    Some(join(options.into_iter().flatten(), " or ")).filter(|known| !known.is_empty()).unwrap_or(unknown.to_owned())
}
