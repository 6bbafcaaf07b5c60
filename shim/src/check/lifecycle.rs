//! The start of the checks inside `MPI_Init`, and the audit inside `MPI_Finalize`.
#![forbid(unsafe_code)]

use std::ffi::c_int;

use mpitask_protocol::abi::Abi;
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::violation::{Checking, Rule};

use super::datatypes::Datatypes;
use super::intercepted::ProgramsCall;
use super::library::Library;
use super::operations::{Outcome, Tracked};
use super::state::{CheckBooks, Checker, set_checker, update};
use crate::rank::Rank;

pub fn start(call: &ProgramsCall) -> c_int {
    let code = call.forward();
    let show = |stage| call.rank.objects().change_identity(|identity| identity.checking = Some(stage));
    if code == 0 {
        show(Checking::Joining);
        show(join(call.rank).map_or(Checking::Sends, |()| Checking::Everything));
    }
    code
}

fn join(rank: &'static Rank) -> Option<()> {
    let (own_rank, size) =
        rank.queries.group(rank.comm_world).and_then(|world| Some((WorldRank(world.own_rank()?), world.size()?)))?;
    // The launcher may not have said, and `check` counts the ranks that take part.
    rank.objects().change_identity(|identity| identity.world_size = identity.world_size.or(Some(size)));
    let (library, mut books) =
        (Library::join(rank)?, CheckBooks { datatypes: Datatypes::predefined(rank), ..CheckBooks::default() });
    books.notes.sent = vec![0; size as usize];
    set_checker(Some(Checker { rank, own_rank, library, books }));
    // Libraries free their objects in the callbacks that `MPI_Finalize` runs first. This one comes after all of those.
    rank.queries.on_deletion(if rank.abi == Abi::Mpich { rank.comm_world } else { rank.comm_self }, audit)
}

extern "C" fn audit() -> c_int {
    update(|checker| checker.audit());
    set_checker(None);
    0
}

impl Checker {
    fn audit(&mut self) {
        let mut left: Vec<Box<Tracked>> = self.books.requests.drain().map(|(_, tracked)| tracked).collect();
        left.sort_unstable_by_key(|tracked| tracked.plan.call.site);
        for Tracked { plan, started, .. } in left.into_iter().map(|tracked| *tracked) {
            self.report_own(if started.is_some() { Rule::Unfinished } else { Rule::Leak }, plan.call);
            started.into_iter().for_each(|started| self.finish(&plan, started, Outcome::Abandoned));
        }
        for id in std::mem::take(&mut self.books.probed).into_values() {
            self.books.pairing.withdraw(id);
        }
        self.close_windows();
        self.report_leaks();
        self.publish();

        // The rest waits for the other ranks, which may never come.
        if self.read_last_notes().is_some() {
            self.compare_pairs();
            for message in self.books.pairing.take_unreceived() {
                self.report(Rule::Unreceived, &[(message.sender, message.call)], 0);
            }
        }
        self.test_loose_gates();
        // The library may still write to those that are left.
        std::mem::forget(std::mem::take(&mut self.books.loose_gates));
        self.publish();
        self.library.world.free();
    }
}
