//! The memory that pending operations use, kept so that those which overlap a new one are found quickly.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::snapshot::Call;
use serde::{Deserialize, Serialize};

use super::datatypes::Footprint;

/// Of the uses whose spans overlap a new one's, as the columns of a matrix do, so many are compared with it.
const MOST_COMPARED: usize = 64;
/// This rank's own memory. Any other number stands for a window at a target, or for one epoch of that.
pub const OWN_MEMORY: u64 = 0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
    AtomicRead,
    AtomicWrite,
}

impl Access {
    const ALL: [Self; 4] = [Self::Read, Self::Write, Self::AtomicRead, Self::AtomicWrite];

    pub fn conflicts_with(self, other: Self) -> bool {
        let writes = |it| matches!(it, Self::Write | Self::AtomicWrite);
        (writes(self) || writes(other)) && self.min(other) < Self::AtomicRead
    }
}

pub struct Use {
    pub space: u64,
    pub access: Access,
    pub footprint: Footprint,
    pub rank: WorldRank,
    pub call: Call,
}

/// Uses are in order of their starts, among those whose spans have the same power of two.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct UseId {
    space: u64,
    access: Access,
    magnitude: u32,
    start: u64,
    serial: u64,
}

#[derive(Default)]
pub struct Uses {
    /// Each with whether a later one has been in conflict with it.
    pending: BTreeMap<UseId, (Use, bool)>,
    /// For each access, a bit for each magnitude that it has had.
    magnitudes: [u64; Access::ALL.len()],
    serial: u64,
}

impl Uses {
    /// The earliest that conflicts with `new`, among those that `counts` takes.
    pub fn conflict(&mut self, new: &Use, counts: impl Fn(&Use) -> bool) -> Option<(WorldRank, Call)> {
        let span = new.footprint.span().filter(|_| !self.pending.is_empty())?;
        let groups =
            Access::ALL.into_iter().zip(self.magnitudes).filter(|(access, _)| access.conflicts_with(new.access));
        let groups = groups.flat_map(|(access, bits)| {
            (0..u64::BITS).filter(move |it| bits >> it & 1 == 1).map(move |it| (access, it))
        });
        let near = groups.flat_map(|(access, magnitude)| {
            let id = |start| UseId { space: new.space, access, magnitude, start, serial: 0 };
            self.pending
                .range(id(span.start.saturating_sub(u64::MAX >> (63 - magnitude)))..id(span.end))
                .rev()
                .take(MOST_COMPARED)
        });
        let conflicting = near.filter(|(_, (it, _))| counts(it) && it.footprint.overlaps(&new.footprint));
        let ids: Vec<UseId> = conflicting.map(|(id, _)| *id).collect();
        ids.iter().for_each(|id| self.pending.get_mut(id).into_iter().for_each(|(_, is_marked)| *is_marked = true));
        self.pending.get(ids.iter().min_by_key(|id| id.serial)?).map(|(it, _)| (it.rank, it.call))
    }

    pub fn add(&mut self, new: Use) -> Option<UseId> {
        let span = new.footprint.span()?;
        self.serial += 1;
        let magnitude = (span.end - span.start).ilog2();
        *self.magnitudes.get_mut(new.access as usize)? |= 1 << magnitude;
        let id = UseId { space: new.space, access: new.access, magnitude, start: span.start, serial: self.serial };
        self.pending.insert(id, (new, false));
        Some(id)
    }

    pub fn remove(&mut self, id: UseId) -> Option<(Use, bool)> {
        self.pending.remove(&id)
    }
}
