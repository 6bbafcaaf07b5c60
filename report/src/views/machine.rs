//! What `mpitask nodes -l` adds: each rank's binding and doing, and the node's builds, ports and stuck sockets.

use std::net::SocketAddr;

use mpitask_analysis::os_activity::OsActivity;
use mpitask_analysis::text::printable;
use mpitask_analysis::{Job, Located};
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::machine::{Build, Port, Socket};
use mpitask_protocol::snapshot::Liveness;
use serde::Serialize;

use crate::machines::{activity_words, port_words, short_id, socket_words};
use crate::ranges;
use crate::text::join;

#[derive(Default, Serialize)]
pub struct MachineRecord<'a> {
    processes: Vec<ProcessRecord<'a>>,
    builds: Vec<BuildRecord<'a>>,
    ports: &'a [Port],
    sockets: Vec<SocketRecord<'a>>,
}

#[derive(Serialize)]
struct ProcessRecord<'a> {
    rank: WorldRank,
    pid: u32,
    binding: String,
    cpuset: String,
    /// The share of the time.
    queued: Option<f32>,
    function: Option<&'static str>,
    doing: Option<&'static str>,
    system_call: Option<&'a str>,
    #[serde(skip)]
    words: Option<String>,
}

#[derive(Serialize)]
struct BuildRecord<'a> {
    part: &'static str,
    path: &'a str,
    id: &'a str,
    ranks: Vec<u32>,
    #[serde(skip)]
    build: &'a Build,
}

#[derive(Serialize)]
struct SocketRecord<'a> {
    rank: WorldRank,
    state: &'static str,
    local: SocketAddr,
    remote: SocketAddr,
    interface: Option<&'a str>,
    retransmissions: u32,
    #[serde(skip)]
    socket: &'a Socket,
}

fn process(at: Located<'_>) -> ProcessRecord<'_> {
    let (vitals, liveness) = (&at.process.vitals, at.process.liveness);
    let function = at.books().current_calls().next().map(|call| call.function.name());
    let doing = OsActivity::of(at.process).filter(|_| function.is_none() && liveness == Liveness::Alive);
    ProcessRecord {
        rank: at.rank(),
        pid: at.process.pid,
        binding: ranges::list(&vitals.cpus),
        cpuset: ranges::list(&vitals.cpuset),
        queued: vitals.queueing.map(|it| ((it.seconds / it.span).clamp(0.0, 1.0) * 100.0).round() / 100.0),
        function,
        doing: doing.map(|doing| doing.occupation.into()),
        system_call: doing.and_then(|doing| Some(doing.system_call?.name.as_str())),
        words: match liveness {
            Liveness::Alive => function.map(|name| format!("in {name}")).or(doing.map(activity_words)),
            Liveness::Stopped => Some("stopped".to_owned()),
            Liveness::Exited => Some("exited".to_owned()),
        },
    }
}

impl<'a> MachineRecord<'a> {
    /// `selected` are processes of one node.
    pub fn new(job: &Job<'a>, selected: &[Located<'a>]) -> Self {
        let Some(machine) = selected.first().and_then(|first| job.machines.get(&first.gps().node)) else {
            return Self::default();
        };
        let rank = |index: &u32| selected.iter().find(|at| at.gps().index == *index).map(Located::rank);
        let build = |build: &'a Build| {
            let ranks: Vec<u32> = build.holders.iter().filter_map(rank).map(|rank| rank.0).collect();
            (!ranks.is_empty()).then_some(BuildRecord {
                part: build.part.name(),
                path: &build.path,
                id: &build.id,
                ranks,
                build,
            })
        };
        let socket = |socket: &'a Socket| {
            Some(SocketRecord {
                rank: rank(&socket.holder)?,
                state: if socket.is_connecting { "connecting" } else { "retransmitting" },
                local: socket.local,
                remote: socket.remote,
                interface: socket.interface.as_deref(),
                retransmissions: socket.retransmissions,
                socket,
            })
        };
        Self {
            processes: selected.iter().copied().map(process).collect(),
            builds: machine.builds.iter().filter_map(build).collect(),
            ports: &machine.ports,
            sockets: machine.sockets.iter().filter_map(socket).collect(),
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let process = |ProcessRecord { rank, pid, binding, cpuset, queued, words, .. }: &ProcessRecord| {
            let lists = [("binding", binding), ("cpuset", cpuset)].into_iter().filter(|(_, list)| !list.is_empty());
            let queued = queued.map(|share| format!("queued {:.0}%", share * 100.0));
            let facts = [format!("pid {pid}")].into_iter().chain(lists.map(|(name, list)| format!("{name} {list}")));
            format!("rank {rank}: {}", join(facts.chain(queued).chain(words.clone()), ", "))
        };
        let build = |BuildRecord { part, path, ranks, build, .. }: &BuildRecord| {
            let whose = (ranks.len() < self.processes.len())
                .then(|| format!(", in {}", ranges::briefly(ranks.iter().copied())));
            printable(&format!("{part}: {path} ({}){}", short_id(build), whose.unwrap_or_default()))
        };
        let sockets = self.sockets.iter().map(|it| format!("socket of rank {}: {}", it.rank, socket_words(it.socket)));
        let lines = self.processes.iter().map(process).chain(self.builds.iter().map(build));
        lines.chain(self.ports.iter().map(port_words)).chain(sockets).collect()
    }
}
