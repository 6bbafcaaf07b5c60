//! One call as it arrived: its arguments, by role, and the way on to the real function.
//!
//! In a wrapper the function is a constant, so every lookup by role folds away.

mod argument;
mod call;
mod pointers;

pub use self::argument::Argument;
pub use self::call::{Invocation, MOST_ARGUMENTS, SUCCESS, admitted};
pub use self::pointers::{Indices, RequestHandles, Status, Statuses};
