//! Links that are down, and connections that get no answer.

use std::collections::BTreeSet;
use std::net::IpAddr;

use mpitask_protocol::machine::{Machine, Port};

use crate::job::Job;
use crate::process::Located;
use crate::why::cause::{Cause, HeldSocket};
use crate::why::finding::Finding;

fn dead_devices(machine: &Machine) -> impl Iterator<Item = &[Port]> {
    let is_dead = |ports: &&[Port]| {
        ports.iter().any(|port| port.link_layer == "InfiniBand") && ports.iter().all(|port| port.state != "PORT_ACTIVE")
    };
    machine.ports.chunk_by(|a, b| a.hca_id == b.hca_id).filter(is_dead)
}

pub fn dead_links<'a>(job: &Job<'a>) -> Option<Finding<'a>> {
    let (mut devices, mut ranks, mut ports) = (Vec::new(), Vec::new(), Vec::new());
    let mut has_other_device = true;
    for (node, machine) in job.machines.iter().filter(|(_, machine)| dead_devices(machine).next().is_some()) {
        let here = job.on_node(*node);
        let host = here.first().map_or("", |at| at.host());
        ranks.extend_from_slice(here);
        devices.extend(dead_devices(machine).map(|device| device[0].hca_id.as_str()));
        ports.extend(machine.ports.iter().map(|port| (host, port)));
        has_other_device &=
            machine.ports.iter().any(|port| port.link_layer == "InfiniBand" && port.state == "PORT_ACTIVE");
    }
    devices.sort_unstable();
    devices.dedup();
    devices.first()?;
    Some(Finding::new(Cause::LinkDown { ranks: ranks.clone(), devices, ports, has_other_device }, ranks, []))
}

/// The stuck sockets of the ranks that are in MPI: those that lead to another host of the job, and the rest.
pub fn stuck_sockets<'a>(job: &Job<'a>) -> (Vec<HeldSocket<'a>>, Vec<HeldSocket<'a>>) {
    let all = job.machines.iter().flat_map(|(node, machine)| machine.sockets.iter().map(move |socket| (*node, socket)));
    let is_in_mpi = |at: &Located| at.books().threads.iter().any(|thread| thread.is_in_mpi());
    let held: Vec<HeldSocket> =
        all.filter_map(|(node, it)| Some((job.at(node, it.holder).filter(is_in_mpi)?, it))).collect();
    let machines = job.machines.values().filter(|_| !held.is_empty());
    let addresses: BTreeSet<&IpAddr> = machines.flat_map(|machine| &machine.addresses).collect();
    held.into_iter().partition(|(at, socket)| {
        addresses.contains(&socket.remote.ip()) && !job.machines[&at.gps().node].addresses.contains(&socket.remote.ip())
    })
}

/// Adds the stuck sockets between hosts to the finding that nothing moves. Without one, they get a finding of their own.
pub fn blame_sockets<'a>(stuck: Vec<HeldSocket<'a>>, findings: &mut [Finding<'a>]) -> Option<Finding<'a>> {
    stuck.first()?;
    for finding in findings {
        if let Cause::NoProgress { sockets, .. } = &mut finding.cause {
            *sockets = stuck;
            return None;
        }
    }
    Some(Finding::new(Cause::NetworkStuck { sockets: stuck.clone() }, stuck.into_iter().map(|(at, _)| at), []))
}

pub fn foreign_sockets(stuck: Vec<HeldSocket>) -> Option<Finding> {
    stuck.first()?;
    Some(Finding::new(Cause::ForeignSocketsStuck { sockets: stuck.clone() }, stuck.into_iter().map(|(at, _)| at), []))
}

#[cfg(test)]
mod tests {
    use mpitask_protocol::machine::Socket;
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
        let thread = Thread {
            tid: 1,
            slot: 0,
            serial: 1,
            activity: activity.into(),
            seconds: 9.0,
            requests,
            history,
            raising: false,
            is_history_cut: false,
        };
        nodes[0].snapshot.processes[0].books.threads = vec![thread].into();
        let socket = |remote: &str| {
            let (local, remote) = ("10.0.0.1:40000".parse().unwrap(), remote.parse().unwrap());
            Socket { holder: 0, is_connecting: true, local, remote, interface: None, retransmissions: 2 }
        };
        nodes[0].snapshot.machine.sockets = ["127.0.0.1:80", "10.0.0.2:1024", "10.9.9.9:27000"].map(socket).into();
        let (between_hosts, others) = stuck_sockets(&crate::System::new(&nodes, &[]).jobs[0]);
        assert_eq!((between_hosts.len(), between_hosts[0].1.remote.port(), others.len()), (1, 1024, 2));
    }
}
