//! Places in a rank's code.

use serde::{Deserialize, Serialize};

use crate::calls::Function;
use crate::ids::Site;

/// The call that made an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub function: Function,
    pub site: Site,
}

/// An executable or library, as loaded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Module {
    /// Bytes, since a path need not be text.
    pub path: Vec<u8>,
    /// Empty if the module has none.
    pub build_id: Vec<u8>,
    pub start: u64,
    pub end: u64,
    /// What to subtract from an address to get the one in the file.
    pub bias: u64,
}
