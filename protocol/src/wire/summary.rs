//! An answer as it travels: a short line for each process, and each distinct part of their state once.
//!
//! The client decodes a part only if no other node has sent it, so like ranks share their books across the job.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::codec;
use crate::communicator::Communicator;
use crate::fold::{cut_histories, fold};
use crate::ids::{JobId, ObjectId, WorldRank};
use crate::level::Level;
use crate::machine::Machine;
use crate::profile::{Profile, SampledCall};
use crate::shared::{MostlyOne, Shared};
use crate::snapshot::{Activity, Books, CommonBooks, Identity, Liveness, NodeSnapshot, Process, SmallMap, Thread};
use crate::stack::Trace;
use crate::vitals::{OsThread, Queueing, Vitals};

/// So many ranks of a node may send a history that no other rank there has.
const MOST_LONE_HISTORIES: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Codec(#[from] codec::Error),
    #[error("it refers to a part that it lacks")]
    MissingPart,
}

/// The parts' bytes follow this, and then a [`ProcessLine`] for each process.
#[derive(Serialize, Deserialize)]
struct Head {
    job: JobId,
    host: String,
    taken: f64,
    level: Level,
    machine: Machine,
    part_lengths: Vec<u32>,
    books: Vec<BookParts>,
    processes: u32,
}

/// A position among the parts of one answer.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Part(u32);

/// The lists of a [`CommonBooks`], and the communicators.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct BookParts {
    lists: [Part; 14],
    communicators: Vec<(ObjectId, Part)>,
}

type Communicators = SmallMap<ObjectId, Shared<Communicator>>;
type SharedBooks = (Shared<CommonBooks>, Shared<Communicators>);

#[derive(Serialize, Deserialize)]
struct ThreadLine {
    tid: u32,
    slot: u8,
    serial: u64,
    seconds: f64,
    raising: bool,
    is_history_cut: bool,
    parts: [Part; 3],
}

#[derive(Serialize, Deserialize)]
struct SampledCallLine {
    inside: u64,
    after: u64,
    common: Part,
}

#[derive(Serialize, Deserialize)]
struct ProcessLine {
    index: u32,
    pid: u32,
    liveness: Liveness,
    trace: Option<Box<Trace>>,

    rank: Option<WorldRank>,
    local_rank: Option<u32>,
    started: f64,
    of_identity: [Part; 2],

    os_threads: MostlyOne<OsThread>,
    seconds_since_work: Option<f64>,
    queueing: Option<Queueing>,
    cpu_seconds: Option<f64>,
    resident_bytes: Option<u64>,
    of_vitals: [Part; 2],

    base: u32,
    threads: MostlyOne<ThreadLine>,
    /// Without its calls, which are the next.
    profile: Option<Box<Profile>>,
    sampled_calls: Vec<SampledCallLine>,
    /// A position in [`Head::books`].
    books: u32,
}

/// A part's type, and a hash of its bytes that is long enough to stand for them.
type PartKey = (TypeId, u128);

fn key_of<T: Any>(bytes: &[u8]) -> PartKey {
    (TypeId::of::<T>(), XxHash3_128::oneshot(bytes))
}

/// Motions and worlds are the client's own, and are not sent.
pub fn encode(snapshot: NodeSnapshot) -> Result<Vec<u8>, Error> {
    let NodeSnapshot { job, host, taken, level, mut processes, machine } = snapshot;
    let (mut parts, mut lines, count) = (PartWriter::default(), Vec::new(), processes.len() as u32);
    processes.iter_mut().for_each(|process| fold(process, level));
    if level.may_cut_histories(processes.iter().filter_map(|it| it.identity.world_size).max().unwrap_or(0)) {
        cut_lone_histories(&mut processes)?;
    }
    for process in processes {
        codec::append(&parts.line_of(process)?, &mut lines)?;
    }
    let head =
        Head { job, host, taken, level, machine, part_lengths: parts.lengths, books: parts.books, processes: count };
    Ok([codec::encode(&head)?, parts.bytes, lines].concat())
}

/// Histories are most of what unlike ranks have to send, and a diagnosis reads few. The client asks for those.
fn cut_lone_histories(processes: &mut [Process]) -> Result<(), Error> {
    if processes.len() <= MOST_LONE_HISTORIES {
        return Ok(());
    }
    let key = |process: &Process| {
        let histories = Vec::from_iter(process.books.threads.iter().map(|thread| &thread.history));
        Ok(XxHash3_128::oneshot(&codec::encode(&histories)?))
    };
    let (keys, mut holders) = (processes.iter().map(key).collect::<Result<Vec<_>, Error>>()?, HashMap::new());
    keys.iter().for_each(|key| *holders.entry(key).or_insert(0) += 1);
    let lone = processes.iter_mut().zip(&keys).filter(|(_, key)| holders[key] == 1);
    lone.skip(MOST_LONE_HISTORIES).for_each(|(process, _)| cut_histories(process));
    Ok(())
}

#[derive(Default)]
struct PartWriter {
    known: HashMap<PartKey, Part>,
    lengths: Vec<u32>,
    bytes: Vec<u8>,
    known_books: HashMap<BookParts, u32>,
    books: Vec<BookParts>,
}

impl PartWriter {
    fn add<T: Any + Serialize>(&mut self, value: &Shared<T>) -> Result<Part, Error> {
        let (start, next) = (self.bytes.len(), Part(self.lengths.len() as u32));
        codec::append(value, &mut self.bytes)?;
        let part = *self.known.entry(key_of::<T>(&self.bytes[start..])).or_insert(next);
        if part.0 == next.0 {
            self.lengths.push((self.bytes.len() - start) as u32);
        } else {
            self.bytes.truncate(start);
        }
        Ok(part)
    }

    fn add_books(&mut self, books: &Books) -> Result<u32, Error> {
        let lists = [
            self.add(&books.requests)?,
            self.add(&books.channels)?,
            self.add(&books.collectives)?,
            self.add(&books.member_counts)?,
            self.add(&books.forming)?,
            self.add(&books.epochs)?,
            self.add(&books.unflushed)?,
            self.add(&books.datatypes)?,
            self.add(&books.modules)?,
            self.add(&books.paths)?,
            self.add(&books.exit_frames)?,
            self.add(&books.violations)?,
            self.add(&books.losses)?,
            self.add(&books.traffic)?,
        ];
        let communicators = books.communicators.iter().map(|(id, comm)| Ok((*id, self.add(comm)?)));
        let parts = BookParts { lists, communicators: communicators.collect::<Result<_, Error>>()? };
        let position = *self.known_books.entry(parts.clone()).or_insert(self.books.len() as u32);
        self.books.extend((position as usize == self.books.len()).then_some(parts));
        Ok(position)
    }

    fn line_of_thread(&mut self, thread: Thread) -> Result<ThreadLine, Error> {
        let Thread { tid, slot, serial, seconds, raising, is_history_cut, activity, requests, history } = thread;
        let parts = [self.add(&activity)?, self.add(&requests)?, self.add(&history)?];
        Ok(ThreadLine { tid, slot, serial, seconds, raising, is_history_cut, parts })
    }

    fn line_of(&mut self, process: Process) -> Result<ProcessLine, Error> {
        let Process { index, pid, liveness, identity, vitals, mut books, trace, motion: _, world: _ } = process;
        let sampled = books.profile.iter_mut().flat_map(|profile| profile.calls.drain(..));
        let line =
            |SampledCall { inside, after, common }| Ok(SampledCallLine { inside, after, common: self.add(&common)? });
        let sampled_calls = sampled.map(line).collect::<Result<_, Error>>()?;
        Ok(ProcessLine {
            index,
            pid,
            liveness,
            trace,
            rank: identity.rank,
            local_rank: identity.local_rank,
            started: identity.started,
            of_identity: [self.add(&identity.library_threads)?, self.add(&identity.common)?],
            of_vitals: [self.add(&vitals.cpus)?, self.add(&vitals.common)?],
            os_threads: vitals.threads,
            seconds_since_work: vitals.seconds_since_work,
            queueing: vitals.queueing,
            cpu_seconds: vitals.cpu_seconds,
            resident_bytes: vitals.resident_bytes,
            base: books.base,
            books: self.add_books(&books)?,
            threads: books.threads.into_iter().map(|thread| self.line_of_thread(thread)).collect::<Result<_, _>>()?,
            profile: books.profile,
            sampled_calls,
        })
    }
}

type AnyPart = Arc<dyn Any + Send + Sync>;

/// Decodes the answers of one look, on any number of threads.
#[derive(Default)]
pub struct Decoder(Mutex<HashMap<PartKey, AnyPart>>);

impl Decoder {
    pub fn decode(&self, bytes: &[u8]) -> Result<NodeSnapshot, Error> {
        let (Head { job, host, taken, level, machine, part_lengths, books, processes: count }, mut rest) =
            codec::decode_first(bytes)?;
        let parts = part_lengths.into_iter().map(|length| Some((rest.split_off(..length as usize)?, None)));
        let mut parts = PartReader { decoder: self, parts: parts.collect::<Option<_>>().ok_or(Error::MissingPart)? };
        let books = books.into_iter().map(|it| parts.books_of(it)).collect::<Result<Vec<_>, _>>()?;
        // A line has a byte for each of its parts at least, which bounds a count that is damaged.
        let mut processes = Vec::with_capacity((count as usize).min(rest.len() / 16));
        for _ in 0..count {
            let line;
            (line, rest) = codec::decode_first(rest)?;
            processes.push(parts.process_of(line, &books)?);
        }
        Ok(NodeSnapshot { job, host, taken, level, processes, machine })
    }

    fn known(&self) -> MutexGuard<'_, HashMap<PartKey, AnyPart>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The value that `bytes` stand for. `make` is called if no node has had it yet.
    fn share<T: Any + Send + Sync>(
        &self,
        bytes: &[u8],
        make: impl FnOnce() -> Result<T, Error>,
    ) -> Result<AnyPart, Error> {
        let key = key_of::<T>(bytes);
        if let Some(known) = self.known().get(&key) {
            return Ok(Arc::clone(known));
        }
        let made = Arc::new(make()?);
        Ok(Arc::clone(self.known().entry(key).or_insert(made)))
    }
}

fn typed<T: Any + Send + Sync>(part: AnyPart) -> Result<Shared<T>, Error> {
    part.downcast().map(Shared).map_err(|_| Error::MissingPart)
}

struct PartReader<'a> {
    decoder: &'a Decoder,
    /// Each is decoded when a line first says of which type it is.
    parts: Vec<(&'a [u8], Option<AnyPart>)>,
}

impl PartReader<'_> {
    fn get<T: Any + Send + Sync + DeserializeOwned>(&mut self, part: Part) -> Result<Shared<T>, Error> {
        let (bytes, decoded) = self.parts.get_mut(part.0 as usize).ok_or(Error::MissingPart)?;
        let decoded = match decoded {
            Some(decoded) => decoded,
            None => decoded.insert(self.decoder.share::<T>(bytes, || Ok(codec::decode(bytes)?))?),
        };
        typed(Arc::clone(decoded))
    }

    fn books_of(&mut self, BookParts { lists: parts, communicators }: BookParts) -> Result<SharedBooks, Error> {
        let communicators = communicators.into_iter().map(|(id, part)| Ok((id, self.get(part)?)));
        let communicators: Communicators = communicators.collect::<Result<_, Error>>()?;
        let common = CommonBooks {
            requests: self.get(parts[0])?,
            channels: self.get(parts[1])?,
            collectives: self.get(parts[2])?,
            member_counts: self.get(parts[3])?,
            forming: self.get(parts[4])?,
            epochs: self.get(parts[5])?,
            unflushed: self.get(parts[6])?,
            datatypes: self.get(parts[7])?,
            modules: self.get(parts[8])?,
            paths: self.get(parts[9])?,
            exit_frames: self.get(parts[10])?,
            violations: self.get(parts[11])?,
            losses: self.get(parts[12])?,
            traffic: self.get(parts[13])?,
        };
        // Like books on other nodes are made of the very same parts.
        let address = |part: &Part| self.parts[part.0 as usize].1.as_ref().map(|it| Arc::as_ptr(it).addr());
        let of_common = codec::encode(&parts.each_ref().map(address))?;
        let of_communicators = communicators.iter().map(|(id, comm)| (id, comm.address()));
        let of_communicators = codec::encode(&Vec::from_iter(of_communicators))?;
        let common = self.decoder.share(&of_common, || Ok(common))?;
        Ok((typed(common)?, typed(self.decoder.share(&of_communicators, || Ok(communicators))?)?))
    }

    fn thread_of(
        &mut self,
        ThreadLine { tid, slot, serial, seconds, raising, is_history_cut, parts }: ThreadLine,
    ) -> Result<Thread, Error> {
        let (activity, requests, history) = (self.get(parts[0])?, self.get(parts[1])?, self.get(parts[2])?);
        Ok(Thread { tid, slot, serial, seconds, raising, is_history_cut, activity, requests, history })
    }

    fn process_of(&mut self, mut line: ProcessLine, books: &[SharedBooks]) -> Result<Process, Error> {
        if let Some(profile) = &mut line.profile {
            profile.calls = Vec::with_capacity(line.sampled_calls.len());
            for SampledCallLine { inside, after, common } in &line.sampled_calls {
                profile.calls.push(SampledCall { inside: *inside, after: *after, common: self.get(*common)? });
            }
        }
        let identity = Identity {
            rank: line.rank,
            local_rank: line.local_rank,
            started: line.started,
            library_threads: self.get(line.of_identity[0])?,
            common: self.get(line.of_identity[1])?,
        };
        let vitals = Vitals {
            threads: line.os_threads,
            seconds_since_work: line.seconds_since_work,
            queueing: line.queueing,
            cpu_seconds: line.cpu_seconds,
            resident_bytes: line.resident_bytes,
            cpus: self.get(line.of_vitals[0])?,
            common: self.get(line.of_vitals[1])?,
        };
        let mut threads: MostlyOne<Thread> = MostlyOne::new();
        for thread in line.threads {
            let mut thread = self.thread_of(thread)?;
            // Analysis tells the calls of a process's threads apart by their addresses.
            if !threads.is_empty() && thread.is_in_mpi() {
                thread.activity = Activity::clone(&thread.activity).into();
            }
            threads.push(thread);
        }
        let (common, communicators) = books.get(line.books as usize).ok_or(Error::MissingPart)?.clone();
        let books = Books { base: line.base, threads, communicators, profile: line.profile, common };
        let ProcessLine { index, pid, liveness, trace, .. } = line;
        Ok(Process { index, pid, liveness, identity, vitals, books, trace, motion: None, world: None })
    }
}
