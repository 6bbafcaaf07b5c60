//! The writer of what changes rarely: the rank's identity, modules, communicators and datatypes.
//!
//! An object outlives its handle for as long as a request, a remembered call or another datatype
//! refers to it. The hot path keeps no reference counts; a sweep now and then finds what is unused.

use std::sync::atomic::Ordering::Release;

use mpitask_protocol::datatype::{Datatype, TypeRef};
use mpitask_protocol::snapshot::{Call, FormingGroup, Identity, Loss, Module};
use mpitask_protocol::violation::Violation;

use crate::arena::{Allocator, Extent};
use crate::call::RawId;
use crate::objects::Object;
use crate::region::{OBJECTS, Region};

/// How many more bytes freed objects may hold before the next sweep: so many, and so many for each slot that a sweep looks at.
const SWEEP_BYTES: usize = 32 << 10;
const SWEEP_BYTES_A_SLOT: usize = 24;
/// A sweep looks again at the objects that the last one kept. So it waits for as many new ones and so many more, or for so many bytes.
const SWEEP_OBJECTS: usize = 32;
const MOST_RETIRED_BYTES: usize = 4 << 20;
const SWEEP_COMMUNICATORS: usize = 256;
const RECENT: usize = 256;

#[derive(Default)]
struct StoredObject {
    generation: u16,
    /// Handles and datatypes that refer to the object.
    holds: u32,
    extent: Option<Extent>,
    components: Vec<RawId>,
    fingerprint: Option<u64>,
    /// Stands for all of a datatype's description, until that is changed.
    key: Option<u64>,
    is_retired: bool,
}

pub struct Store {
    region: &'static Region,
    allocator: Allocator,
    identity: Option<Extent>,
    forming: Option<Extent>,
    violations: Option<Extent>,
    modules: usize,
    entries: Vec<StoredObject>,
    vacant: Vec<u16>,
    /// Held by nothing, but perhaps still referred to from the region.
    retired: Vec<RawId>,
    retired_bytes: usize,
    retired_communicators: usize,
    /// How many of those the last sweep has left.
    kept: usize,
    /// Some of the latest datatypes, by their keys.
    recent: [RawId; RECENT],
}

impl Store {
    pub fn new(region: &'static Region) -> Self {
        Self {
            region,
            allocator: Allocator::default(),
            identity: None,
            forming: None,
            violations: None,
            modules: 0,
            entries: Vec::new(),
            vacant: Vec::new(),
            retired: Vec::new(),
            retired_bytes: 0,
            retired_communicators: 0,
            kept: 0,
            recent: [RawId::ABSENT; _],
        }
    }

    pub fn set_identity(&mut self, identity: &Identity) {
        if let Some(extent) = self.allocator.write(self.region, &self.region.identity, 0, identity)
            && let Some(old) = self.identity.replace(extent)
        {
            self.allocator.free(old);
        }
    }

    /// Without room, none is listed: one that is out of date would be taken for a call that is still in progress.
    pub fn set_forming(&mut self, groups: &[FormingGroup]) {
        self.region.forming.clear();
        self.forming.take().into_iter().for_each(|old| self.allocator.free(old));
        if !groups.is_empty() {
            self.forming = self.allocator.write(self.region, &self.region.forming, 0, &groups);
        }
    }

    /// Without room, the earlier ones stay.
    pub fn set_violations(&mut self, violations: &[Violation]) {
        if let Some(extent) = self.allocator.write(self.region, &self.region.violations, 0, &violations)
            && let Some(old) = self.violations.replace(extent)
        {
            self.allocator.free(old);
        }
    }

    /// Keeps the objects that `call` names, for good.
    pub fn hold_objects_of(&mut self, call: &Call) {
        let derived = call.datatypes().filter_map(|it| if let TypeRef::Derived(id) = it { Some(id) } else { None });
        derived.chain(call.comm).for_each(|id| self.hold(RawId(id.0)));
    }

    /// Past the limit, sites in `module` have no source line.
    pub fn add_module(&mut self, module: &Module) {
        if let Some(cell) = self.region.modules.get(self.modules)
            && self.allocator.write(self.region, cell, 0, module).is_some()
        {
            self.modules += 1;
            self.region.modules_used.store(self.modules as u32, Release);
        }
    }

    /// Stores `object` with one hold on it. Without room, counts the loss and gives [`RawId::UNKNOWN`].
    pub fn insert(&mut self, object: &Object) -> RawId {
        if self.is_sweep_due() {
            self.sweep();
        }
        let mut id = self.try_insert(object);
        if id.is_none() && self.retired_bytes > 0 {
            self.sweep();
            id = self.try_insert(object);
        }
        id.unwrap_or_else(|| {
            self.region.count_loss(Loss::Objects);
            RawId::UNKNOWN
        })
    }

    /// As [`Self::insert`]. Programs make and free one datatype again and again, so a freed one with the same `key` is taken back.
    pub fn insert_datatype(&mut self, key: u64, describe: impl FnOnce() -> Datatype) -> RawId {
        let earlier = self.recent[key as usize % RECENT];
        if let Some(entry) = self.entry(earlier).filter(|entry| entry.holds == 0 && entry.key == Some(key)) {
            entry.holds = 1;
            return earlier;
        }
        let id = self.insert(&Object::Datatype(describe()));
        self.entry(id).into_iter().for_each(|entry| entry.key = Some(key));
        self.recent[key as usize % RECENT] = id;
        id
    }

    /// A sweep takes longer the more the region holds, and is as much rarer. But only a sweep frees the channels of a freed
    /// communicator, so those do not wait.
    fn is_sweep_due(&self) -> bool {
        let Region { requests, singles, buckets, .. } = self.region;
        let slots = || requests.slots_in_use() + singles.table.slots_in_use() + buckets.slots_in_use();
        let is_worth_it = || {
            self.retired.len() >= 2 * self.kept + SWEEP_OBJECTS && self.retired_bytes >= SWEEP_BYTES_A_SLOT * slots()
        };
        self.retired_communicators >= SWEEP_COMMUNICATORS
            || self.retired_bytes >= MOST_RETIRED_BYTES
            || self.retired_bytes >= SWEEP_BYTES && is_worth_it()
    }

    fn try_insert(&mut self, object: &Object) -> Option<RawId> {
        if self.vacant.is_empty() && self.entries.len() < self.region.capacity(OBJECTS, 1) {
            self.region.object_slot(self.entries.len())?;
            self.vacant.push(self.entries.len() as u16);
            self.entries.push(StoredObject::default());
            self.region.objects_used.store(self.entries.len() as u32, Release);
        }
        let slot = *self.vacant.last()?;
        let generation = self.entries[usize::from(slot)].generation.wrapping_add(1).max(1);
        let id = RawId::new(slot, generation);
        let facts = self.region.object_slot(slot.into())?;
        facts.has_channels.store(0, Release);
        match object {
            Object::Communicator(_) => self.region.collective_log(id)?.reset(),
            Object::Datatype(it) => facts.size.store(it.size.max(0) as u64, Release),
        }
        let extent = self.write(id, object)?;
        self.vacant.pop();
        let components = object.components();
        components.iter().for_each(|component| self.hold(*component));
        let fingerprint = if let Object::Datatype(datatype) = object { Some(datatype.fingerprint) } else { None };
        self.entries[usize::from(slot)] = StoredObject {
            generation,
            holds: 1,
            extent: Some(extent),
            components,
            fingerprint,
            key: None,
            is_retired: false,
        };
        Some(id)
    }

    fn write(&mut self, id: RawId, object: &Object) -> Option<Extent> {
        self.allocator.write(self.region, &self.region.object_slot(id.slot()?)?.record, object.label(id), object)
    }

    fn stored(&self, id: RawId) -> Option<&StoredObject> {
        self.entries.get(id.slot()?).filter(|entry| entry.extent.is_some() && u32::from(entry.generation) == id.0 >> 16)
    }

    fn entry_is_gone(&self, id: RawId) -> bool {
        self.stored(id).is_none()
    }

    fn entry(&mut self, id: RawId) -> Option<&mut StoredObject> {
        if self.entry_is_gone(id) { None } else { self.entries.get_mut(id.slot()?) }
    }

    /// Replaces an object by one with the same components.
    pub fn update(&mut self, id: RawId, object: &Object) {
        if self.entry(id).map(|entry| entry.key = None).is_some()
            && let Some(extent) = self.write(id, object)
            && let Some(old) = self.entry(id).and_then(|entry| entry.extent.replace(extent))
        {
            self.allocator.free(old);
        }
    }

    /// A derived datatype's fingerprint, without decoding the datatype.
    pub fn fingerprint(&self, id: RawId) -> Option<u64> {
        self.stored(id)?.fingerprint
    }

    pub fn hold(&mut self, id: RawId) {
        if let Some(entry) = self.entry(id) {
            entry.holds += 1;
        }
    }

    /// Releases an object that its handle cannot be made to stand for.
    pub fn lose(&mut self, id: RawId) {
        self.region.count_loss(Loss::Objects);
        self.release(id);
    }

    pub fn release(&mut self, id: RawId) {
        let Some(entry) = self.entry(id).filter(|entry| entry.holds > 0) else { return };
        entry.holds -= 1;
        if entry.holds == 0 && !std::mem::replace(&mut entry.is_retired, true) {
            let (bytes, is_communicator) = (entry.extent.map_or(0, Extent::bytes), entry.fingerprint.is_none());
            self.retired_bytes += bytes;
            self.retired_communicators += usize::from(is_communicator);
            self.retired.push(id);
        }
    }

    /// For each slot, whether the region still refers to its object. Remembered sends count only if `with_datatypes`.
    fn referred(&self, with_datatypes: bool) -> Vec<bool> {
        let mut referred = vec![false; self.entries.len()];
        let mut note = |id: RawId| {
            if let Some(slot) = id.slot().filter(|_| !self.entry_is_gone(id)) {
                referred[slot] = true;
            }
        };
        // Rings come first: a call is in its ring before it becomes a request.
        let remembered = self.region.threads().iter().flat_map(|thread| thread.remembered());
        let requested = self.region.requests.occupied(self.region.annex()).filter_map(|slot| Some(slot.read()?.call));
        let calls = remembered.chain(requested).chain(self.region.latest_operations());
        calls.for_each(|call| call.objects().into_iter().for_each(&mut note));
        if with_datatypes {
            self.region.sent_datatypes().for_each(note);
        }
        referred
    }

    /// Reading the channels takes longest, and is done only for objects that they can refer to.
    fn sweep(&mut self) {
        let referred = self.referred(self.retired.iter().any(|id| self.fingerprint(*id).is_some()));
        let is_referred = |id: RawId| id.slot().and_then(|slot| referred.get(slot)) == Some(&true);
        let is_going = |id: RawId| !is_referred(id) && self.stored(id).is_some_and(|entry| entry.holds == 0);
        let frees_channels = self.retired.iter().any(|id| is_going(*id) && self.region.has_channels(*id));
        if frees_channels {
            self.region.keep_traffic(is_going);
        }
        let mut kept = Vec::new();
        while let Some(id) = self.retired.pop() {
            if is_referred(id) {
                kept.push(id);
            } else {
                self.entry(id).into_iter().for_each(|entry| entry.is_retired = false);
                self.discard(id);
            }
        }
        (self.kept, self.retired) = (kept.len(), kept);
        if frees_channels {
            self.region.forget_channels(|comm| self.entry_is_gone(comm));
        }
        (self.retired_bytes, self.retired_communicators) = (0, 0);
    }

    fn discard(&mut self, id: RawId) {
        let (Some(slot), Some(entry)) = (id.slot(), self.entry(id).filter(|entry| entry.holds == 0)) else { return };
        let (extent, components) = (entry.extent.take(), std::mem::take(&mut entry.components));
        self.region.object_slot(slot).inspect(|it| it.record.clear());
        extent.into_iter().for_each(|extent| self.allocator.free(extent));
        self.vacant.push(slot as u16);
        components.into_iter().for_each(|component| self.release(component));
    }
}
