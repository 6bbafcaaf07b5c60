//! A C `main`, because Rust's own start-up ignores SIGPIPE and reopens closed streams, and
//! `mpitask run` must hand both to its command as it found them.
#![no_main]

// SAFETY: with `no_main`, nothing else defines this symbol.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    mpitask::main().into()
}
