//! How the program's MPI library lays out its handles and statuses.

use std::sync::atomic::AtomicU64;

use mpitask_protocol::abi::{self, Abi};

use crate::loader::Library;

/// Room for an `MPI_Status` of any library.
pub type StatusSpace = [AtomicU64; 4];

/// What the hot path must know of the library. The private fields decide how much of the program's memory is read.
#[derive(Clone, Copy)]
pub struct MpiFormat {
    /// The bits of an argument that are the handle.
    mask: u64,
    pub request_null: u64,
    /// A request whose handle matches under this mask was complete when it was made.
    complete_mask: u64,
    complete_value: u64,
    pub root: i32,
    pub proc_null: i32,
    /// The value of `MPI_IN_PLACE`.
    pub in_place: i8,
    status_size: u8,
    status_source: u8,
    status_ignore: u8,
}

impl MpiFormat {
    /// # Safety
    /// `library` must be the one that the wrappers lead to, and `abi` its family.
    pub unsafe fn new(library: &Library, abi: Abi) -> Option<Self> {
        let constants = abi.constants();
        let (complete_mask, complete_value) = match abi {
            Abi::Mpich => (abi::MPICH_KIND_MASK, abi::MPICH_BUILT_IN),
            _ => (u64::MAX, library.handle(abi, abi::EMPTY_REQUEST).unwrap_or(0)),
        };
        (constants.status_size <= size_of::<StatusSpace>()).then_some(Self {
            mask: u64::MAX >> (64 - 8 * constants.handle_size),
            request_null: library.handle(abi, abi::REQUEST_NULL)?,
            complete_mask,
            complete_value,
            root: constants.root,
            proc_null: constants.proc_null,
            in_place: constants.in_place,
            status_size: constants.status_size as u8,
            status_source: constants.status_source as u8,
            status_ignore: constants.status_ignore as u8,
        })
    }

    /// Whether a handle has 64 bits, and not 32.
    #[inline(always)]
    pub fn is_wide(self) -> bool {
        self.mask == u64::MAX
    }

    /// Of a handle, in bytes.
    #[inline(always)]
    pub fn width(self) -> usize {
        if self.is_wide() { 8 } else { 4 }
    }

    /// The handle that a word holds, without the garbage above a narrow one.
    #[inline(always)]
    pub fn handle(self, word: u64) -> u64 {
        word & self.mask
    }

    /// Whether nobody can have to wait for this request.
    #[inline(always)]
    pub fn is_inert(self, request: u64) -> bool {
        request == self.request_null || request & self.complete_mask == self.complete_value
    }

    /// In bytes.
    #[inline(always)]
    pub fn status_size(self) -> usize {
        self.status_size.into()
    }

    /// Which `int` of a status is the source. The tag follows.
    #[inline(always)]
    pub fn status_source(self) -> usize {
        self.status_source.into()
    }

    /// The value of `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE`.
    #[inline(always)]
    pub fn status_ignore(self) -> usize {
        self.status_ignore.into()
    }
}

/// A handle that the library has predefined, returned or accepted, and so may be asked about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ValidHandle(u64);

impl ValidHandle {
    /// # Safety
    /// The library must know `handle`, for as long as the result is used in queries.
    pub unsafe fn new(handle: u64) -> Self {
        Self(handle)
    }

    pub fn predefined(library: &Library, abi: Abi, handle: abi::PredefinedHandle) -> Option<Self> {
        library.handle(abi, handle).map(Self)
    }

    pub fn raw(self) -> u64 {
        self.0
    }
}
