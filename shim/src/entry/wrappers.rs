//! The wrappers, one per row of the call table.
#![allow(non_snake_case)]

/// Defines what comes before `record` in the commonest calls.
macro_rules! shortcut {
    (routed, $($argument:ident)*) => {
        unsafe extern "C-unwind" fn routed($($argument: usize,)* site: f64, stack: f64) -> c_int {
            // SAFETY: these are the program's arguments to `FUNCTION`, from its thunk, and are passed on unchanged.
            unsafe {
                let call = Invocation::new(FUNCTION, [$($argument),*], site, stack).by_plain_name();
                let Some(recorder) = crate::thread::local().direct_recorder(call.site) else {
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
    ($attempt:ident, $($argument:ident)*) => {
        unsafe extern "C-unwind" fn $attempt($($argument: usize,)* site: f64, stack: f64) -> c_int {
            // SAFETY: these are the program's arguments to `FUNCTION`, from its thunk, and are passed on unchanged.
            unsafe {
                let call = Invocation::new(FUNCTION, [$($argument),*], site, stack).by_plain_name();
                let Some(recorder) = crate::thread::local().direct_recorder(call.site) else {
                    return indirect($($argument,)* site, stack);
                };
                crate::record::$attempt(recorder, &call).unwrap_or_else(|| record($($argument,)* site, stack))
            }
        }
    };
}

/// Defines `record`, which handles the usual call, made by the program from outside MPI, and sends every other to `admit`,
/// which may send it back.
macro_rules! recorder {
    // There are hundreds of these, and their size counts in each rank's memory.
    (any, $($argument:ident)*) => {
        unsafe extern "C-unwind" fn record($($argument: usize,)* site: f64, stack: f64) -> c_int {
            // SAFETY: these are the program's arguments to `FUNCTION`, from its thunk or from `admit`.
            unsafe { admit::record_any(&Invocation::new(FUNCTION, [$($argument),*], site, stack), record as *const ()) }
        }
    };
    ($handler:ident, $($argument:ident)*) => {
        #[inline(never)]
        pub(in crate::entry) unsafe extern "C-unwind" fn record($($argument: usize,)* site: f64, stack: f64) -> c_int {
            // SAFETY: these are the program's arguments to `FUNCTION`, from its thunk or from `admit`.
            let call = unsafe { Invocation::new(FUNCTION, [$($argument),*], site, stack) };
            let Some(recorder) = crate::thread::local().recorder_for(&call) else {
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
    };
}

/// Defines both names of a function. They share `record`, but the `MPI_` name goes to `$first`, which may be a shortcut.
macro_rules! wrapper {
    ($id:literal, $first:ident, $handler:ident, $name:ident, $profiled:ident, $($argument:ident)*) => {
        pub(super) mod $name {
            use std::ffi::c_int;

            use mpitask_protocol::calls::Function;

            use crate::entry::admit;
            use crate::entry::thunk::thunk;
            use crate::invocation::Invocation;

            pub(in crate::entry) const FUNCTION: Function = Function::from_id($id).unwrap();

            #[unsafe(naked)]
            pub unsafe extern "C" fn $name() {
                thunk!(0, $first)
            }

            #[unsafe(naked)]
            pub unsafe extern "C" fn $profiled() {
                thunk!(1, record)
            }

            shortcut!($first, $($argument)*);
            recorder!($handler, $($argument)*);
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/wrappers.rs"));
