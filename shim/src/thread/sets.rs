//! What a thread remembers of the arrays of requests that it has lately waited for or tested.

use std::cell::{Cell, OnceCell, RefCell};

use mpitask_shm::{REQUEST_SETS, SlotState};

/// What was found at one position of an array.
#[derive(Clone, Copy)]
pub struct Member {
    /// Of its entry in the table.
    pub offset: Option<u32>,
    pub state: SlotState,
    /// It may be complete without an entry that says so.
    pub is_partial: bool,
}

impl Member {
    pub const NULL: Self = Self { offset: None, state: SlotState::NONE, is_partial: false };
}

#[derive(Default)]
pub struct RequestSet {
    /// The array, as the last call has found it.
    pub handles: Vec<u8>,
    pub members: Vec<Member>,
    /// The positions to look at again, whatever their handles are.
    pub doubted: Vec<u32>,
    /// How many members are active, need their status, and are partial.
    pub counts: [u32; 3],
}

pub struct RequestSets {
    /// The arrays' addresses.
    arrays: [Cell<usize>; REQUEST_SETS],
    oldest: Cell<u8>,
    sets: [OnceCell<Box<RefCell<RequestSet>>>; REQUEST_SETS],
}

// SAFETY: as for `Routes`.
unsafe impl Sync for RequestSets {}

static SETS: [RequestSets; 256] = [const {
    RequestSets { arrays: [const { Cell::new(0) }; _], oldest: Cell::new(0), sets: [const { OnceCell::new() }; _] }
}; _];

#[allow(clippy::indexing_slicing, reason = "the types of the indices, or a remainder, keep them in range")]
impl RequestSets {
    /// # Safety
    /// Only the thread that holds this slot of the region may use the result.
    #[inline(always)]
    pub(super) unsafe fn of_slot(index: u8) -> &'static Self {
        &SETS[usize::from(index)]
    }

    /// The number and the set for the array at `address`. A new array gets the set of the oldest.
    #[inline(always)]
    pub fn of_array(&self, address: usize) -> (usize, &RefCell<RequestSet>) {
        let number = self.arrays.iter().position(|known| known.get() == address).unwrap_or_else(|| {
            let number = usize::from(self.oldest.replace(self.oldest.get().wrapping_add(1))) % REQUEST_SETS;
            self.arrays[number].set(address);
            number
        });
        (number, self.sets[number].get_or_init(Box::default))
    }
}
