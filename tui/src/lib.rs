//! `mpitask top`. A [`Model`] changes only in [`update`], and [`view`] draws it. Neither touches a clock, a file
//! or a socket, and what they show of MPI comes from the analysis.
//!
//! All work that grows faster than the number of ranks, or that may wait, is done on the sampler's thread.
#![forbid(unsafe_code)]

mod actions;
mod banner;
mod event_loop;
mod filter;
mod fold_members;
mod index;
mod layout;
mod listing;
mod model;
mod mouse;
mod page;
mod pages;
mod rebuild;
mod sample;
mod sampler;
mod sort;
mod terminal;
mod text;
mod theme;
mod timeline;
mod track;
mod traffic;
mod update;
mod view;
mod viewport;

pub use event_loop::run;
pub use model::{Model, Settings};
pub use sample::{JobData, Sample};
pub use sampler::{Feed, Focus, Histories, Round, SampledRound, Sampler};
pub use update::{Effect, Msg, update};
pub use view::view;
