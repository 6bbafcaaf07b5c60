//! Keeps the node's state for `--last`.
//!
//! A launcher kills all ranks moments after one has ended, and a scheduler then kills the daemons of all nodes. So a rank that
//! is about to end waits until every node is written. Against a kill without notice, a node is also written beforehand: when
//! it has stood still, and before the time limit.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use log::error;
use mpitask_host::tracer;
use mpitask_protocol::snapshot::NodeSnapshot;
use mpitask_protocol::vitals::{ExitStatus, Forewarning};
use mpitask_protocol::wire::{LastWords, Occasion};
use mpitask_statedir::kept::KeptNode;
use mpitask_statedir::{DaemonId, StateDirectory};
use nix::libc::SIGTERM;
use tokio::sync::{Mutex, OnceCell, watch};
use tokio::task::{spawn_blocking, spawn_local};
use tokio::time::{sleep, timeout};

use crate::errands::Errands;
use crate::ranks::Ranks;

/// A node is first written when it has stood still for so long, and from then on only when it has for `STILLNESS_GROWTH` times
/// as long as the time before. So a job with long quiet phases writes a few times in all.
const FIRST_STILLNESS: Duration = Duration::from_secs(10);
const STILLNESS_GROWTH: u32 = 3;
/// A precaution stands for at least so long: the kill that it is for may be on its way.
const LEAST_STANDING: Duration = Duration::from_secs(2);
/// How many dying ranks have their stacks taken. A fault often hits all ranks alike.
const MOST_STACKS: usize = 4;
/// A scheduler's SIGTERM reaches the daemon and the ranks within this time of one another.
const SIGNAL_SPREAD: Duration = Duration::from_millis(50);
/// A node that has lost the claim to alert the others waits so long for its own alert, and then a moment for theirs.
const ALERT_TIME: Duration = Duration::from_secs(2);
const ALERT_SPREAD: Duration = Duration::from_millis(200);

/// Lets requests that come during a piece of work share the next one.
#[derive(Default)]
struct Batch {
    requests: Cell<u64>,
    served: Mutex<u64>,
}

impl Batch {
    async fn run(&self, work: impl Future<Output = ()>) {
        let request = self.requests.replace(self.requests.get() + 1);
        let mut served = self.served.lock().await;
        if *served <= request {
            *served = self.requests.get();
            work.await;
        }
    }
}

pub struct Keeper {
    ranks: Rc<RefCell<Ranks>>,
    files: KeptNode,
    errands: Errands,
    /// A scheduler may kill the daemon along with the ranks.
    pub is_scheduled: bool,
    /// The gravest occasion so far, and when it last came.
    kept: Cell<Option<(Occasion, Instant)>>,
    writes: Batch,
    look_ups: Batch,
    /// How many ranks had ended at the latest write.
    ends_written: Cell<usize>,
    stacks_taken: Cell<usize>,
    stillness_wanted: Cell<Duration>,
    is_terminated: Cell<bool>,
    /// The gravest occasion that another node has told of.
    heard: watch::Sender<Option<Occasion>>,
    death_alert: OnceCell<()>,
    /// Of the first MPI error since the job was last seen to go on.
    error_alert: RefCell<Option<Rc<OnceCell<()>>>>,
}

impl Keeper {
    pub fn new(ranks: Rc<RefCell<Ranks>>, directory: &StateDirectory, daemon: &DaemonId, is_scheduled: bool) -> Self {
        Self {
            ranks,
            files: KeptNode::new(directory, daemon),
            errands: Errands::new(daemon),
            is_scheduled,
            kept: Cell::new(None),
            writes: Batch::default(),
            look_ups: Batch::default(),
            ends_written: Cell::new(0),
            stacks_taken: Cell::new(0),
            stillness_wanted: Cell::new(FIRST_STILLNESS),
            is_terminated: Cell::new(false),
            heard: watch::Sender::new(None),
            death_alert: OnceCell::new(),
            error_alert: RefCell::default(),
        }
    }

    fn occasion(&self) -> Option<Occasion> {
        self.kept.get().map(|(occasion, _)| occasion)
    }

    /// Another thread writes, since the directory may hang while ranks live.
    async fn write(&self, occasion: Occasion) {
        self.kept.set(Some((self.occasion().map_or(occasion, |earlier| earlier.max(occasion)), Instant::now())));
        let write = async {
            let (snapshot, files): (NodeSnapshot, _) = (self.ranks.borrow_mut().for_keeping(), self.files.clone());
            self.ends_written.set(self.ranks.borrow().ends());
            if let Ok(Err(error)) = spawn_blocking(move || files.write(&snapshot)).await {
                error!("cannot keep the crash in {}: {error}", self.files.folder().display());
            }
        };
        self.writes.run(write).await;
    }

    async fn add_lines(&self) {
        self.look_ups.run(self.errands.keep_lines(self.occasion() != Some(Occasion::Death))).await;
    }

    async fn keep(&self, occasion: Occasion) {
        self.write(occasion).await;
        self.add_lines().await;
    }

    async fn remove(&self) {
        // Nothing may be written meanwhile.
        let _turns = (self.writes.served.lock().await, self.look_ups.served.lock().await);
        if self.kept.get().is_none() {
            self.ranks.borrow_mut().forget_forewarnings();
            self.error_alert.take();
            self.heard.send_replace(None);
            let files = self.files.clone();
            let _ = spawn_blocking(move || files.remove()).await;
        }
    }

    /// Has the job's other nodes written, unless another node sees to that.
    async fn alert_others(&self, occasion: Occasion) {
        if self.ranks.borrow().is_whole_job() || *self.heard.borrow() >= Some(occasion) {
            return;
        }
        let files = self.files.clone();
        if spawn_blocking(move || files.claim_alert(occasion)).await.unwrap_or(true) {
            return self.errands.alert(occasion).await;
        }
        let _ = timeout(ALERT_TIME, self.heard.subscribe().wait_for(|heard| *heard >= Some(occasion))).await;
        sleep(ALERT_SPREAD).await;
    }

    async fn alert_of_death(&self) {
        self.death_alert.get_or_init(|| self.alert_others(Occasion::Death)).await;
    }

    /// Another node has asked for this.
    pub async fn hear_alert(&self, occasion: Occasion) {
        match occasion {
            Occasion::Precaution => _ = self.ranks.borrow_mut().forewarn(Forewarning::AnotherErred, None),
            Occasion::Notice => {}
            Occasion::Death => _ = self.ranks.borrow_mut().forewarn(Forewarning::AnotherEnded, None),
        }
        self.heard.send_modify(|heard| *heard = (*heard).max(Some(occasion)));
        self.keep(occasion).await;
    }

    /// Returns when the rank may go on.
    pub async fn hear_last_words(&self, pid: u32, words: LastWords) {
        let (status, tid) = match words {
            LastWords::Signal { number, tid } => (Some(ExitStatus::Signal(number)), Some(tid)),
            LastWords::Exit { status } => (Some(ExitStatus::Code(status)), None),
            LastWords::Abort => (None, None),
            LastWords::Error => {
                let first = || {
                    self.ranks.borrow_mut().forewarn(Forewarning::AnotherErred, Some(pid));
                    Rc::default()
                };
                let once = Rc::clone(self.error_alert.borrow_mut().get_or_insert_with(first));
                let alert = once.get_or_init(|| self.alert_others(Occasion::Precaution));
                tokio::join!(self.keep(Occasion::Precaution), alert);
                return;
            }
        };
        let Some(mut target) = self.ranks.borrow_mut().doom(pid, status) else { return };
        let is_sigterm = status == Some(ExitStatus::Signal(SIGTERM as u8));
        let own_node = async {
            self.write(Occasion::Death).await;
            // The books say where a terminated rank is, unless it is outside MPI.
            let wants_stack = tid.is_some_and(|tid| !is_sigterm || !target.in_mpi.contains(&tid));
            if wants_stack && self.stacks_taken.replace(self.stacks_taken.get() + 1) < MOST_STACKS {
                target.dying = tid;
                let traced = tracer::trace(&[target]).await;
                self.ranks.borrow_mut().last_stacks.extend(traced);
                self.write(Occasion::Death).await;
            }
            self.add_lines().await;
        };
        let other_nodes = async {
            if is_sigterm && !self.is_terminated.get() {
                sleep(SIGNAL_SPREAD).await;
            }
            // The scheduler tells each node itself.
            if !self.is_terminated.get() {
                self.alert_of_death().await;
            }
        };
        tokio::join!(own_node, other_nodes);
        self.forewarn_own_ranks().await;
    }

    /// From now on, a rank's end may be the launcher's answer to another's. The file must say so, even if that end is never seen.
    async fn forewarn_own_ranks(&self) {
        if self.ranks.borrow_mut().forewarn(Forewarning::AnotherEnded, None) && self.is_scheduled {
            self.write(Occasion::Death).await;
        }
    }

    /// A scheduler signals the daemon along with the ranks, and may kill it a few milliseconds later.
    pub async fn hear_termination(&self) {
        self.is_terminated.set(true);
        self.ranks.borrow_mut().forewarn(Forewarning::Terminated, None);
        self.keep(Occasion::Notice).await;
    }

    /// Does what has become due, without waiting for it.
    pub fn look(self: &Rc<Self>) {
        let (this, ranks) = (Rc::clone(self), self.ranks.borrow());
        let stillness = ranks.stillness().filter(|_| self.is_scheduled);
        let is_outdated = |(occasion, at): (Occasion, Instant)| {
            occasion == Occasion::Precaution && at.elapsed() > LEAST_STANDING.max(stillness.unwrap_or_default())
        };
        if self.occasion() != Some(Occasion::Death) && ranks.has_unannounced_crash() {
            self.kept.set(Some((Occasion::Death, Instant::now())));
            spawn_local(async move {
                tokio::join!(this.keep(Occasion::Death), this.alert_of_death());
                this.forewarn_own_ranks().await;
            });
        } else if let Some(stillness) = stillness.filter(|stillness| *stillness >= self.stillness_wanted.get()) {
            // Reading debug information is not worth it for a short pause.
            let is_first = self.stillness_wanted.replace(stillness * STILLNESS_GROWTH) == FIRST_STILLNESS;
            spawn_local(async move {
                if is_first { this.write(Occasion::Precaution).await } else { this.keep(Occasion::Precaution).await }
            });
        } else if stillness.is_some() && self.kept.get().is_some_and(is_outdated) {
            self.kept.set(None);
            spawn_local(async move { this.remove().await });
        }
    }

    /// For the daemon of rank 0: has all nodes written shortly before Slurm's time limit.
    pub async fn await_time_limit(&self, slurm_job: u32) {
        /// Slurm is not asked about a shorter job.
        const FIRST_QUESTION: Duration = Duration::from_secs(10);
        const LONGEST_TRUST: Duration = Duration::from_secs(3600);
        const NOTICE: Duration = Duration::from_secs(10);
        let (mut pause, mut is_kept) = (FIRST_QUESTION, false);
        loop {
            sleep(pause).await;
            let left = self.errands.time_left(slurm_job).await.unwrap_or(Duration::MAX);
            let is_near = left <= NOTICE * 3 / 2;
            if !std::mem::replace(&mut is_kept, is_near) && is_near {
                let alert = async {
                    if !self.ranks.borrow().is_whole_job() {
                        self.errands.alert(Occasion::Notice).await
                    }
                };
                tokio::join!(self.keep(Occasion::Notice), alert);
            }
            // The limit may yet be raised.
            pause = if is_near { LONGEST_TRUST / 12 } else { (left - NOTICE).min(LONGEST_TRUST) };
        }
    }

    /// All ranks have ended.
    pub async fn finish(&self) {
        let (has_crashed, ends) = (self.ranks.borrow().has_crashed(), self.ranks.borrow().ends());
        if has_crashed || self.occasion() == Some(Occasion::Death) {
            let is_current = self.occasion() == Some(Occasion::Death) && self.ends_written.get() == ends;
            let own_node = async {
                if is_current {
                    drop((self.writes.served.lock().await, self.look_ups.served.lock().await));
                } else {
                    self.keep(Occasion::Death).await;
                }
            };
            tokio::join!(own_node, async {
                if !self.is_terminated.get() {
                    self.alert_of_death().await
                }
            });
        } else if self.kept.take().is_some() {
            self.remove().await;
        }
    }
}
