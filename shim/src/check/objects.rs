//! The making and freeing of objects, and those that are never freed.

use std::ffi::c_int;

use mpitask_protocol::calls::{Combiner, Kind, Role};
use mpitask_protocol::snapshot::Call;
use mpitask_protocol::violation::Rule;
use rustc_hash::FxHashMap;

use super::intercepted::{Intercepted, ProgramsCall};
use super::library::{Comm, output};
use super::state::{Checker, update, with_checker};
use super::{contexts, windows};
use crate::rank::Rank;

/// The calls that have made each handle. A group's may be given out several times, and is freed as often.
#[derive(Default)]
pub struct Objects(FxHashMap<u64, Vec<Call>>);

impl Checker {
    pub fn report_leaks(&mut self) {
        let mut leaked: Vec<Call> = self.books.objects.0.drain().flat_map(|(_, calls)| calls).collect();
        leaked.sort_unstable_by_key(|call| (call.site, call.path));
        leaked.into_iter().for_each(|call| self.report_own(Rule::Leak, call));
    }
}

/// Runs a call that may free an object. Another thread may get the same handle as soon as that is free, so it is forgotten first.
pub fn freeing(rank: &Rank, raw: &Intercepted, run: impl FnOnce() -> c_int) -> c_int {
    let roles = [Role::CommAt, Role::WinAt, Role::FileAt, Role::TypeAt, Role::Freed];
    let Some(handle) = roles.into_iter().find_map(|role| raw.handle_behind(rank, role)) else { return run() };
    with_checker(|checker| {
        checker.close_window(handle);
        let makers = checker.books.objects.0.get_mut(&handle)?;
        makers.pop();
        // A predefined datatype stays, whatever the program tries.
        makers.is_empty().then(|| checker.books.datatypes.forget(handle))?;
        checker.books.objects.0.remove(&handle)
    });
    let twin = with_checker(|checker| checker.books.contexts.twin(handle));
    let code = run();
    if code == 0 {
        update(|checker| checker.books.contexts.forget(handle, twin));
        twin.into_iter().for_each(Comm::free);
    }
    code
}

/// `call` has succeeded.
pub fn note_new(call: &ProgramsCall) -> Option<()> {
    let (kind, rank) = (call.spec().kind, call.rank);
    let handle = (kind != Kind::TypeContents).then(|| call.handle_behind(rank, Role::New))??;
    match kind {
        Kind::SessionInit | Kind::NewType(Combiner::F90Real | Combiner::F90Complex | Combiner::F90Integer) => {
            return None;
        }
        Kind::NewComm(_) if handle == rank.comm_null => return None,
        Kind::NewComm(_) | Kind::NewFile => _ = contexts::add_twin(call, handle),
        Kind::NewWindow => _ = contexts::add_twin(call, handle).and_then(|twin| windows::add(call, handle, twin)),
        Kind::NewType(combiner) => _ = with_checker(|checker| checker.books.datatypes.add(call, combiner, handle)),
        // The empty group is predefined.
        // SAFETY: the library has just returned the group.
        Kind::Plain if handle == rank.group_null || unsafe { output!(i32, "Group_size", handle) } == Some(0) => {
            return None;
        }
        _ => {}
    }
    update(|checker| checker.books.objects.0.entry(handle).or_default().push(call.cited));
    Some(())
}
