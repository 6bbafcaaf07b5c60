//! The screens, drawn from recorded and synthetic jobs. `INSTA_UPDATE=always` writes the snapshots again.
#![cfg(test)]

mod finding_the_way;
mod pictures;
mod robustness;
mod support;
mod time;
