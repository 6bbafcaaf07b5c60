//! Where the rarer functions arrive. There are hundreds, and code counts in each rank's memory, so all that take as many arguments
//! share a function. Each is named after its last argument, and its thunk gives it the number of the row.

use std::ffi::c_int;

use mpitask_protocol::calls::Function;

use super::admit;
use crate::invocation::Invocation;

macro_rules! arrivals {
    ($name:ident ($($argument:ident)*) $($next:ident $($rest:ident)*)?) => {
        pub unsafe extern "C-unwind" fn $name($($argument: usize,)* site: f64, stack: f64, id: f64) -> c_int {
            let Some(function) = Function::from_id(id.to_bits() as u16) else { return 0 };
            let arguments = [$($argument),*];
            // SAFETY: these are the program's arguments to `function`, from its thunk.
            admit::record_any(&unsafe { Invocation::new(function, &arguments, site, stack) })
        }

        arrivals!(@after ($($argument)*) $($next $($rest)*)?);
    };
    (@after ($($argument:ident)*) $next:ident $($rest:ident)*) => {
        arrivals!($next ($($argument)* $next) $($rest)*);
    };
    (@after ($($argument:ident)*)) => {};
}

arrivals!(none () a0 a1 a2 a3 a4 a5 a6 a7 a8 a9 a10 a11 a12);
