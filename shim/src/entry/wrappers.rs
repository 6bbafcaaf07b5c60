//! The wrappers, one per row of the call table.
#![allow(non_snake_case)]

/// Defines `routed`, which comes before `record` in a send or receive.
macro_rules! shortcut {
    (routed, $($argument:ident)*) => {
        unsafe extern "C-unwind" fn routed($($argument: usize,)* site: f64, stack: f64) -> c_int {
            // SAFETY: these are the program's arguments to `FUNCTION`, from its thunk, and are passed on unchanged.
            unsafe {
                let call = Invocation::new(FUNCTION, [$($argument),*], site, stack).by_plain_name();
                let Some(recorder) = local().direct_recorder(call.site) else {
                    return indirect($($argument,)* site, stack);
                };
                let Some(route) = crate::record::known_route(recorder, &call) else {
                    return unrouted($($argument,)* site, stack);
                };
                let _frame = recorder.local.enter_frame(call.frame());
                crate::record::transfer_by(route, recorder, &call)
            }
        }

        #[cold]
        #[inline(never)]
        unsafe extern "C-unwind" fn unrouted($($argument: usize,)* site: f64, stack: f64) -> c_int {
            // SAFETY: as in `routed`, which has found the thread ready.
            unsafe {
                let call = Invocation::new(FUNCTION, [$($argument),*], site, stack).by_plain_name();
                let recorder = crate::thread::Recorder::of_ready_thread();
                let Some(route) = crate::record::learn_route(recorder, &call) else {
                    return record($($argument,)* site, stack);
                };
                let _frame = recorder.local.enter_frame(call.frame());
                crate::record::transfer_by(route, recorder, &call)
            }
        }
    };
    (iprobe, $($argument:ident)*) => {
        use crate::entry::iprobe::enter as iprobe;
    };
    (record, $($argument:ident)*) => {};
}

/// Defines both names of a function. They share `record`, which handles the usual call, made by the
/// program from outside MPI, and sends every other to `admit`, which may send it back. The `MPI_` name goes to
/// `$first`, which is `record` or a shortcut.
macro_rules! wrapper {
    ($id:literal, $first:ident, $handler:ident, $(#[$export:meta])? $name:ident, $(#[$profiled_export:meta])? $profiled:ident, $($argument:ident)*) => {
        pub(super) mod $name {
            use std::ffi::c_int;

            use mpitask_protocol::calls::Function;

            use crate::entry::admit;
            use crate::entry::thunk::thunk;
            use crate::invocation::Invocation;
            use crate::thread::local;

            pub(in crate::entry) const FUNCTION: Function = Function::from_id($id).unwrap();

            #[unsafe(naked)]
            $(#[$export])?
            pub unsafe extern "C" fn $name() {
                thunk!(0, $first)
            }

            #[unsafe(naked)]
            $(#[$profiled_export])?
            pub unsafe extern "C" fn $profiled() {
                thunk!(1, record)
            }

            shortcut!($first, $($argument)*);

            #[inline(never)]
            pub(in crate::entry) unsafe extern "C-unwind" fn record($($argument: usize,)* site: f64, stack: f64) -> c_int {
                // SAFETY: these are the program's arguments to `FUNCTION`, from its thunk or from `admit`.
                let call = unsafe { Invocation::new(FUNCTION, [$($argument),*], site, stack) };
                let Some(recorder) = local().recorder_for(&call) else {
                    // SAFETY: as above.
                    return unsafe { indirect($($argument,)* site, stack) };
                };
                let _frame = recorder.local.enter_frame(call.frame());
                crate::record::$handler(recorder, &call)
            }

            #[cold]
            #[inline(never)]
            unsafe extern "C-unwind" fn indirect($($argument: usize,)* site: f64, stack: f64) -> c_int {
                // SAFETY: these are the program's arguments to `FUNCTION`, and `record` is its recorder.
                unsafe { admit::admit(&Invocation::new(FUNCTION, [$($argument),*], site, stack), record as *const ()) }
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/wrappers.rs"));
