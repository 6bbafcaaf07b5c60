//! Puts a query to the daemons, directly or through a gateway.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use mpitask_protocol::wire::Query;
use mpitask_statedir::listing::Listing;
use mpitask_statedir::{DaemonId, HostId, StateDirectory};

use super::ask::EncodedAnswer;
use super::decoding::{DecodingThreads, Outcome};
use super::direct::Direct;
use super::gateway::client::Gateway;
use super::progress::Progress;
use super::reply::Failure;
use super::via::Via;
use crate::backoff::Backoff;

/// A node that has used up its time is not asked again so soon. One command then waits for that node only once.
const SILENCE_HOLDS: Duration = Duration::from_millis(1500);
const SLOW: Duration = Duration::from_secs(1);

pub struct Route {
    directory: StateDirectory,
    here: HostId,
    direct: Direct,
    via: Option<Via>,
    /// `None` until the gateway is first needed; then running, or why not.
    gateway: Option<Result<Gateway, String>>,
    restarts: Backoff,
    silences: HashMap<DaemonId, (Instant, Failure)>,
    pub progress: Arc<Progress>,
}

impl Route {
    pub fn new(directory: &StateDirectory, here: &HostId, via: Option<Via>) -> Self {
        let direct = Direct::new(directory.clone(), here.clone());
        let (gateway, restarts, silences, progress) = Default::default();
        Self { directory: directory.clone(), here: here.clone(), direct, via, gateway, restarts, silences, progress }
    }

    /// Whether some node has just used up its time.
    pub fn has_waited(&self) -> bool {
        !self.silences.is_empty()
    }

    pub fn via(&self) -> Option<&Via> {
        self.via.as_ref()
    }

    /// Starts the gateway, if one is wanted and none runs. Only the first time may ssh ask for a password.
    pub async fn open(&mut self) -> Result<()> {
        if let Some(via) = self.via.as_ref().filter(|_| !matches!(self.gateway, Some(Ok(_))) && self.restarts.is_due())
        {
            let started = Gateway::start(via, &self.directory, self.gateway.is_none()).await;
            self.gateway = Some(started.map_err(|error| format!("{error:#}")));
        }
        if let Some(Err(why)) = &self.gateway { Err(anyhow!("{why}")) } else { Ok(()) }
    }

    pub async fn close(&mut self) {
        if let Some(Ok(gateway)) = self.gateway.take() {
            gateway.close().await;
        }
    }

    /// Gives `take` one outcome for each of `listings`, as they come, with its position.
    pub async fn ask(&mut self, listings: &[&Listing], query: Query, mut take: impl FnMut(usize, Outcome)) {
        self.silences.retain(|_, (since, _)| since.elapsed() < SILENCE_HOLDS);
        let (mut relayed, mut direct) = (Vec::new(), Vec::new());
        for (position, Listing { daemon, .. }) in listings.iter().enumerate() {
            match self.silences.get(daemon) {
                Some((_, failure)) => take(position, (Err(failure.clone()), None)),
                None if self.via.is_some() && daemon.host != self.here => relayed.push(position),
                None => direct.push(position),
            }
        }
        let those = |positions: &[usize]| positions.iter().map(|position| listings[*position]).collect::<Vec<_>>();
        let mut unheard: BTreeSet<usize> = relayed.iter().chain(&direct).copied().collect();

        let (started, mut slow, mut decoder) = (Instant::now(), Vec::new(), DecodingThreads::new(listings.len()));
        self.progress.begin(unheard.len());
        let mut hear = |position: usize, answer: Result<EncodedAnswer, Failure>| match answer {
            _ if !unheard.remove(&position) => {}
            Ok(answer) => {
                decoder.add(position, answer).for_each(|(position, outcome)| take(position, outcome));
                self.progress.count_answer();
            }
            Err(failure) => {
                slow.extend((started.elapsed() > SLOW).then(|| (position, failure.clone())));
                take(position, (Err(failure), None));
            }
        };
        self.direct.ask_all(&those(&direct), query, |at, answer| hear(direct[at], answer)).await;
        if let Some(Ok(gateway)) = self.gateway.as_mut().filter(|_| !relayed.is_empty())
            && let Err(error) = gateway.ask_all(&those(&relayed), query, |at, answer| hear(relayed[at], answer)).await
            && let Some(Ok(failed)) = self.gateway.take()
        {
            self.gateway = Some(Err(format!("{:#}", failed.explain(error).await)));
        }
        self.progress.end();
        decoder.finish().into_iter().for_each(|(position, outcome)| take(position, outcome));
        let now = Instant::now();
        self.silences
            .extend(slow.into_iter().map(|(position, failure)| (listings[position].daemon.clone(), (now, failure))));

        let unasked = if let Some(Err(why)) = &self.gateway { why } else { "it was not asked" };
        unheard.into_iter().for_each(|position| take(position, (Err(Failure::Other(unasked.to_owned())), None)));
    }
}
