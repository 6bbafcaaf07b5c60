//! This host and its processes, as `/proc` and `/sys` show them, for the daemon, the tracer and the client.
//!
//! The `procfs` crate parses the kernel's files. Where a file is parsed here instead, a comment says what the crate lacks.

pub mod addresses;
pub mod cpus;
mod files;
pub mod log_file;
pub mod maps;
pub mod memory;
pub mod ports;
pub mod process;
pub mod regions;
pub mod signals;
pub mod sockets;
pub mod system_calls;
pub mod threads;
pub mod tracer;
