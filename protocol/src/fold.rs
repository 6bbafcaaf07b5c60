//! Rewrites a process so that ranks which do the same have equal books, which are then sent and held only once.
//!
//! As recorded, no two ranks' books are equal: each has its own peers, and has loaded its modules at other addresses.

use std::ops::Range;

use crate::books::Books;
use crate::call::Call;
use crate::calls::Role;
use crate::code::Module;
use crate::communicator::CommKind;
use crate::fingerprint;
use crate::ids::{CommRank, Peer, RecordedPeer, RelativeRank, Site};
use crate::level::{Level, Topic};
use crate::profile::Partners;
use crate::snapshot::{Liveness, Process};
use crate::stack::Trace;

/// Where modules are moved to: above all real addresses, and exact in a saved file's reader that has only doubles.
const MOVED: Range<u64> = 1 << 52..1 << 53;
const ALIGNMENT: u64 = 1 << 20;

/// `level` is what the process was read at.
pub fn fold(process: &mut Process, level: Level) {
    if level == Level::Diagnosis {
        drop_unused_self(&mut process.books);
    }
    make_relative(&mut process.books, process.identity.rank.map_or(0, |rank| rank.0));
    drop_lone_weights(&mut process.books);
    if !level.includes(Topic::Modules) {
        // An address means nothing without its module.
        change_sites(process, |_| Site(0));
    } else if process.identity.checking.is_none() {
        // Other ranks of a checked job cite this one's calls by their real addresses.
        move_modules(process);
    }
}

/// Leaves each thread its last call, and those that name no rank, which are looked for on every rank of a cycle. A process that is
/// ending keeps all, since it may be gone before anybody asks.
pub fn cut_histories(process: &mut Process) {
    if process.liveness == Liveness::Exited || process.vitals.ending.is_some() {
        return;
    }
    let books = &mut process.books;
    for position in 0..books.threads.len() {
        let thread = &books.threads[position];
        let Some((last, earlier)) = thread.history.split_last().filter(|_| thread.abort().is_none()) else { continue };
        let is_kept = |call| books.communicator(call).is_some_and(|comm| books.names_no_rank(call, comm.peers().size));
        let kept = Vec::from_iter(earlier.iter().filter(|past| is_kept(&past.call)).chain([last]).cloned());
        let thread = &mut books.threads[position];
        thread.is_history_cut |= kept.len() < thread.history.len();
        thread.history = kept.into();
    }
}

/// Gives the books the base 0, in which a rank is its own number.
pub fn make_absolute(books: &mut Books) {
    rebase(books, 0, |_| false);
}

/// `MPI_COMM_SELF` is different on each rank.
fn drop_unused_self(books: &mut Books) {
    let own = books.communicators.iter().find(|(_, comm)| comm.kind == CommKind::OwnProcess).map(|(id, _)| *id);
    let is_used = |id| books.channels.iter().any(|it| it.comm == id) || books.calls().any(|it| it.comm == Some(id));
    if let Some(unused) = own.filter(|id| !is_used(*id)) {
        books.communicators.remove(&unused);
    }
}

/// A weight matters only beside another.
fn drop_lone_weights(books: &mut Books) {
    for call in books.profile.iter_mut().flat_map(|profile| &mut profile.calls) {
        if let [(_, weight @ 2..)] = &mut call.next[..] {
            *weight = 1;
        }
    }
}

/// A root is the same for all members, and so is a master, which is mostly rank 0.
fn make_relative(books: &mut Books, base: u32) {
    rebase(books, base, |rank| rank.0 != 0);
}

fn rebase(books: &mut Books, base: u32, is_relative: impl Fn(CommRank) -> bool) {
    let earlier = std::mem::replace(&mut books.base, base);
    let rebased = |peer: RecordedPeer| match peer.resolve(earlier) {
        Peer::Rank(rank) if is_relative(rank) => RecordedPeer::Relative(RelativeRank::new(rank, base)),
        peer => RecordedPeer::Fixed(peer),
    };
    let has_no_root = |call: &&mut Call| !call.function.spec().has(Role::Root) && !call.function.spec().is_collective();
    for Call { transfer, second, .. } in books.calls_mut().filter(has_no_root) {
        std::iter::once(transfer).chain(second).for_each(|half| half.peer = half.peer.map(rebased));
    }
    books.channels.iter_mut().for_each(|channel| channel.peer = rebased(channel.peer));
    let rebase_rank = |rank: &mut RelativeRank| *rank = RelativeRank::new(rank.resolve(earlier), base);
    books.communicators.iter_mut().for_each(|(_, comm)| rebase_rank(&mut comm.rank));
    for call in books.profile.iter_mut().flat_map(|profile| &mut profile.calls) {
        if let Partners::Peers(_, peers) = &mut call.partners {
            peers.iter_mut().for_each(rebase_rank);
        }
    }
}

/// Moves each module to an address that depends only on its file.
fn move_modules(process: &mut Process) {
    let loaded = process.books.modules.clone();
    let mut moved: Vec<Module> = Vec::with_capacity(loaded.len());
    for module in &loaded {
        let slot = fingerprint((&module.path, &module.build_id)) % ((MOVED.end - MOVED.start) / ALIGNMENT);
        let start = MOVED.start + slot * ALIGNMENT;
        let is_free = |end: u64| end < MOVED.end && moved.iter().all(|other| other.end <= start || end <= other.start);
        let can_move =
            module.start < module.end && module.end < MOVED.start && is_free(start + (module.end - module.start));
        let by = if can_move { start - module.start } else { 0 };
        let [start, end, bias] = [module.start, module.end, module.bias].map(|address| address.wrapping_add(by));
        moved.push(Module { start, end, bias, ..module.clone() });
    }
    change_sites(process, |site| {
        let found = loaded.iter().zip(&moved).rfind(|(module, _)| module.contains(site));
        found.map_or(site, |(module, moved)| Site(site.0 - module.start + moved.start))
    });
    process.books.modules = moved.into();
}

fn change_sites(Process { books, trace, .. }: &mut Process, changed: impl Fn(Site) -> Site) {
    let change = |site: &mut Site| *site = changed(*site);
    books.calls_mut().for_each(|call| change(&mut call.site));
    books.origins_mut().for_each(|origin| change(&mut origin.site));
    books.profile.iter_mut().flat_map(|profile| profile.origins_mut()).for_each(|origin| change(&mut origin.site));
    books.paths.iter_mut().flat_map(|path| [&mut path.entry, &mut path.inner]).for_each(change);
    books.exit_frames.iter_mut().for_each(change);
    if let Some(Trace::Stacks(stacks)) = trace.as_deref_mut() {
        stacks.iter_mut().flat_map(|stack| &mut stack.frames).for_each(|frame| change(&mut frame.site));
    }
}
