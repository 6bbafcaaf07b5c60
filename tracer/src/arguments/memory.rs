//! The memory that can be taken to be as it was when the call was made.

use std::cell::RefCell;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::address_space::AddressSpace;
use crate::stack_copy::StackCopy;

pub struct Memory<'m> {
    space: &'m AddressSpace<'m>,
    copy: &'m StackCopy,
    /// Other threads run the caller's module, so only this thread's stack is its own.
    is_shared: bool,
    /// What the copy lacks is read from the process, to find all that the next copy must have.
    explores: bool,
    distrusted: Range<u64>,
    missed: RefCell<Vec<u64>>,
}

impl<'m> Memory<'m> {
    pub fn new(space: &'m AddressSpace<'m>, copy: &'m StackCopy, is_shared: bool, explores: bool) -> Self {
        Self { space, copy, is_shared, explores, distrusted: 0..0, missed: RefCell::default() }
    }

    pub fn distrust(&mut self, range: Range<u64>) {
        self.distrusted = range;
    }

    /// The number in the `size` bytes at `address`, which are at most 8.
    pub fn load(&self, address: u64, size: usize) -> Option<u64> {
        let mapping = self.space.mapping(address)?;
        if !mapping.is_writable {
            return self.load_now(address, size);
        }
        let is_own = !self.is_shared || mapping.addresses.contains(&self.copy.registers.stack);
        (is_own && !overlap(&self.distrusted, address, size as u64)).then_some(())?;
        self.copy.number(address, size).or_else(|| {
            self.missed.borrow_mut().push(address);
            self.load_now(address, size).filter(|_| self.explores)
        })
    }

    /// For code, and for the slots that the linker fills.
    pub fn load_now(&self, address: u64, size: usize) -> Option<u64> {
        // Reading a device's memory may have effects.
        self.space
            .mapping(address)
            .filter(|mapping| !mapping.path.starts_with("/dev") || mapping.path.starts_with("/dev/shm"))?;
        let mut word = [0; 8];
        self.space.memory.read_exact_at(word.get_mut(..size)?, address).ok()?;
        Some(u64::from_le_bytes(word))
    }

    pub fn has_missed(&self) -> bool {
        !self.missed.borrow().is_empty()
    }

    pub fn into_missed(self) -> Vec<u64> {
        self.missed.into_inner()
    }
}

pub fn overlap(range: &Range<u64>, address: u64, size: u64) -> bool {
    !range.is_empty() && address < range.end && range.start < address.saturating_add(size)
}
