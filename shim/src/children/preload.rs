//! The shim's entry in the environment that a child is to get.

use std::ffi::{CStr, CString, c_char};
use std::ptr;

use mpitask_protocol::environment::{is_shim, preloads};

use super::bare;

const PREFIX: &[u8] = b"LD_PRELOAD=";
/// A larger environment is left as it is.
const MOST_VARIABLES: usize = 2048;
/// Signal handlers have small stacks, so this is less than `PATH_MAX`.
const LONGEST_TEXT: usize = 1024;

/// Null, or strings that end with a null pointer.
pub type StringList = *const *const c_char;

/// # Safety
/// The list must outlive `'a`.
pub unsafe fn strings<'a>(list: StringList) -> impl Iterator<Item = &'a CStr> {
    // SAFETY: nothing past the null pointer is read.
    let pointers = (0..).map_while(move |index| (!list.is_null()).then(|| unsafe { *list.add(index) }));
    // SAFETY: the others are strings.
    pointers.take_while(|text| !text.is_null()).map(|text| unsafe { CStr::from_ptr(text) })
}

/// Shows `look` the parts as one string, without allocating. `None` if that is too long.
pub fn joined<'a, T>(parts: impl IntoIterator<Item = &'a [u8]>, look: impl FnOnce(&CStr) -> T) -> Option<T> {
    let mut buffer = [0; LONGEST_TEXT];
    for (index, byte) in parts.into_iter().flatten().enumerate() {
        *buffer.get_mut(index)? = *byte;
    }
    CStr::from_bytes_until_nul(&buffer).ok().map(look)
}

pub struct Preload<'a> {
    variables: StringList,
    value: &'a [u8],
    shim: &'a [u8],
}

impl Preload<'_> {
    /// # Safety
    /// `variables` must outlive the result.
    pub unsafe fn among(variables: StringList) -> Option<Self> {
        // SAFETY: the caller vouches for the list.
        let value = unsafe { strings(variables) }.filter_map(|pair| pair.to_bytes().strip_prefix(PREFIX)).last()?;
        Some(Self { variables, value, shim: preloads(value).find(|path| is_shim(path))? })
    }

    pub fn is_gone(&self) -> bool {
        joined([self.shim], |path| !bare::may_access(path, libc::R_OK)) == Some(true)
    }

    fn others(&self) -> impl Iterator<Item = &[u8]> {
        preloads(self.value).filter(|path| !is_shim(path)).flat_map(|path| [b":", path]).skip(1)
    }

    /// Shows `look` a copy of the environment.
    #[inline(never)]
    pub fn without_shim<T>(&self, look: impl FnOnce(StringList) -> T) -> Option<T> {
        let with_rest = |rest: &CStr| {
            // SAFETY: see `among`.
            let kept = unsafe { strings(self.variables) }.filter(|pair| !pair.to_bytes().starts_with(PREFIX));
            let mut copy = [ptr::null(); MOST_VARIABLES + 1];
            for (index, pair) in kept.chain(self.others().next().map(|_| rest)).enumerate() {
                *copy.get_mut(index).filter(|_| index < MOST_VARIABLES)? = pair.as_ptr();
            }
            Some(look(copy.as_ptr()))
        };
        joined([PREFIX].into_iter().chain(self.others()), with_rest)?
    }

    /// Removes the shim from this process's own environment. The variable stays, since other threads may be walking the list.
    pub fn remove_for_good(&self) {
        if let Ok(rest) = CString::new(self.others().flatten().copied().collect::<Vec<_>>()) {
            // SAFETY: for a variable that exists, glibc replaces one pointer and frees nothing.
            unsafe { libc::setenv(c"LD_PRELOAD".as_ptr(), rest.as_ptr(), 1) };
        }
    }
}
