//! Real MPI jobs, watched through the real binary. `cargo xtask test` provides the MPIs.
#![cfg(test)]

mod books;
mod cluster;
mod command_line;
mod communicators;
mod constants;
mod crashes;
mod daemon;
mod datatypes;
mod doctor;
mod false_alarms;
mod hangs;
mod harmless;
mod healthy;
mod lam;
mod languages;
mod limits;
mod loading;
mod machine;
mod manual;
mod messages;
mod names;
mod network;
mod packages;
mod real_programs;
mod reports;
mod saved;
mod screenshot;
mod soak;
mod stacks;
mod support;
mod table;
mod top;
mod traffic;
mod traps;
mod watch;
