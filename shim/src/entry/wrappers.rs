//! The wrappers, one per row of the call table.
#![allow(non_snake_case)]

/// Defines both names of a function. They share `check`, which sends the usual call, made by the
/// program from outside MPI, straight on to `record` and every other to `admit`.
macro_rules! wrapper {
    ($id:literal, $handler:ident, $(#[$export:meta])? $name:ident, $(#[$profiled_export:meta])? $profiled:ident, $($argument:ident)*) => {
        mod $name {
            use std::ffi::c_int;

            use mpitask_protocol::calls::Function;

            use crate::entry::arch::{local, thunk};
            use crate::entry::{Invocation, Recorder, admit};

            const FUNCTION: Function = Function::from_id($id).unwrap();

            #[unsafe(naked)]
            $(#[$export])?
            pub unsafe extern "C" fn $name() {
                thunk!(0, check)
            }

            #[unsafe(naked)]
            $(#[$profiled_export])?
            pub unsafe extern "C" fn $profiled() {
                thunk!(1, check)
            }

            unsafe extern "C-unwind" fn check($($argument: usize,)* site: f64, stack: f64) -> c_int {
                // SAFETY: the arguments are passed on unchanged, and `is_direct` implies a ready thread.
                unsafe {
                    if local().is_direct(site.to_bits() as usize) {
                        record($($argument,)* site, stack)
                    } else {
                        indirect($($argument,)* site, stack)
                    }
                }
            }

            #[inline(never)]
            unsafe extern "C-unwind" fn indirect($($argument: usize,)* site: f64, stack: f64) -> c_int {
                // SAFETY: these are the program's arguments to `FUNCTION`, and `record` is its recorder.
                unsafe { admit::admit(&Invocation::new(FUNCTION, [$($argument),*], site, stack), record as *const ()) }
            }

            #[inline(never)]
            unsafe extern "C-unwind" fn record($($argument: usize,)* site: f64, stack: f64) -> c_int {
                // SAFETY: these are the program's arguments to `FUNCTION`, and both callers have
                // made sure that the thread is ready.
                let (call, recorder) = unsafe {
                    (Invocation::new(FUNCTION, [$($argument),*], site, stack), Recorder::of_ready_thread())
                };
                let _frame = recorder.local.enter_frame(call.frame());
                crate::record::$handler(recorder, &call)
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/wrappers.rs"));
