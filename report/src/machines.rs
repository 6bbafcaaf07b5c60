//! Words for what the operating system shows: builds, ports, sockets, and what a process does.

use mpitask_analysis::os_activity::{Occupation, OsActivity};
use mpitask_analysis::text::printable;
use mpitask_protocol::machine::{Build, Port, Socket};
use mpitask_protocol::vitals::SystemCall;

use crate::text::join;

/// Such as `build 0a1b2c3d`.
pub fn short_id(build: &Build) -> String {
    if build.id.contains(' ') { build.id.clone() } else { format!("build {:.8}", build.id) }
}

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

/// Such as `sleeping in read on /scratch/in.fifo`.
pub fn activity_words(activity: OsActivity) -> String {
    let call = activity.system_call.map(|SystemCall { name, file, .. }| {
        let file = file.as_deref().map(|file| match file.split_once(":[") {
            Some((kind @ ("pipe" | "socket"), _)) => format!(" on a {kind}"),
            _ => format!(" on {file}"),
        });
        printable(&format!(" in {name}{}", file.unwrap_or_default()))
    });
    let occupation = match activity.occupation {
        Occupation::Computing => "computing",
        Occupation::Sleeping => "sleeping",
        Occupation::DiskWait => "waiting for a disk",
        Occupation::Swapping => "swapping",
    };
    occupation.to_owned() + &call.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_call_is_told_with_its_file() {
        let words = |occupation, file: &str| {
            let call = SystemCall { tid: 7, name: "fsync".into(), file: Some(file.into()) };
            activity_words(OsActivity { occupation, system_call: Some(&call) })
        };
        assert_eq!(words(Occupation::DiskWait, "/scratch/out"), "waiting for a disk in fsync on /scratch/out");
        assert_eq!(words(Occupation::Sleeping, "pipe:[12]"), "sleeping in fsync on a pipe");
    }
}
