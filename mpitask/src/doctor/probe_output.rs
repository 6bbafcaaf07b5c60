//! What the ranks of the doctor's job print, which is all that is known of those that mpitask cannot see.

use mpitask_protocol::obstacle::Obstacle;

/// Runs in the place of each rank. Its arguments are mpitask and the probe.
pub const SCRIPT: &str = r#"test -x "$0" || { echo "mpitask-doctor no-mpitask $(uname -n)"; sleep 1; exit; }
test -x "$1" || { echo "mpitask-doctor no-probe $(uname -n)"; sleep 1; exit; }
exec "$0" run "$1""#;

pub struct ProbeRank {
    pub host: String,
    pub world_size: usize,
    pub has_shim: bool,
    pub obstacle: Option<Obstacle>,
    pub file_size_limit: u64,
    pub directory: String,
}

#[derive(Default)]
pub struct ProbeOutput {
    pub ranks: Vec<ProbeRank>,
    /// The hosts that lack mpitask, and those that lack the probe.
    pub without_mpitask: Vec<String>,
    pub without_probe: Vec<String>,
    /// The lines that the launcher or the library printed.
    pub rest: Vec<String>,
}

impl ProbeOutput {
    pub fn read(output: &str) -> Self {
        let mut printed = Self::default();
        for line in output.lines() {
            // A launcher may put a label first.
            match line.split_once("mpitask-doctor ").and_then(|(_, words)| words.split_once(' ')) {
                Some(("ready", words)) => printed.ranks.extend(rank(words)),
                Some(("no-mpitask", host)) => printed.without_mpitask.push(host.to_owned()),
                Some(("no-probe", host)) => printed.without_probe.push(host.to_owned()),
                _ => printed.rest.push(line.to_owned()),
            }
        }
        printed
    }

    /// Whether nothing more is to be learnt by waiting.
    pub fn is_complete(&self) -> bool {
        self.ranks.first().is_some_and(|first| self.ranks.len() >= first.world_size)
            || !(self.without_mpitask.is_empty() && self.without_probe.is_empty())
    }
}

fn rank(words: &str) -> Option<ProbeRank> {
    let [host, size, has_shim, mark, limit, directory] = words.splitn(6, ' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(ProbeRank {
        host: host.to_owned(),
        world_size: size.parse().ok()?,
        has_shim: has_shim == "1",
        obstacle: Obstacle::ALL.into_iter().find(|obstacle| obstacle.mark() == mark),
        file_size_limit: limit.parse().ok()?,
        directory: directory.to_owned(),
    })
}
