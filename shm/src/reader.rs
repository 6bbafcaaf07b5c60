//! Reads a region into [`Books`], while the rank goes on writing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use mpitask_protocol::abi::Abi;
use mpitask_protocol::datatype::{Constructor, TypeRef};
use mpitask_protocol::ids::ObjectId;
use mpitask_protocol::level::{Level, Topic};
use mpitask_protocol::profile::Profile;
use mpitask_protocol::snapshot::{
    Activity, Books, Call, Identity, Loss, PastCall, Poll, Request, RequestState, Thread,
};

use crate::call::{RawCall, RawId};
use crate::objects::{ALWAYS_SENT, IS_COMMUNICATOR, Object};
use crate::region::{COUNTED_LOSSES, Region, used};
use crate::requests::SeenRequest;
use crate::threads::{Pulse, ThreadSlot};

/// How often a read is repeated because the thread moved on meanwhile.
const ATTEMPTS: usize = 8;

/// What only someone with a clock can say about a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Timing {
    pub seconds: f64,
    /// Its polls are still going on.
    pub polling: bool,
    /// The share of recent looks that found it inside a call.
    pub inside: f32,
}

struct SeenThread {
    slot: usize,
    /// The serial numbers of the calls in `thread.activity`.
    serials: std::ops::Range<u64>,
    thread: Thread,
}

impl Region {
    pub fn identity(&self) -> Option<Identity> {
        self.identity.read(self, |_| true)
    }

    /// `timing` is asked about each thread, by the number of its slot.
    pub fn books(&self, abi: Abi, level: Level, mut timing: impl FnMut(usize, Pulse) -> Timing) -> Books {
        let mut books = Books::default();
        for (loss, count) in COUNTED_LOSSES.into_iter().zip(&self.losses) {
            books.losses.extend(Some((loss, count.load(Relaxed))).filter(|(_, count)| *count > 0));
        }
        let mut threads = Vec::new();
        for (number, slot) in self.threads().iter().enumerate().filter(|(_, slot)| slot.pulse().tid != 0) {
            let mut read = |_| read_thread(number, slot, abi, &mut timing);
            let before = slot.pulse().serial;
            threads.push((0..ATTEMPTS).find_map(&mut read).unwrap_or_else(|| {
                // A thread that outruns the reader is busy; one that stands still should be readable.
                let pulse = slot.pulse();
                if pulse.serial == before && pulse.streak.is_none() {
                    books.losses.insert(Loss::Damage, 1);
                }
                seen_thread(number, pulse, 0..0, Activity::Outside, 0.0)
            }));
        }
        self.add_requests(&mut books, &mut threads, abi, level);
        if level.includes(Topic::History) {
            for SeenThread { slot, thread, .. } in &mut threads {
                *thread.history = history(&self.threads()[*slot], thread.serial, abi);
            }
        }
        if level.includes(Topic::Messages) {
            *books.channels = self.read_channels(abi);
        }
        *books.traffic = level.includes(Topic::Traffic).then(|| self.read_traffic());
        if level.includes(Topic::Windows) {
            (*books.epochs, *books.unflushed) = self.read_windows(abi);
        }
        books.threads = threads.into_iter().map(|seen| seen.thread).collect();
        if level.includes(Topic::Evidence) {
            books.violations = self.violations.read(self, |_| true).unwrap_or_default();
        }
        self.add_objects(&mut books, abi, level);
        self.resolve_sites(&mut books);
        // Other ranks may cite calls that this one has forgotten.
        if level.includes(Topic::Evidence) && self.identity().is_some_and(|identity| identity.checking.is_some()) {
            *books.paths = self.all_paths();
        }
        if level.includes(Topic::Evidence) {
            *books.member_counts = self.read_member_counts();
            books.forming = self.forming.read(self, |_| true).unwrap_or_default();
            *books.exit_frames = self.read_exit_frames();
        }
        if level.includes(Topic::Modules) {
            let cells = used(&self.modules, &self.modules_used);
            books.modules = cells.iter().filter_map(|cell| cell.read(self, |_| true)).collect();
        }
        if self.annex().take_exhaustion() {
            // A record that could not be mapped has looked damaged.
            books.losses.remove(&Loss::Damage);
            books.losses.insert(Loss::Unread, 1);
        }
        books
    }

    /// Adds a profile whose sites are as the rank has written them, with the communicators that it refers to.
    pub(crate) fn add_profile(&self, books: &mut Books, mut profile: Profile) {
        for id in profile.calls.iter().filter_map(|call| call.partners.communicator()) {
            if !books.communicators.contains_key(&id)
                && let Some(Object::Communicator(mut communicator)) = self.object(RawId(id.0))
            {
                self.resolve_origins(&mut communicator.origin);
                books.communicators.insert(id, communicator.into());
            }
        }
        self.resolve_origins(profile.origins_mut());
        books.profile = Some(Box::new(profile));
    }

    fn is_damaged(&self, id: RawId) -> bool {
        id.slot().and_then(|slot| self.object_slot(slot)).is_some_and(|slot| slot.record.is_damaged(self))
    }

    fn add_requests(&self, books: &mut Books, threads: &mut [SeenThread], abi: Abi, level: Level) {
        let wants_all = level.includes(Topic::Messages);
        let takes_requests = |call: &Call| call.function.spec().takes_requests();
        if !wants_all && !threads.iter().flat_map(|seen| seen.thread.activity.calls()).any(takes_requests) {
            return;
        }
        let mut requests: Vec<SeenRequest> =
            self.requests.occupied(self.annex()).filter_map(|slot| slot.read()).collect();
        // For its row, it matters only whether a call waits for one request or for several.
        let most = if wants_all { usize::MAX } else { 2 };
        requests.retain(|request| wants_all || request.state.is_active());
        requests.sort_unstable_by_key(|request| (request.maker.thread(), request.maker));
        for SeenRequest { call, state, ordinal, waiter, .. } in requests {
            let waiter = self.call_of(waiter);
            let waits = |seen: &&mut SeenThread| {
                seen.slot == usize::from(waiter.thread())
                    && seen.serials.contains(&waiter.serial())
                    && seen.thread.requests.len() < most
            };
            let waiting =
                threads.iter_mut().find(waits).map(|seen| seen.thread.requests.push(books.requests.len() as u32));
            if waiting.is_some() || wants_all {
                let ordinal = if call.function.spec().numbers_its_request() { ordinal } else { 0 };
                books.requests.push(Request { call: call.interpret(abi), state, ordinal });
            }
        }
        let freed = self.threads().iter().filter(|_| wants_all).flat_map(ThreadSlot::freed);
        let state = RequestState::Freed;
        books.requests.extend(freed.map(|call| Request { call: call.interpret(abi), state, ordinal: 0 }));
    }

    fn add_objects(&self, books: &mut Books, abi: Abi, level: Level) {
        // A rank that lacks a communicator has forgotten its messages too, so matching needs them all.
        let sent = if level.includes(Topic::Messages) { IS_COMMUNICATOR } else { ALWAYS_SENT };
        let derived = |datatype| match datatype {
            TypeRef::Derived(id) => Some(id),
            _ => None,
        };
        let slots = self.objects.first(self.annex(), self.objects_used.load(Acquire) as usize);
        let labels = slots.filter_map(|slot| slot.record.label());
        let mut wanted: Vec<ObjectId> =
            labels.filter(|label| label & sent != 0).map(|label| ObjectId(label as u32)).collect();
        if level.includes(Topic::Collectives) {
            let log = |id: ObjectId| Some((id, self.collective_log(RawId(id.0))?.read(RawId(id.0), abi)));
            let comms: BTreeSet<ObjectId> = books.calls().filter_map(|call| call.comm).chain(wanted.clone()).collect();
            books.collectives = comms.into_iter().filter_map(log).filter(|(_, log)| log.count > 0).collect();
        }
        wanted.extend(books.calls().flat_map(|call| call.datatypes().filter_map(derived).chain(call.comm)));

        let (mut communicators, mut datatypes) = (BTreeMap::new(), BTreeMap::new());
        while let Some(id) = wanted.pop() {
            if communicators.contains_key(&id) || datatypes.contains_key(&id) {
                continue;
            }
            match self.object(RawId(id.0)) {
                Some(Object::Communicator(mut communicator)) => {
                    self.add_epoch_counts(RawId(id.0), &mut communicator);
                    communicators.insert(id, communicator.into());
                }
                Some(Object::Datatype(mut datatype)) => {
                    if !level.includes(Topic::Definitions) {
                        (datatype.constructor, datatype.components) = (Constructor::Opaque, Vec::new());
                    }
                    wanted.extend(datatype.components.iter().copied().filter_map(derived));
                    datatypes.insert(id, datatype);
                }
                None if self.is_damaged(RawId(id.0)) => {
                    books.losses.insert(Loss::Damage, 1);
                }
                None => {}
            }
        }
        (books.communicators, books.datatypes) = (communicators.into_iter().collect(), datatypes.into_iter().collect());
    }
}

fn read_thread(
    number: usize,
    slot: &ThreadSlot,
    abi: Abi,
    timing: &mut impl FnMut(usize, Pulse) -> Timing,
) -> Option<SeenThread> {
    let pulse = slot.pulse();
    // Copied before the clock is asked, while the entry is still fresh.
    let current = if pulse.inside { Some(slot.call(pulse.serial)?) } else { None };
    let Timing { seconds, polling, inside } = timing(number, pulse);
    let (serials, activity) = match (pulse.streak.filter(|_| polling), current) {
        (Some(streak), _) => {
            let poll = |serial| {
                Some(Poll { call: slot.call(serial)?.interpret(abi), failures: slot.failures(serial).load(Relaxed) })
            };
            let polls = streak.serials().map(poll).collect::<Option<_>>()?;
            (streak.serials(), Activity::Polling { polls, more: streak.more, inside })
        }
        (None, Some(call)) => (pulse.serial..pulse.serial + 1, Activity::Inside(call.interpret(abi))),
        (None, None) => (0..0, Activity::Outside),
    };
    let mut seen = seen_thread(number, pulse, serials, activity, seconds);
    seen.thread.raising = slot.is_raising();
    Some(seen)
}

fn history(slot: &ThreadSlot, current: u64, abi: Abi) -> Vec<PastCall> {
    let pulse = slot.pulse();
    let past = |(serial, call): (u64, RawCall)| PastCall {
        position: serial.wrapping_sub(current) as i64,
        call: call.interpret(abi),
        failures: if call.function.spec().polls() { slot.failures(serial).load(Relaxed) } else { 0 },
        inside: pulse.inside && pulse.serial == serial,
    };
    slot.history().into_iter().map(past).collect()
}

fn seen_thread(
    slot: usize,
    pulse: Pulse,
    serials: std::ops::Range<u64>,
    activity: Activity,
    seconds: f64,
) -> SeenThread {
    let serial = pulse.streak.map_or(pulse.serial, |streak| streak.first);
    SeenThread {
        slot,
        serials,
        thread: Thread {
            tid: pulse.tid,
            slot: slot as u8,
            serial,
            activity: activity.into(),
            seconds,
            requests: Default::default(),
            history: Default::default(),
            raising: false,
            is_history_cut: false,
        },
    }
}
