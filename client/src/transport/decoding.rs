//! Decodes the answers of a large job on all cores, while more come in.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use mpitask_analysis::thread_count;
use mpitask_protocol::snapshot::NodeSnapshot;
use mpitask_protocol::wire::summary;

use super::ask::EncodedAnswer;
use super::reply::Failure;

/// A thread is worth starting for so many answers.
const ANSWERS_A_THREAD: usize = 16;

/// What has come of asking a daemon, and where it has answered.
pub type Outcome = (Result<NodeSnapshot, Failure>, Option<SocketAddr>);
/// With the position of its listing.
type Decoded = (usize, Outcome);
type Worker = (Sender<(usize, EncodedAnswer)>, JoinHandle<()>);

pub struct DecodingThreads {
    shared: Arc<summary::Decoder>,
    workers: Vec<Worker>,
    decoded: (Sender<Decoded>, Receiver<Decoded>),
    added: usize,
}

fn decode((position, answer): (usize, EncodedAnswer), shared: &summary::Decoder, results: &Sender<Decoded>) {
    _ = results.send((position, (answer.decode(shared), answer.address)));
}

impl DecodingThreads {
    pub fn new(answers: usize) -> Self {
        let (shared, decoded) = (Arc::<summary::Decoder>::default(), channel());
        let start = |_| {
            let ((sender, receiver), shared, results) = (channel(), Arc::clone(&shared), decoded.0.clone());
            let work = move || receiver.into_iter().for_each(|answer| decode(answer, &shared, &results));
            Some((sender, thread::Builder::new().spawn(work).ok()?))
        };
        // If one is enough, the caller decodes.
        let threads = Some(thread_count(answers / ANSWERS_A_THREAD)).filter(|count| *count > 1).unwrap_or(0);
        Self { workers: (0..threads).map_while(start).collect(), shared, decoded, added: 0 }
    }

    /// Gives what has been decoded meanwhile.
    pub fn add(&mut self, position: usize, answer: EncodedAnswer) -> impl Iterator<Item = Decoded> {
        self.added += 1;
        match self.added.checked_rem(self.workers.len()) {
            Some(turn) => _ = self.workers[turn].0.send((position, answer)),
            None => decode((position, answer), &self.shared, &self.decoded.0),
        }
        self.decoded.1.try_iter()
    }

    /// Gives the rest.
    pub fn finish(self) -> Vec<Decoded> {
        let threads: Vec<_> = self.workers.into_iter().map(|(_, thread)| thread).collect();
        threads.into_iter().for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        self.decoded.1.try_iter().collect()
    }
}
