//! The memory that a rank shares with its daemon.
//!
//! The rank writes and never waits; the daemon reads and trusts nothing, since a faulty program can
//! scribble anywhere. Every word is atomic, all zeros is the empty state, and a region is mapped
//! as it fills.
//!
//! `slots`, `threads` and `requests` have the records, and `region` lays them out. Each book adds its methods to [`Region`] in a
//! file of its own; `store` and `reader` use the books, and `mapping` puts a region into a process.

mod annex;
mod arena;
mod call;
mod cell;
mod channels;
mod collectives;
mod mapping;
mod member_counts;
mod objects;
mod past_states;
mod reader;
mod region;
mod request_sets;
mod requests;
mod sites;
mod slots;
mod stopwatch;
mod store;
mod system;
mod table;
mod threads;
mod traffic;
mod windows;

pub use annex::{AllAtomic, Annex};
pub use call::{RawCall, RawId, RawTransfer};
pub use channels::{ChannelId, Counter};
pub use mapping::{Mapping, REGION_SIZE, create_region};
pub use member_counts::Side;
pub use objects::Object;
pub use past_states::PastState;
pub use reader::Timing;
pub use region::{EXIT_FRAMES, Region};
pub use request_sets::{REQUEST_SETS, SetSlot, Taken};
pub use requests::{Mark, RequestSlot, SlotState};
pub use sites::{path_site, script_site};
pub use stopwatch::Stopwatch;
pub use store::Store;
pub use system::{above_standard_streams, create_memfd};
pub use table::{Slot, Table};
pub use threads::{Pulse, Streak, ThreadReader, ThreadSlot};
pub use windows::Target;
