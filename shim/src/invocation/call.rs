//! A call's arguments, and the way on to the real function.

use std::cell::Cell;
use std::ffi::c_int;
use std::mem::transmute;

use mpitask_protocol::calls::{Function, Role, Spec};

use super::argument::Argument;
use crate::loader::{self, Via};

pub const SUCCESS: c_int = 0;
pub const MOST_ARGUMENTS: usize = 13;
/// Set in the frame of a call that has been through `admit`.
const ADMITTED: usize = 2;

pub struct Invocation<'a> {
    pub function: Function,
    pub site: usize,
    frame: usize,
    via: Via,
    arguments: &'a [usize],
    /// The status argument, which may be replaced.
    status: Cell<usize>,
    /// The library has returned success, and so has written the outputs.
    has_succeeded: Cell<bool>,
}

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

impl<'a> Invocation<'a> {
    /// # Safety
    /// `arguments` must be what the program passed to `function`, whose pointers MPI requires to be
    /// valid; `site` and `stack` must come from its thunk; and the value must not outlive the call.
    #[inline(always)]
    pub unsafe fn new(function: Function, arguments: &'a [usize], site: f64, stack: f64) -> Self {
        let status = status_position(function).and_then(|at| arguments.get(usize::from(at))).copied().unwrap_or(0);
        let (site, frame) = (site.to_bits() as usize, stack.to_bits() as usize);
        let (status, has_succeeded) = (Cell::new(status), Cell::new(false));
        Self { function, site, frame, via: Via::of_frame(frame), arguments, status, has_succeeded }
    }

    /// For a call that is known to have used the `MPI_` name.
    #[inline(always)]
    pub fn by_plain_name(self) -> Self {
        Self { via: Via::Mpi, ..self }
    }

    /// For a function that only reads the arguments, and is not inlined. Lending the original would keep that in memory,
    /// where the compiler no longer sees that its row of the table is a constant.
    #[inline(always)]
    pub fn copy(&self) -> Self {
        Self { status: self.status.clone(), has_succeeded: self.has_succeeded.clone(), ..*self }
    }

    /// `arguments` is room for the new ones.
    ///
    /// # Safety
    /// Each replacement must be as valid for the function as what the program passed in that role.
    pub unsafe fn replacing(
        &self,
        replacements: impl Iterator<Item = (Role, usize)>,
        arguments: &'a mut [usize; MOST_ARGUMENTS],
    ) -> Self {
        *arguments = self.positional().map(|argument| argument.0);
        for (role, replacement) in replacements {
            if let Some(argument) = self.spec().position(role).and_then(|at| arguments.get_mut(usize::from(at))) {
                *argument = replacement;
            }
        }
        Self { arguments, status: self.status.clone(), has_succeeded: Cell::new(false), ..*self }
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

    #[inline(always)]
    pub fn has_succeeded(&self) -> bool {
        self.has_succeeded.get()
    }

    #[inline(always)]
    pub(super) fn status_argument(&self) -> Option<usize> {
        status_position(self.function).map(|_| self.status.get())
    }

    /// # Safety
    /// `address` must have room for the call's statuses, which the library may write.
    #[inline(always)]
    pub(super) unsafe fn replace_status_argument(&self, address: usize) {
        self.status.set(address);
    }

    #[inline(always)]
    fn passed_on<const AT: u8>(&self) -> usize {
        let given = self.arguments.get(usize::from(AT)).copied().unwrap_or(0);
        if status_position(self.function) == Some(AT) { self.status.get() } else { given }
    }

    #[inline(always)]
    pub fn positional(&self) -> [Argument; MOST_ARGUMENTS] {
        let mut all = [Argument(0); _];
        all.iter_mut().zip(self.arguments).for_each(|(argument, word)| argument.0 = *word);
        all
    }

    /// Calls the next function of the same name, which keeps other PMPI tools working.
    #[inline(always)]
    pub fn forward(&self) -> c_int {
        let next = loader::next(self.function, self.via);
        // SAFETY: `next` is the function that the program meant to call, or a stand-in that ignores
        // its arguments. Every MPI parameter is an integer or a pointer, and travels as one word.
        let code = unsafe { call_with_arguments!(self, next, ()) };
        self.has_succeeded.set(code == SUCCESS);
        code
    }

    /// As [`Self::forward`], which is large where the function is not a constant.
    #[inline(never)]
    pub fn forward_apart(&self) -> c_int {
        self.forward()
    }

    /// # Safety
    /// The thread must be ready.
    pub unsafe fn admitted_at(&self, site: usize) -> Self {
        Self { site, frame: self.frame | ADMITTED, ..self.copy() }
    }

    /// As [`Self::forward`], and runs `on_unwind` if an error handler throws.
    #[inline(always)]
    pub fn forward_or_else(&self, on_unwind: impl FnMut()) -> c_int {
        let guard = OnUnwind(on_unwind);
        let code = self.forward();
        std::mem::forget(guard);
        code
    }

    /// # Safety
    /// `record` must be the recorder of this function, and the thread must be ready.
    pub unsafe fn pass_to(&self, record: *const (), site: usize) -> c_int {
        let (site, stack) = admitted(site, self.frame);
        // SAFETY: a recorder takes the function's arguments, then the site and the frame.
        unsafe { call_with_arguments!(self, record, (site, stack)) }
    }
}

/// The last two arguments of a recorder, for a call that needs no closer look.
#[inline(always)]
pub fn admitted(site: usize, frame: usize) -> (f64, f64) {
    (f64::from_bits(site as u64), f64::from_bits((frame | ADMITTED) as u64))
}

struct OnUnwind<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnUnwind<F> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0();
    }
}
