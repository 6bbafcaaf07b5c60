//! Hydra, the launcher of MPICH and its relatives, which exports no job id.

use std::ffi::OsString;
use std::os::fd::{AsRawFd, BorrowedFd};

use mpitask_protocol::fingerprint;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, recv, send};

use crate::{LaunchedProcess, processes};

const CONTROL_PORT: &str = "--control-port";

#[derive(Clone, Copy)]
pub struct World {
    pub id: u64,
    /// Made from an address, and so unique among the launchers that run. A later launcher may have the same.
    pub launcher: u64,
    pub is_founder_unasked: bool,
}

pub fn world(process: &LaunchedProcess) -> Option<World> {
    let proxy = process.server? as u32;
    let port = processes::option(proxy, CONTROL_PORT);
    let intel = || (process.environment)("I_MPI_HYDRA_UUID").map(OsString::into_encoded_bytes);
    let launcher = fingerprint(port.clone().or_else(intel)?);
    let (size, is_spawned) = (process.number("PMI_SIZE"), process.number("PMI_SPAWNED").is_some_and(|flag| flag != 0));
    // One proxy serves all worlds since MPICH 4.1, so its `--pgid` does not tell them apart.
    let on_this_host = || {
        size.filter(|size| Some(*size) == process.number("MPI_LOCALNRANKS"))?;
        Some(processes::identity(if is_spawned { first_of_world(process, proxy)? } else { proxy }))
    };
    let by_asking = || port.as_ref().and(process.socket).and_then(ask_for_name).map(fingerprint);
    let id = on_this_host().or_else(by_asking);
    Some(World {
        id: id.unwrap_or_else(|| fingerprint((launcher, is_spawned, size))),
        launcher,
        is_founder_unasked: id.is_none() && !is_spawned,
    })
}

/// Under `-pmi-port` a rank is told neither its world nor the size of it, so each host's ranks count as a job.
pub fn by_port(process: &LaunchedProcess) -> Option<u64> {
    (process.has("PMI_PORT") && process.has("MPI_LOCALNRANKS")).then_some(())?;
    processes::lineage(process.pid).find(|pid| processes::option(*pid, CONTROL_PORT).is_some()).map(processes::identity)
}

/// The pid of this world's first process on the host. The proxy starts a world's processes in a row.
fn first_of_world(process: &LaunchedProcess, proxy: u32) -> Option<u32> {
    let children = processes::children(proxy)?;
    let own = processes::lineage(process.pid).find_map(|pid| children.iter().position(|child| *child == pid))?;
    children.get(own.checked_sub(process.number("MPI_LOCALRANKID")? as usize)?).copied()
}

/// The name of the world's key-value store, which has the launcher's host and pid, the world's number and a random one.
///
/// `MPI_Init` asks the same. The proxy answers by itself, and keeps nothing of the question. There is no deadline, since
/// the library would take a late answer for its own; it could not start without the proxy either.
fn ask_for_name(socket: BorrowedFd) -> Option<String> {
    const QUESTION: &[u8] = b"cmd=get_my_kvsname\n";

    send(socket.as_raw_fd(), QUESTION, MsgFlags::MSG_NOSIGNAL).ok()?;
    let (mut answer, mut buffer) = (Vec::new(), [0; 512]);
    while !answer.contains(&b'\n') {
        // The socket may be one that does not block.
        let _ = poll(&mut [PollFd::new(socket, PollFlags::POLLIN)], PollTimeout::NONE);
        match recv(socket.as_raw_fd(), &mut buffer, MsgFlags::empty()) {
            Err(Errno::EINTR | Errno::EAGAIN) => {}
            Ok(0) | Err(_) => return None,
            Ok(length) => answer.extend(buffer.iter().take(length)),
        }
    }
    String::from_utf8_lossy(&answer).split_whitespace().find_map(|word| word.strip_prefix("kvsname=")).map(Into::into)
}
