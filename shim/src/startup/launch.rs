//! What the launcher has told this process.

use std::env;
use std::fmt::Display;

use mpitask_launch::Launch;
use mpitask_protocol::ids::WorldRank;

use super::system;

pub fn number(variable: &str) -> Option<u32> {
    env::var(variable).ok()?.parse().ok()
}

/// `may_ask` allows a question to the launcher, over the socket that it has left for the library.
pub fn identify(may_ask: bool) -> Launch {
    let (socket, server) = system::launchers_socket().unzip();
    let (pid, socket) = (std::process::id(), socket.filter(|_| may_ask));
    mpitask_launch::identify(&mpitask_launch::LaunchedProcess {
        pid,
        environment: &|name| env::var_os(name),
        server,
        socket,
    })
}

/// Nobody looks at such a job while it runs, and afterwards its output is all that there is.
pub fn tell_batch_job(reason: impl Display) {
    let launch = identify(false);
    if launch.is_scheduled && launch.rank == Some(WorldRank(0)) {
        mpitask_launch::say_unmonitored(reason);
    }
}
