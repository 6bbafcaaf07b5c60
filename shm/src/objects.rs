//! Communicators and datatypes, as a region holds them.

use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::datatype::{Datatype, TypeRef};
use serde::{Deserialize, Serialize};

use crate::call::RawId;
use crate::region::Region;

/// Set in the label of a communicator that every snapshot includes.
pub(crate) const ALWAYS_SENT: u64 = 1 << 32;
pub(crate) const IS_COMMUNICATOR: u64 = 1 << 33;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Object {
    Communicator(Communicator),
    Datatype(Datatype),
}

impl Object {
    pub(crate) fn components(&self) -> Vec<RawId> {
        let Self::Datatype(datatype) = self else { return Vec::new() };
        let derived = |component: &TypeRef| match component {
            TypeRef::Derived(id) => Some(RawId(id.0)),
            _ => None,
        };
        datatype.components.iter().filter_map(derived).collect()
    }

    pub(crate) fn label(&self, id: RawId) -> u64 {
        let flags = match self {
            Self::Communicator(communicator) if communicator.needs_rebuilding() => IS_COMMUNICATOR | ALWAYS_SENT,
            Self::Communicator(_) => IS_COMMUNICATOR,
            Self::Datatype(_) => 0,
        };
        u64::from(id.0) | flags
    }
}

impl Region {
    pub fn object(&self, id: RawId) -> Option<Object> {
        self.object_slot(id.slot()?)?.record.read(self, |label| label as u32 == id.0)
    }
}
