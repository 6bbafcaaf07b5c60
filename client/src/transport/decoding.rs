//! Decodes the answers of a large job on all cores, while more come in.

use std::net::SocketAddr;
use std::sync::mpsc::{Sender, channel};
use std::thread::{self, JoinHandle};

use mpitask_protocol::snapshot::NodeSnapshot;

use super::ask::EncodedAnswer;
use super::reply::Failure;

/// A thread is worth starting for so many answers.
const ANSWERS_A_THREAD: usize = 16;
/// A login node has many cores, and many users.
const MOST_THREADS: usize = 16;

/// With the position of its listing.
type Decoded = (usize, (Result<NodeSnapshot, Failure>, Option<SocketAddr>));
type Worker = (Sender<(usize, EncodedAnswer)>, JoinHandle<Vec<Decoded>>);

pub struct Decoder {
    workers: Vec<Worker>,
    decoded: Vec<Decoded>,
}

fn decode((position, answer): (usize, EncodedAnswer)) -> Decoded {
    (position, (answer.decode(), answer.address))
}

impl Decoder {
    pub fn new(answers: usize) -> Self {
        let start = |_| {
            let (sender, receiver) = channel();
            Some((sender, thread::Builder::new().spawn(|| receiver.into_iter().map(decode).collect()).ok()?))
        };
        let cores = || thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let threads =
            Some(answers / ANSWERS_A_THREAD).filter(|wanted| *wanted > 1).map_or(0, |wanted| wanted.min(cores()));
        Self { workers: (0..threads).map_while(start).collect(), decoded: Vec::new() }
    }

    pub fn add(&mut self, position: usize, answer: EncodedAnswer) {
        match position.checked_rem(self.workers.len()) {
            Some(turn) => _ = self.workers[turn].0.send((position, answer)),
            None => self.decoded.push(decode((position, answer))),
        }
    }

    pub fn finish(self) -> impl Iterator<Item = Decoded> {
        let threads: Vec<_> = self.workers.into_iter().map(|(_, thread)| thread).collect();
        let results = |thread: JoinHandle<_>| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        threads.into_iter().flat_map(results).chain(self.decoded)
    }
}
