//! `mpitask profile --for`.

use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::Result;
use mpitask_client::{Cluster, ClusterSnapshot};
use mpitask_protocol::fingerprint;
use mpitask_protocol::level::Level;
use mpitask_protocol::wire::{ProfileWindow, Query};

use crate::remembered::{Remembered, pause_after};

/// A daemon forgets a window a minute after it has closed.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// The jobs that run now, over the next `time`, or until they have ended.
pub fn gather(mut cluster: Cluster, wanted: Option<&str>, time: Duration) -> Result<ClusterSnapshot> {
    let id = fingerprint((std::process::id(), UNIX_EPOCH.elapsed().unwrap_or_default()));
    let query = Query { window: Some(ProfileWindow { id, seconds: time.as_secs_f32() }), ..Level::Profile.into() };
    cluster.connect()?;
    let mut asked = Instant::now();
    let mut snapshot = cluster.gather(query, &|_| true)?;
    snapshot.require(wanted)?;
    let (jobs, end, mut remembered) = (snapshot.job_ids(), Instant::now() + time, Remembered::default());
    while !snapshot.nodes.is_empty() && asked < end {
        remembered.add(snapshot.nodes.drain(..).map(|node| node.snapshot));
        let pause = pause_after(asked.elapsed()).min(LONGEST_PAUSE);
        std::thread::sleep(pause.min(end.saturating_duration_since(Instant::now())));
        asked = Instant::now();
        snapshot = cluster.gather(query, &|job| jobs.contains(&job))?;
    }
    remembered.complete(&mut snapshot.nodes, &snapshot.silent);
    Ok(snapshot)
}
