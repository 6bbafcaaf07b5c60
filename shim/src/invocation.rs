//! One call as it arrived: its arguments, by role, and the way on to the real function.
//!
//! In a wrapper the function is a constant, so every lookup by role folds away.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute;
use std::sync::atomic::AtomicU64;

use mpitask_protocol::calls::{Function, Role, Spec};

use crate::loader::{self, Via};

const MOST_ARGUMENTS: usize = 13;
/// Set in the frame of a call that has been through `admit`.
const ADMITTED: usize = 2;

pub struct Invocation {
    pub function: Function,
    pub site: usize,
    frame: usize,
    via: Via,
    arguments: [usize; MOST_ARGUMENTS],
    /// The status argument, which may be replaced. It is kept apart, because a write into `arguments`
    /// makes the compiler keep them all in memory.
    status: Cell<usize>,
}

/// One of the program's arguments. A narrow one arrives with garbage in its upper half.
///
/// Its methods that read memory are sound only as `record` uses them: during the call, on a role that the table gives to
/// a pointer, and for no more elements than MPI's rules promise. The type does not enforce that.
#[derive(Clone, Copy)]
pub struct Argument(usize);

/// Calls `$target` with as many of `$call`'s arguments as its function takes, then with `$extra`.
macro_rules! call_with_arguments {
    ($call:expr, $target:expr, $extra:tt) => {
        call_with_arguments!(@arms $call, $target, $extra,
            0: , 1: 0, 2: 0 1, 3: 0 1 2, 4: 0 1 2 3, 5: 0 1 2 3 4, 6: 0 1 2 3 4 5, 7: 0 1 2 3 4 5 6,
            8: 0 1 2 3 4 5 6 7, 9: 0 1 2 3 4 5 6 7 8, 10: 0 1 2 3 4 5 6 7 8 9, 11: 0 1 2 3 4 5 6 7 8 9 10,
            12: 0 1 2 3 4 5 6 7 8 9 10 11, _: 0 1 2 3 4 5 6 7 8 9 10 11 12)
    };
    (@arms $call:expr, $target:expr, $extra:tt, $($arity:tt: $($at:literal)*),*) => {
        match $call.spec().arity {
            $($arity => call_with_arguments!(@call $target, $extra, $($call.passed_on::<$at>()),*),)*
        }
    };
    (@call $target:expr, ($($extra:expr),*), $($argument:expr),*) => {
        transmute::<
            *const (),
            unsafe extern "C-unwind" fn(
                $(call_with_arguments!(@type $argument, usize),)* $(call_with_arguments!(@type $extra, f64),)*
            ) -> c_int,
        >($target)($($argument,)* $($extra,)*)
    };
    (@type $value:expr, $type:ty) => { $type };
}

#[inline(always)]
fn status_position(function: Function) -> Option<u8> {
    function.spec().position(Role::Status).or(function.spec().position(Role::Statuses))
}

impl Invocation {
    /// # Safety
    /// `given` must be what the program passed to `function`, whose pointers MPI requires to be
    /// valid; `site` and `stack` must come from its thunk; and the value must not outlive the call.
    #[inline(always)]
    pub unsafe fn new<const N: usize>(function: Function, given: [usize; N], site: f64, stack: f64) -> Self {
        const { assert!(N <= MOST_ARGUMENTS) };
        let mut arguments = [0; MOST_ARGUMENTS];
        if let Some(first) = arguments.first_chunk_mut() {
            *first = given;
        }
        let status = status_position(function).and_then(|at| given.get(usize::from(at))).copied().unwrap_or(0);
        let (site, frame) = (site.to_bits() as usize, stack.to_bits() as usize);
        Self { function, site, frame, via: Via::of_frame(frame), arguments, status: Cell::new(status) }
    }

    /// For a call that is known to have used the `MPI_` name.
    #[inline(always)]
    pub fn by_plain_name(self) -> Self {
        Self { via: Via::Mpi, ..self }
    }

    /// # Safety
    /// Each replacement must be as valid for the function as what the program passed in that role.
    pub unsafe fn replacing(&self, replacements: impl Iterator<Item = (Role, usize)>) -> Self {
        let mut arguments = self.arguments;
        for (role, replacement) in replacements {
            if let Some(argument) = self.spec().position(role).and_then(|at| arguments.get_mut(usize::from(at))) {
                *argument = replacement;
            }
        }
        Self { arguments, status: self.status.clone(), ..*self }
    }

    #[inline(always)]
    pub fn spec(&self) -> &'static Spec {
        self.function.spec()
    }

    /// The stack pointer on entry, with [`Via`] in its low bit.
    #[inline(always)]
    pub fn frame(&self) -> usize {
        self.frame
    }

    #[inline(always)]
    pub fn is_admitted(&self) -> bool {
        self.frame & ADMITTED != 0
    }

    #[inline(always)]
    pub fn get(&self, role: Role) -> Option<Argument> {
        self.arguments.get(usize::from(self.spec().position(role)?)).copied().map(Argument)
    }

    /// Its status or statuses.
    #[inline(always)]
    pub fn status(&self) -> Option<Argument> {
        status_position(self.function).map(|_| Argument(self.status.get()))
    }

    #[inline(always)]
    pub fn replace_status(&self, status: Argument) {
        self.status.set(status.0);
    }

    #[inline(always)]
    fn passed_on<const AT: u8>(&self) -> usize {
        let given = self.arguments.get(usize::from(AT)).copied().unwrap_or(0);
        if status_position(self.function) == Some(AT) { self.status.get() } else { given }
    }

    pub fn positional(&self) -> [Argument; MOST_ARGUMENTS] {
        self.arguments.map(Argument)
    }

    /// Calls the next function of the same name, which keeps other PMPI tools working.
    #[inline(always)]
    pub fn forward(&self) -> c_int {
        let next = loader::next(self.function, self.via);
        // SAFETY: `next` is the function that the program meant to call, or a stand-in that ignores
        // its arguments. Every MPI parameter is an integer or a pointer, and travels as one word.
        unsafe { call_with_arguments!(self, next, ()) }
    }

    /// # Safety
    /// `record` must be the recorder of this function, and the thread must be ready.
    pub unsafe fn pass_to(&self, record: *const (), site: usize) -> c_int {
        // SAFETY: a recorder takes the function's arguments, then the site and the frame.
        unsafe {
            call_with_arguments!(
                self,
                record,
                (f64::from_bits(site as u64), f64::from_bits((self.frame | ADMITTED) as u64))
            )
        }
    }
}

impl Argument {
    pub const NULL: Self = Self(0);

    /// Space of ours that the library may write to.
    #[inline(always)]
    pub fn pointing_to(space: &'static [AtomicU64]) -> Self {
        Self(space.as_ptr() as usize)
    }

    /// A pointer to a later element of the same array.
    pub fn advanced(self, bytes: usize) -> Self {
        Self(self.0 + bytes)
    }

    #[inline(always)]
    pub fn word(self) -> u64 {
        self.0 as u64
    }

    #[inline(always)]
    pub fn int(self) -> i32 {
        self.0 as i32
    }

    /// An `MPI_Count` or `MPI_Aint` if `wide`, else an `int`.
    #[inline(always)]
    pub fn number(self, wide: bool) -> i64 {
        if wide { self.0 as i64 } else { self.int().into() }
    }

    /// The element `at` of an array that MPI's rules say has one. `None` for a null pointer.
    #[inline(always)]
    fn element<T>(self, at: usize) -> Option<T> {
        // SAFETY: an `Argument` is the program's pointer during its call, or points to space of ours;
        // callers read no more of it than the library does.
        (self.0 != 0).then(|| unsafe { (self.0 as *const T).add(at).read_unaligned() })
    }

    #[inline(always)]
    pub fn int_at(self, at: usize) -> Option<i32> {
        self.element(at)
    }

    /// An output of a call that has succeeded.
    #[inline(always)]
    pub fn stored_int(self) -> i32 {
        // SAFETY: as in `element`, and the library has just written through this pointer.
        unsafe { (self.0 as *const i32).read_unaligned() }
    }

    #[inline(always)]
    pub fn number_at(self, at: usize, wide: bool) -> Option<i64> {
        if wide { self.element(at) } else { self.int_at(at).map(i64::from) }
    }

    #[inline(always)]
    pub fn handle_at(self, at: usize, wide: bool) -> Option<u64> {
        if wide { self.element(at) } else { self.element::<u32>(at).map(u64::from) }
    }

    /// A C string that the library has accepted.
    pub fn text(self) -> Option<String> {
        // SAFETY: as in `element`.
        (self.0 != 0).then(|| unsafe { CStr::from_ptr(self.0 as *const c_char) }.to_string_lossy().into_owned())
    }
}
