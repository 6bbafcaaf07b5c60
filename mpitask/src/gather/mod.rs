//! Finds the user's daemons and asks them all at once.

mod ask;
mod examine;
mod replace;

use std::io;

use anyhow::{Context, Result};
use mpitask_agentd::directory::{Entry, Place, StateDirectory};
use mpitask_analysis::Node;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::saved::Silent;
use mpitask_protocol::snapshot::NodeSnapshot;
use mpitask_protocol::wire::Query;
use tokio::task::JoinSet;

pub use self::examine::{examine, examine_until_settled};
use crate::picture::Picture;

type Answer = (Entry, io::Result<NodeSnapshot>);

pub fn gather(directory: &StateDirectory, query: Query) -> Result<Picture> {
    gather_some(directory, query, &|_| true)
}

pub fn gather_some(directory: &StateDirectory, query: Query, is_wanted: &dyn Fn(JobId) -> bool) -> Result<Picture> {
    let here = Place::here()?;
    let mut entries = directory.entries().with_context(|| format!("cannot read {}", directory.path().display()))?;
    entries.retain(|entry| is_wanted(entry.job));
    let (local, remote): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| entry.place == here);

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let is_gone = |(_, answer): &Answer| answer.as_ref().is_err_and(ask::is_gone);
    let (gone, mut answers): (Vec<_>, Vec<_>) = runtime.block_on(ask_all(local, query)).into_iter().partition(is_gone);
    if !gone.is_empty() {
        let replaced = replace::lost_daemons(directory, gone.into_iter().map(|(entry, _)| entry).collect());
        answers.extend(runtime.block_on(ask_all(replaced, query)).into_iter().filter(|answer| !is_gone(answer)));
    }
    answers.retain(|(_, answer)| !answer.as_ref().is_ok_and(|snapshot| snapshot.processes.is_empty()));
    answers.sort_by(|a, b| age(a).total_cmp(&age(b)));

    let (beyond, elsewhere): (Vec<_>, Vec<_>) =
        remote.into_iter().partition(|entry| answers.iter().any(|(local, _)| local.job == entry.job));
    answers.extend(
        beyond.into_iter().map(|entry| (entry, Err(io::Error::other("it is another host; run mpitask there")))),
    );

    let ids = directory.node_ids(&answers.iter().map(|(entry, _)| entry).collect::<Vec<_>>());
    let mut picture = Picture { this_host: here.host, nodes: Vec::new(), silent: Vec::new(), elsewhere, is_live: true };
    for (id, (entry, answer)) in ids.into_iter().zip(answers) {
        match answer {
            Ok(snapshot) => picture.nodes.push(Node { id, snapshot }),
            Err(error) => picture.silent.push(Silent {
                node: id,
                job: entry.job,
                host: entry.place.host,
                reason: error.to_string(),
            }),
        }
    }
    Ok(picture)
}

/// When the job started here. Older jobs get the lower node ids.
fn age((_, answer): &Answer) -> f64 {
    let processes = answer.iter().flat_map(|snapshot| &snapshot.processes);
    processes.map(|process| process.identity.started).fold(f64::INFINITY, f64::min)
}

async fn ask_all(entries: Vec<Entry>, query: Query) -> Vec<Answer> {
    let ask = |entry: Entry| async move {
        let answer = ask::snapshot(entry.key, query).await;
        (entry, answer)
    };
    entries.into_iter().map(ask).collect::<JoinSet<_>>().join_all().await
}
