//! Links that are down, and connections that get no answer.

use std::collections::BTreeSet;
use std::net::IpAddr;

use mpitask_protocol::abi::Abi;
use mpitask_protocol::machine::{Machine, Part, Port, Socket};

use crate::text::{counted, join, printable};
use crate::why::{Finding, Kind};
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

type Held<'a> = (Located<'a>, &'a Socket);

/// The stuck sockets of the ranks that are in MPI: those that lead to another host of the job, and the rest.
pub fn stuck_sockets<'a>(job: &Job<'a>) -> (Vec<Held<'a>>, Vec<Held<'a>>) {
    let all = job.machines.iter().flat_map(|(node, machine)| machine.sockets.iter().map(move |socket| (*node, socket)));
    let is_in_mpi = |at: &Located| at.books().threads.iter().any(|thread| thread.is_in_mpi());
    let held: Vec<Held> = all.filter_map(|(node, it)| Some((job.at(node, it.holder).filter(is_in_mpi)?, it))).collect();
    let machines = job.machines.values().filter(|_| !held.is_empty());
    let addresses: BTreeSet<&IpAddr> = machines.flat_map(|machine| &machine.addresses).collect();
    held.into_iter().partition(|(at, socket)| {
        addresses.contains(&socket.remote.ip()) && !job.machines[&at.gps.node].addresses.contains(&socket.remote.ip())
    })
}

fn about_sockets<'a>(job: &Job<'a>, sockets: &[Held<'a>]) -> Option<Finding<'a>> {
    let (first, socket) = sockets.first()?;
    let trouble = if socket.is_connecting { "cannot connect to" } else { "gets no acknowledgement from" };
    let more = (sockets.len() > 1).then(|| format!(" ({} are stuck in all)", counted(sockets.len(), "socket")));
    let summary = format!("rank {} {trouble} {}{}.", first.rank(), socket.remote, more.unwrap_or_default());
    let option = interface_option(job, *first);
    let advice = format!("look for a firewall or a missing route, or choose another interface with {option}.");
    let detail = |(at, socket): &Held| format!("rank {}  {}", at.rank(), socket_words(socket));
    let details = sockets.iter().take(MOST_DETAILS).map(detail).collect();
    Some(Finding { details, ..Finding::new(Kind::NoProgress, summary, advice, sockets.iter().map(|(at, _)| *at), []) })
}

/// Tells of the stuck sockets between hosts in the finding that nothing moves. Without one, it gives a finding of its own.
pub fn blame_sockets<'a>(job: &Job<'a>, sockets: &[Held<'a>], findings: &mut [Finding<'a>]) -> Option<Finding<'a>> {
    let found = about_sockets(job, sockets)?;
    let Some(known) = findings.iter_mut().find(|finding| finding.kind == Kind::NoProgress) else {
        return Some(Finding { summary: format!("No progress on the network. {}", found.summary), ..found });
    };
    (known.summary, known.advice, known.details) =
        (format!("{} {}", known.summary, found.summary), found.advice, found.details);
    None
}

/// Such a socket may lead to a licence server, or to a host of the job that has not answered.
pub fn mention_sockets<'a>(job: &Job<'a>, sockets: &[Held<'a>]) -> Option<Finding<'a>> {
    let found = about_sockets(job, sockets)?;
    let summary = format!("{} That may well not be MPI's connection.", found.summary);
    Some(Finding { summary, advice: format!("if it is, {}", found.advice), ..found })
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

#[cfg(test)]
mod tests {
    use mpitask_protocol::snapshot::Thread;

    use super::*;

    #[test]
    fn only_a_socket_to_another_host_of_the_job_is_taken_for_mpis() {
        let mut nodes = [crate::fixtures::node(0, 1, "a", 0..1), crate::fixtures::node(1, 1, "b", 1..2)];
        for (node, own) in nodes.iter_mut().zip(["10.0.0.1", "10.0.0.2"]) {
            node.snapshot.machine.addresses = ["127.0.0.1", own].map(|it| it.parse().unwrap()).into();
        }
        let activity = mpitask_protocol::snapshot::Activity::Polling { polls: Vec::new(), more: false, inside: 1.0 };
        let (requests, history) = Default::default();
        let thread = Thread { tid: 1, slot: 0, serial: 1, activity, seconds: 9.0, requests, history, raising: false };
        nodes[0].snapshot.processes[0].books.threads = vec![thread];
        let socket = |remote: &str| {
            let (local, remote) = ("10.0.0.1:40000".parse().unwrap(), remote.parse().unwrap());
            Socket { holder: 0, is_connecting: true, local, remote, interface: None, retransmissions: 2 }
        };
        nodes[0].snapshot.machine.sockets = ["127.0.0.1:80", "10.0.0.2:1024", "10.9.9.9:27000"].map(socket).into();
        let (between_hosts, others) = stuck_sockets(&crate::System::new(&nodes, &[]).jobs[0]);
        assert_eq!((between_hosts.len(), between_hosts[0].1.remote.port(), others.len()), (1, 1024, 2));
    }
}
