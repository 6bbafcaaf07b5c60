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
    /// Set if the module stands for one function of a script.
    pub function: Option<String>,
}

impl Module {
    pub fn contains(&self, site: Site) -> bool {
        (self.start..self.end).contains(&site.0)
    }
}

/// The way from a line of the program's, through a library such as PETSc, to an MPI call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallPath {
    /// From 1.
    pub number: u16,
    /// In the library's function that the program has called.
    pub entry: Site,
    /// Where the library has called MPI.
    pub inner: Site,
    /// Equal on all ranks for the same way through the library.
    pub fingerprint: u64,
}
