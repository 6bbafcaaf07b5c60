//! Faults of the machines and of the network.

use std::collections::BTreeSet;

use mpitask_analysis::text::printable;
use mpitask_analysis::why::HeldSocket;
use mpitask_analysis::{Job, Located, grouped};
use mpitask_protocol::abi::Abi;
use mpitask_protocol::machine::{Build, Part, Port};
use mpitask_protocol::snapshot::SilentNode;

use super::explanation::Explanation;
use crate::labels::RankLabel;
use crate::labels::silent_nodes;
use crate::machines::{port_words, short_id, socket_words};
use crate::ranges;
use crate::rank_phrase::RankPhrase;
use crate::text::{counted, join, spoken};

const MOST_DETAILS: usize = 64;

pub fn node_silent(nodes: &[&SilentNode]) -> Explanation {
    let whose = match nodes.iter().all(|node| !node.ranks.is_empty()) {
        true => ranges::briefly(nodes.iter().flat_map(|node| &node.ranks).map(|rank| rank.0)),
        false => if nodes.len() == 1 { "its ranks" } else { "their ranks" }.to_owned(),
    };
    let reason = Some(&nodes[0].reason).filter(|first| nodes.iter().all(|node| node.reason == **first));
    let reason = reason.map(|reason| format!(": {}", printable(reason))).unwrap_or_default();
    Explanation::new(
        format!("No answer from {}, with {whose}{reason}.", silent_nodes(nodes)),
        "if the host is down or cut off, ranks that wait for it cannot go on. If it is well, run mpitask there.",
    )
}

pub fn stuck_sockets(job: &Job, sockets: &[HeldSocket]) -> Explanation {
    let (first, socket) = sockets[0];
    let trouble = if socket.is_connecting { "cannot connect to" } else { "gets no acknowledgement from" };
    let more = (sockets.len() > 1).then(|| format!(" ({} are stuck in all)", counted(sockets.len(), "socket")));
    let summary = format!("rank {} {trouble} {}{}.", first.rank_label(), socket.remote, more.unwrap_or_default());
    let option = interface_option(job, first);
    let advice = format!("look for a firewall or a missing route, or choose another interface with {option}.");
    let detail = |(at, socket): &HeldSocket| format!("rank {}  {}", at.rank_label(), socket_words(socket));
    Explanation {
        details: sockets.iter().take(MOST_DETAILS).map(detail).collect(),
        ..Explanation::new(summary, advice)
    }
}

pub fn network_stuck(job: &Job, sockets: &[HeldSocket]) -> Explanation {
    let stuck = stuck_sockets(job, sockets);
    Explanation { summary: format!("No progress on the network. {}", stuck.summary), ..stuck }
}

pub fn foreign_sockets_stuck(job: &Job, sockets: &[HeldSocket]) -> Explanation {
    let Explanation { summary, advice, details } = stuck_sockets(job, sockets);
    Explanation {
        summary: format!("{summary} That may well not be MPI's connection."),
        advice: format!("if it is, {advice}"),
        details,
    }
}

/// The option depends on which layer owns the socket, and of several that are loaded that cannot be told.
fn interface_option(job: &Job, at: Located) -> String {
    let builds = job.machines.get(&at.gps().node).into_iter().flat_map(|machine| &machine.builds);
    let has = |part| builds.clone().any(|build| build.part == part && build.holders.contains(&at.gps().index));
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

pub fn link_down(ranks: &[Located], devices: &[&str], ports: &[(&str, &Port)], has_other_device: bool) -> Explanation {
    let summary = printable(&format!(
        "Link down: {} on {} {} no active port.{}",
        join(devices, ", "),
        ranges::hosts(ranks.iter().map(|at| at.host().as_str())),
        if devices.len() > 1 { "have" } else { "has" },
        if has_other_device { " Another device is active, so that may be intended." } else { "" }
    ));
    let advice =
        "if the job is to use it, exclude the host and tell its administrators; `ibv_devinfo` there shows the same.";
    let details =
        ports.iter().take(MOST_DETAILS).map(|(host, port)| format!("{}: {}", printable(host), port_words(port)));
    Explanation { details: details.collect(), ..Explanation::new(summary, advice) }
}

pub fn cpu_confinement(crowds: &[Vec<Located>], cpus: &BTreeSet<u32>) -> Explanation {
    let first = &crowds[0];
    let more = (crowds.len() > 1).then(|| format!(" So it is in {}.", counted(crowds.len() - 1, "more place")));
    let summary = format!(
        "CPU overlap: {} on {} are confined to CPU{} {}, though their cpuset has {}.{}",
        RankPhrase::of(first.iter().copied()),
        printable(first[0].host()),
        if cpus.len() > 1 { "s" } else { "" },
        ranges::list(&ranges::fold(cpus.iter().copied())),
        ranges::list(&first[0].process.vitals.cpuset),
        more.unwrap_or_default(),
    );
    let advice = "give each rank its own core, as with `mpirun --bind-to core` or `srun --cpu-bind=cores`, and look for a taskset or numactl in the command.";
    Explanation { details: bindings(&crowds.concat()), ..Explanation::new(summary, advice) }
}

pub fn cpu_starvation(starved: &[Located], share: f32, seconds: f32) -> Explanation {
    let ranks = RankPhrase::of(starved.iter().copied());
    let summary = format!(
        "CPU overlap: {} waited for a CPU for {}{:.0}% of the last {}.",
        ranks.does("has", "have"),
        ranks.pick("", "up to "),
        share * 100.0,
        spoken(seconds.into()),
    );
    let advice = "run no more ranks and threads than there are CPUs, and look for other processes on those CPUs.";
    Explanation { details: bindings(starved), ..Explanation::new(summary, advice) }
}

/// A line for each set of ranks that are bound alike.
fn bindings(ranks: &[Located]) -> Vec<String> {
    let alike = grouped(ranks.iter().copied(), |at| (at.host(), &*at.process.vitals.cpus, &at.process.vitals.cpuset));
    let line = |ranks: &Vec<Located>| {
        let (phrase, vitals) = (RankPhrase::of(ranks.iter().copied()), &ranks[0].process.vitals);
        let (binding, cpuset) = (ranges::list(&vitals.cpus), ranges::list(&vitals.cpuset));
        format!("{phrase} on {}: binding {binding}, cpuset {cpuset}", printable(ranks[0].host()))
    };
    alike.iter().take(MOST_DETAILS).map(line).collect()
}

pub fn version_drift(part: Part, name: &str, odd: &[Located], builds: &[(&Build, Vec<Located>)]) -> Explanation {
    let odd = RankPhrase::of(odd.iter().copied());
    let (what, advice) = match part {
        Part::Executable => (
            format!("{} another executable called {}", odd.does("runs", "run"), printable(name)),
            "start the same file on all hosts, and do not rebuild it while the job starts.",
        ),
        _ => (
            format!("{} another build of {name}", odd.does("has", "have")),
            "load the same modules on all hosts; compare what `ldd` says of the program on each.",
        ),
    };
    let usual = RankPhrase::of(builds.last().into_iter().flat_map(|(_, ranks)| ranks).copied());
    let detail = |(build, ranks): &(&Build, Vec<Located>)| {
        let hosts = ranges::hosts(ranks.iter().map(|at| at.host().as_str()));
        let versions: BTreeSet<_> = ranks.iter().map(|at| &at.process.identity.library).collect();
        let facts = [short_id(build)].into_iter().chain((part == Part::Mpi).then(|| join(versions, ", ")));
        printable(&format!(
            "{} on {hosts}: {} ({})",
            RankPhrase::of(ranks.iter().copied()),
            build.path,
            join(facts, ", ")
        ))
    };
    let summary = format!("Version drift: {what} than {usual}.");
    Explanation { details: builds.iter().map(detail).collect(), ..Explanation::new(summary, advice) }
}
