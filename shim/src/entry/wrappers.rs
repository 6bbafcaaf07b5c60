//! The wrappers, one per row of the call table. A row's flags and its kind choose its path into `record`.
#![allow(non_snake_case)]

/// Defines `$name`, which tries a shortcut and otherwise goes on to `$next`.
macro_rules! attempt {
    ($(#[$attribute:meta])* $name:ident: $recorder:expr => $unusual:ident, $shortcut:ident else $next:ident, $($argument:ident)*) => {
        $(#[$attribute])*
        #[inline(never)]
        unsafe extern "C-unwind" fn $name($($argument: usize,)* site: f64, stack: f64) -> c_int {
            // SAFETY: these are the program's arguments to `FUNCTION`, from its thunk, and are passed on unchanged.
            // `Recorder::again` is used only after an attempt that has had a recorder.
            unsafe {
                let arguments = [$($argument),*];
                let call = Invocation::new(FUNCTION, &arguments, site, stack).by_plain_name();
                let Some(recorder) = $recorder(call.site) else { return $unusual($($argument,)* site, stack) };
                // Not a closure, which would put the arguments in memory.
                let Some(code) = crate::record::shortcuts::$shortcut(recorder, &call) else {
                    return $next($($argument,)* site, stack);
                };
                code
            }
        }
    };
}

/// Defines `first`, where a call by the `MPI_` name arrives.
macro_rules! first {
    (@transfer $unusual:ident $($argument:ident)*) => {
        attempt!(first: crate::thread::Recorder::direct => $unusual, transfer_by_known_route else second, $($argument)*);
        attempt!(
            #[cold]
            second: |_| Some(crate::thread::Recorder::again()) => indirect, transfer_by_new_route else record, $($argument)*
        );
    };
    (scripted $kind:ident $($argument:ident)*) => {
        first!(@transfer not_direct $($argument)*);

        #[inline(always)]
        unsafe extern "C-unwind" fn not_direct($($argument: usize,)* site: f64, stack: f64) -> c_int {
            let is_python = crate::callers::is_python_binding_at(site.to_bits() as usize);
            // SAFETY: as in `first`.
            unsafe { if is_python { scripted($($argument,)* site, stack) } else { indirect($($argument,)* site, stack) } }
        }

        #[inline(never)]
        unsafe extern "C-unwind" fn scripted($($argument: usize,)* site: f64, stack: f64) -> c_int {
            // SAFETY: as in `first`. `from_script` has made the checks of `admit`.
            unsafe {
                let Some((recorder, line)) = admit::from_script(site.to_bits() as usize) else {
                    return indirect($($argument,)* site, stack);
                };
                let (site, stack) = crate::invocation::admitted(line, stack.to_bits() as usize);
                let arguments = [$($argument),*];
                let call = Invocation::new(FUNCTION, &arguments, site, stack).by_plain_name();
                let Some(code) = crate::record::shortcuts::transfer_by_known_route(recorder, &call) else {
                    return second($($argument,)* site, stack);
                };
                code
            }
        }
    };
    (shortcut Send $($argument:ident)*) => {
        first!(@transfer indirect $($argument)*);
    };
    (shortcut Recv $($argument:ident)*) => {
        first!(@transfer indirect $($argument)*);
    };
    (shortcut Wait $($argument:ident)*) => {
        attempt!(first: crate::thread::Recorder::direct => indirect, wait_for_few else record, $($argument)*);
    };
    (shortcut Test $($argument:ident)*) => {
        attempt!(first: |site| crate::thread::Recorder::direct_poll(FUNCTION, site) => indirect, test_again else record, $($argument)*);
    };
    (shortcut Probe $($argument:ident)*) => {
        #[inline(never)]
        unsafe extern "C-unwind" fn first($($argument: usize,)* site: f64, stack: f64) -> c_int {
            // SAFETY: these are the program's arguments to `FUNCTION`, from its thunk, and are passed on unchanged.
            unsafe {
                let arguments = [$($argument),*];
                let call = Invocation::new(FUNCTION, &arguments, site, stack).by_plain_name();
                let Some(code) = crate::record::shortcuts::probe_again(&call) else {
                    return match crate::thread::Recorder::direct(call.site) {
                        Some(_) => second($($argument,)* site, stack),
                        None => indirect($($argument,)* site, stack),
                    };
                };
                code
            }
        }

        #[cold]
        #[inline(never)]
        unsafe extern "C-unwind" fn second($($argument: usize,)* site: f64, stack: f64) -> c_int {
            // SAFETY: as in `first`.
            unsafe {
                let code = record($($argument,)* site, stack);
                crate::record::shortcuts::expect_probe_again(&Invocation::new(FUNCTION, &[$($argument),*], site, stack));
                code
            }
        }
    };
    (shortcut $kind:ident $($argument:ident)*) => {
        compile_error!(concat!("calls.txt: there is no shortcut for the kind ", stringify!($kind)));
    };
    ($path:ident $kind:ident $($argument:ident)*) => {
        use record as first;
    };
}

/// The function that records an `+inline` call of each kind.
#[rustfmt::skip]
macro_rules! rule {
    (Send) => { crate::record::transfer };
    (Recv) => { crate::record::transfer };
    (Sendrecv) => { crate::record::transfer };
    (Probe) => { crate::record::publish_or_poll };
    (Wait) => { crate::record::wait };
    (RequestFree) => { crate::record::wait };
    (Test) => { crate::record::test };
    (Peek) => { crate::record::test };
    (Start) => { crate::record::change_state };
    (Cancel) => { crate::record::change_state };
    (Collective) => { crate::record::publish };
    (Epoch) => { crate::record::epoch_step };
    (Rma) => { crate::record::operation };
    (NewComm) => { crate::record::new_communicator };
    (NewType) => { crate::record::new_datatype };
    (Free) => { crate::record::free };
}

/// Defines `record`, which handles the usual call, made by the program from outside MPI, and sends every other to `admit`,
/// which may send it back.
macro_rules! recorder {
    ($kind:ident $($argument:ident)*) => {
        const _: () = assert!(!crate::record::must_be_shared(FUNCTION.spec()), "calls.txt: this row cannot be inline");

        #[inline(never)]
        unsafe extern "C-unwind" fn record($($argument: usize,)* site: f64, stack: f64) -> c_int {
            let arguments = [$($argument),*];
            // SAFETY: these are the program's arguments to `FUNCTION`, from its thunk or from `admit`.
            let call = unsafe { Invocation::new(FUNCTION, &arguments, site, stack) };
            let Some(recorder) = crate::thread::Recorder::for_call(&call) else {
                // SAFETY: as above.
                return unsafe { indirect($($argument,)* site, stack) };
            };
            let _frame = recorder.enter_frame(&call);
            rule!($kind)(recorder, &call)
        }

        /// Where a call by the `PMPI_` name arrives.
        unsafe extern "C-unwind" fn profiled($($argument: usize,)* site: f64, stack: f64) -> c_int {
            let is_direct = crate::thread::Recorder::direct(site.to_bits() as usize).is_some();
            // SAFETY: these are the program's arguments to `FUNCTION`, from its thunk, and are passed on unchanged.
            unsafe { if is_direct { record($($argument,)* site, stack) } else { indirect($($argument,)* site, stack) } }
        }

        #[inline(never)]
        unsafe extern "C-unwind" fn indirect($($argument: usize,)* site: f64, stack: f64) -> c_int {
            // SAFETY: as in `profiled`.
            unsafe {
                match crate::entry::unwind::site_behind_binding(&Invocation::new(FUNCTION, &[$($argument),*], site, stack)) {
                    Some(own) => first($($argument,)* own, stack),
                    None => unusual($($argument,)* site, stack),
                }
            }
        }

        #[cold]
        #[inline(never)]
        unsafe extern "C-unwind" fn unusual($($argument: usize,)* site: f64, stack: f64) -> c_int {
            // SAFETY: these are the program's arguments to `FUNCTION`, and `record` is its recorder.
            unsafe { admit::admit(&Invocation::new(FUNCTION, &[$($argument),*], site, stack), Some(record as *const ())) }
        }
    };
}

/// Defines both names of a function. They share `record`, but the `MPI_` name goes to `first`, which may be a shortcut.
macro_rules! names {
    (shared $id:literal $name:ident $profiled:ident $kind:ident $($argument:ident)*) => {
        const _: () = assert!(!crate::record::must_be_inline(FUNCTION.spec()), "calls.txt: this kind needs +inline");
        names!(@shared $id $name $profiled none $($argument)*);
    };
    (@shared $id:literal $name:ident $profiled:ident $earlier:ident $($argument:ident)+) => {
        names!(@shared $id $name $profiled $($argument)+);
    };
    (@shared $id:literal $name:ident $profiled:ident $last:ident) => {
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            thunk!(0, crate::entry::shared::$last, $id)
        }

        #[unsafe(naked)]
        pub unsafe extern "C" fn $profiled() {
            thunk!(1, crate::entry::shared::$last, $id)
        }
    };
    ($path:ident $id:literal $name:ident $profiled:ident $kind:ident $($argument:ident)*) => {
        use std::ffi::c_int;

        use crate::entry::admit;
        use crate::invocation::Invocation;

        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            thunk!(0, first)
        }

        #[unsafe(naked)]
        pub unsafe extern "C" fn $profiled() {
            thunk!(1, profiled)
        }

        first!($path $kind $($argument)*);
        recorder!($kind $($argument)*);
    };
}

macro_rules! wrappers {
    ($($id:literal $name:ident $profiled:ident $path:ident $kind:ident ($($argument:ident)*))*) => {
        $(mod $name {
            use mpitask_protocol::calls::Function;

            use crate::entry::thunk::thunk;

            const FUNCTION: Function = Function::from_id($id).unwrap();

            names!($path $id $name $profiled $kind $($argument)*);
        })*

        pub static THUNKS: [[unsafe extern "C" fn(); 2]; mpitask_protocol::calls::CALLS.len()] =
            [$([$name::$name, $name::$profiled]),*];
    };
}

mpitask_protocol::with_calls!(wrappers);
