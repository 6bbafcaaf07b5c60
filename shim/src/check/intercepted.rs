//! A call on its way from its wrapper to the library.

use std::ffi::c_int;
use std::ops::Deref;

use mpitask_protocol::calls::{Function, Role, Spec};
use mpitask_protocol::ids::Site;
use mpitask_protocol::snapshot::Call;
use mpitask_shm::RawCall;

use super::{library, stand_ins};
use crate::invocation::MOST_ARGUMENTS;
use crate::rank::Rank;

#[derive(Clone, Copy)]
pub struct Intercepted {
    pub function: Function,
    words: [usize; MOST_ARGUMENTS],
}

impl Intercepted {
    /// # Safety
    /// `given` must be the arguments of a call of `function`, which the value must not outlive.
    pub unsafe fn new(function: Function, given: &[usize]) -> Self {
        Self { function, words: std::array::from_fn(|position| given.get(position).copied().unwrap_or(0)) }
    }

    pub fn spec(&self) -> &'static Spec {
        self.function.spec()
    }

    pub fn word(&self, position: usize) -> usize {
        self.words.get(position).copied().unwrap_or(0)
    }

    pub fn position(&self, role: Role) -> Option<usize> {
        self.spec().position(role).map(usize::from)
    }

    pub fn get(&self, role: Role) -> Option<usize> {
        Some(self.word(self.position(role)?))
    }

    pub fn int(&self, role: Role) -> Option<i32> {
        Some(self.get(role)? as i32)
    }

    pub fn count(&self, position: usize) -> i64 {
        if self.spec().wide { self.word(position) as i64 } else { (self.word(position) as i32).into() }
    }

    /// `None` for a null pointer.
    ///
    /// # Safety
    /// The argument must be null, or an array of `length` integers of that width.
    pub unsafe fn array(&self, position: usize, length: usize, is_wide: bool) -> Option<Vec<i64>> {
        let first = Some(self.word(position)).filter(|first| *first != 0 || length == 0)?;
        // SAFETY: the caller vouches for the array.
        let read = |at| unsafe {
            if is_wide {
                (first as *const i64).add(at).read_unaligned()
            } else {
                (first as *const i32).add(at).read_unaligned().into()
            }
        };
        Some((0..length).map(read).collect())
    }

    /// # Safety
    /// As for [`Self::array`].
    pub unsafe fn handles(&self, rank: &Rank, position: usize, length: usize) -> Option<Vec<u64>> {
        // SAFETY: the caller vouches for the array.
        let words = unsafe { self.array(position, length, rank.format.is_wide()) }?;
        Some(words.into_iter().map(|word| rank.format.handle(word as u64)).collect())
    }

    /// # Safety
    /// The argument of `role` must be an array of more than `at` handles, none of a file, that may be written.
    pub unsafe fn store_handle(&self, rank: &Rank, role: Role, at: usize, handle: u64) {
        // SAFETY: the caller vouches for the array.
        self.get(role).into_iter().for_each(|first| unsafe {
            match rank.format.is_wide() {
                true => (first as *mut u64).add(at).write_unaligned(handle),
                false => (first as *mut u32).add(at).write_unaligned(handle as u32),
            }
        });
    }

    /// The one handle that `role` points to.
    pub fn handle_behind(&self, rank: &Rank, role: Role) -> Option<u64> {
        use Role::*;
        let position = self
            .position(role)
            .filter(|_| matches!(role, New | Request | Message | CommAt | WinAt | FileAt | TypeAt | Freed))?;
        let is_file = role == FileAt || role == New && self.spec().kind == mpitask_protocol::calls::Kind::NewFile;
        // SAFETY: each of these roles points to a handle. That of a file is a pointer in every library.
        unsafe {
            if is_file {
                self.array(position, 1, true)?.pop().map(|it| it as u64)
            } else {
                self.handles(rank, position, 1)?.pop()
            }
        }
    }

    /// The `int` that the library has stored through `role`.
    pub fn answer(&self, role: Role) -> Option<i32> {
        let position = self.position(role).filter(|_| matches!(role, Role::Flag | Role::Index | Role::Outcount))?;
        // SAFETY: each of these roles points to an `int`.
        unsafe { self.array(position, 1, false) }?.pop().map(|it| it as i32)
    }

    pub fn set_answer(&self, role: Role, value: i32) {
        if let Some(at) =
            self.get(role).filter(|at| *at != 0 && matches!(role, Role::Flag | Role::Index | Role::Outcount))
        {
            // SAFETY: each of these roles points to an `int` that the call sets.
            unsafe { (at as *mut i32).write_unaligned(value) };
        }
    }

    /// # Safety
    /// `word` must be as valid in that role as the program's own argument, for as long as the result is used.
    pub unsafe fn with(mut self, role: Role, word: usize) -> Self {
        if let Some(argument) = self.position(role).and_then(|position| self.words.get_mut(position)) {
            *argument = word;
        }
        self
    }

    pub fn forward(&self) -> c_int {
        // SAFETY: these are the function's own arguments.
        unsafe { self.forward_as(self.function) }
    }

    /// # Safety
    /// `function` must take the same parameters.
    pub unsafe fn forward_as(&self, function: Function) -> c_int {
        // SAFETY: the caller vouches for the parameters.
        unsafe { library::invoke(stand_ins::original(function).or(stand_ins::original(self.function)), &self.words) }
    }
}

/// A call that the program has made, and not the library.
pub struct ProgramsCall<'c> {
    pub rank: &'static Rank,
    raw: &'c Intercepted,
    /// As a report cites it.
    pub cited: Call,
    /// The code that has made the call: a library's, if one lies between the program and MPI.
    pub maker: Site,
}

impl<'c> ProgramsCall<'c> {
    pub fn new(rank: &'static Rank, raw: &'c Intercepted, recorded: &RawCall) -> Self {
        let mut cited = recorded.interpret(rank.abi);
        let maker = rank.region.resolve_site(&mut cited).map_or(cited.site, |path| path.inner);
        Self { rank, raw, cited, maker }
    }

    /// The handle that the call is given at `position`.
    pub fn handle(&self, position: usize) -> u64 {
        self.rank.format.handle(self.word(position) as u64)
    }
}

impl Deref for ProgramsCall<'_> {
    type Target = Intercepted;

    fn deref(&self) -> &Intercepted {
        self.raw
    }
}
