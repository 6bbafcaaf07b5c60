//! What a call's pointers lead to. The role of each says what MPI's rules promise of it, and the views here read no more
//! than that, and only during the call.

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;
use std::num::NonZeroUsize;

use mpitask_protocol::calls::{Kind, Role};

use super::argument::Argument;
use super::call::Invocation;
use crate::format::{MpiFormat, StatusSpace, ValidHandle};

impl Invocation<'_> {
    /// The handle behind a role that points to a single one. `None` for any other role.
    #[inline(always)]
    pub fn handle_behind(&self, role: Role, format: MpiFormat) -> Option<u64> {
        let wide = match (role, self.spec().kind) {
            // This function stores any number of handles.
            (Role::New, Kind::TypeContents) => return None,
            (Role::FileAt, _) | (Role::New, Kind::NewFile) => true,
            (Role::CommAt | Role::WinAt | Role::TypeAt | Role::SessionAt, _) => format.is_wide(),
            (Role::New | Role::Request | Role::Message, _) => format.is_wide(),
            _ => return None,
        };
        // SAFETY: each of these roles points to one handle. That of a file is a pointer in every library.
        unsafe { self.get(role)?.handle_at(0, wide) }
    }

    /// The object that the call has made, if the call has succeeded.
    #[inline(always)]
    pub fn made(&self, format: MpiFormat) -> Option<ValidHandle> {
        let handle = if self.has_succeeded() { self.handle_behind(Role::New, format)? } else { return None };
        // SAFETY: the library has just returned the handle.
        Some(unsafe { ValidHandle::new(handle) })
    }

    /// The group that the call was given, if the call has succeeded.
    pub fn accepted_group(&self, format: MpiFormat) -> Option<ValidHandle> {
        let group = self.get(Role::Group).filter(|_| self.has_succeeded())?;
        // SAFETY: the library has just accepted the handle.
        Some(unsafe { ValidHandle::new(format.handle(group.word())) })
    }

    /// The group that the call is given, before the library has checked it. `None` for `null`, which a freed group becomes.
    pub fn given_group(&self, format: MpiFormat, null: u64) -> Option<ValidHandle> {
        let group = Some(format.handle(self.get(Role::Group)?.word())).filter(|group| ![0, null].contains(group))?;
        // SAFETY: MPI requires any other handle to be valid, and the library is about to use this one.
        Some(unsafe { ValidHandle::new(group) })
    }

    pub fn name(&self) -> Option<String> {
        let name = self.get(Role::Name).filter(|name| name.0 != 0)?;
        // SAFETY: this role is a C string.
        Some(unsafe { CStr::from_ptr(name.0 as *const c_char) }.to_string_lossy().into_owned())
    }

    /// Whether the call is a poll that has returned without an error, and found nothing.
    #[inline(always)]
    pub fn has_found_nothing(&self) -> bool {
        let answer = self.get(Role::Flag).or(self.get(Role::Outcount)).filter(|_| self.has_succeeded());
        // SAFETY: both roles point to an `int`, which the library has just written.
        answer.is_some_and(|answer| unsafe { answer.read::<i32>(0) } == 0)
    }

    /// The position of the one request that the call has completed.
    #[inline(always)]
    pub fn completed_index(&self) -> Option<usize> {
        // SAFETY: this role points to an `int`.
        usize::try_from(unsafe { self.get(Role::Index).filter(|_| self.has_succeeded())?.int_at(0) }?).ok()
    }

    #[inline(always)]
    pub fn completed_indices(&self) -> Option<Indices<'_>> {
        let first = self.get(Role::Indices).filter(|_| self.has_succeeded())?;
        // SAFETY: this role points to an `int`.
        let count = usize::try_from(unsafe { self.get(Role::Outcount)?.int_at(0) }?).ok()?;
        Some(Indices { first, count, call: PhantomData })
    }

    #[inline(always)]
    fn request_count(&self) -> usize {
        self.get(Role::Length).map_or(1, |length| length.int().max(0) as usize)
    }

    /// `None` for a null array.
    #[inline(always)]
    pub fn requests(&self) -> Option<RequestHandles<'_>> {
        let (array, single) = (self.get(Role::Requests).filter(|array| array.0 != 0), self.get(Role::Polled));
        let (given, by_value) = (single.or(array)?, single.is_some());
        Some(RequestHandles { given, by_value, count: self.request_count(), ..RequestHandles::NONE })
    }

    #[inline(always)]
    fn status_count(&self) -> usize {
        if self.spec().has(Role::Statuses) { self.request_count() } else { 1 }
    }

    #[inline(always)]
    pub fn statuses(&self) -> Statuses<'_> {
        Statuses { first: self.status_argument().unwrap_or(0), count: self.status_count(), call: PhantomData }
    }

    /// If the program ignores the call's statuses, has the library write them to what `space` gives for their number.
    #[inline(always)]
    pub fn provide_statuses(&self, format: MpiFormat, space: impl FnOnce(usize) -> &'static [StatusSpace]) {
        if self.status_argument() == Some(format.status_ignore())
            && let Some(space) = space(self.status_count()).get(..self.status_count())
        {
            // SAFETY: the space holds all of the call's statuses, lasts for good, and may be written through a shared reference.
            unsafe { self.replace_status_argument(space.as_ptr() as usize) };
        }
    }
}

/// The handles of a call's requests, as they are now: the library overwrites those that it completes.
#[derive(Clone, Copy)]
pub struct RequestHandles<'a> {
    /// An array, or the one handle that is passed by value.
    given: Argument,
    by_value: bool,
    count: usize,
    /// Whether a handle is wide, where that is a constant.
    known_width: Option<bool>,
    call: PhantomData<&'a Invocation<'a>>,
}

impl<'a> RequestHandles<'a> {
    pub const NONE: Self = Self { given: Argument(0), by_value: false, count: 0, known_width: None, call: PhantomData };

    #[inline(always)]
    pub fn count(self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn get(self, position: usize, format: MpiFormat) -> Option<u64> {
        let wide = self.known_width.unwrap_or(format.is_wide());
        if position >= self.count {
            None
        } else if self.by_value {
            Some(format.handle(self.given.word()))
        } else {
            // SAFETY: the array has `count` handles of this width.
            Some(unsafe { if wide { self.given.read(position) } else { self.given.read::<u32>(position).into() } })
        }
    }

    /// Where the program keeps the handle at `position`.
    #[inline(always)]
    pub fn address(self, position: usize, format: MpiFormat) -> usize {
        self.given.0.wrapping_add(position * format.width())
    }

    /// The array as it is now. The result must not be kept while the library is called.
    #[inline(always)]
    pub fn bytes(self, format: MpiFormat) -> &'a [u8] {
        if self.by_value || self.count == 0 {
            return &[];
        }
        // SAFETY: the array has `count` handles, and MPI forbids other threads to change it during the call.
        unsafe { std::slice::from_raw_parts(self.given.0 as *const u8, self.count * format.width()) }
    }

    /// The same, if its handles are of that width. Code that is compiled for each width need not ask for it in its loops.
    #[inline(always)]
    pub fn of_width(self, is_wide: bool, format: MpiFormat) -> Option<Self> {
        (format.is_wide() == is_wide).then_some(Self { known_width: Some(is_wide), ..self })
    }
}

/// The positions of the requests that a call has completed.
#[derive(Clone, Copy)]
pub struct Indices<'a> {
    first: Argument,
    count: usize,
    call: PhantomData<&'a Invocation<'a>>,
}

impl Indices<'_> {
    #[inline(always)]
    pub fn count(self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn get(self, at: usize) -> Option<i32> {
        // SAFETY: the library has written `count` of them.
        (at < self.count).then(|| unsafe { self.first.int_at(at) })?
    }
}

#[derive(Clone, Copy)]
pub struct Statuses<'a> {
    first: usize,
    count: usize,
    call: PhantomData<&'a Invocation<'a>>,
}

impl<'a> Statuses<'a> {
    pub const NONE: Self = Self { first: 0, count: 0, call: PhantomData };

    /// `None` also if the statuses are ignored.
    #[inline(always)]
    pub fn get(self, at: usize, format: MpiFormat) -> Option<Status<'a>> {
        let first =
            NonZeroUsize::new(self.first).filter(|_| self.first != format.status_ignore() && at < self.count)?;
        Some(Status { address: first.checked_add(at * format.status_size())?, call: PhantomData })
    }
}

#[derive(Clone, Copy)]
pub struct Status<'a> {
    address: NonZeroUsize,
    call: PhantomData<&'a Invocation<'a>>,
}

impl Status<'_> {
    pub fn address(self) -> usize {
        self.address.get()
    }

    #[inline(always)]
    pub fn source_and_tag(self, format: MpiFormat) -> (i32, i32) {
        let (status, source) = (Argument(self.address.get()), format.status_source());
        // SAFETY: the address is that of a status, which has these two fields.
        unsafe { (status.read(source), status.read(source + 1)) }
    }
}
