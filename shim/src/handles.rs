//! From the library's handles to our objects. Any thread looks up without a lock; changes are made
//! under the lock of the rank's objects.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

use mpitask_shm::{AllAtomic, Annex, RawId, Slot, Store, Table};

struct Binding {
    handle: AtomicU64,
    id: AtomicU32,
    /// How many times the program must free the handle.
    copies: AtomicU32,
    fact: AtomicI64,
    /// A communicator's [`Lengths`].
    lengths: [AtomicU32; 3],
}

/// How long the arrays are that a collective on some communicator takes.
#[derive(Clone, Copy, Default)]
pub struct Lengths {
    pub peers: u32,
    pub local: u32,
    /// The neighbors that this process receives from.
    pub sources: u32,
}

impl Binding {
    const fn new(id: RawId, fact: i64) -> Self {
        Self {
            handle: AtomicU64::new(0),
            id: AtomicU32::new(id.0),
            copies: AtomicU32::new(0),
            fact: AtomicI64::new(fact),
            lengths: [const { AtomicU32::new(0) }; 3],
        }
    }
}

// SAFETY: all its fields are atomic integers.
#[allow(unsafe_code)]
unsafe impl AllAtomic for Binding {}

impl Slot for Binding {
    #[inline(always)]
    fn key(&self) -> &AtomicU64 {
        &self.handle
    }
}

static BINDINGS: Table<Binding> = Table::new([const { Binding::new(RawId::ABSENT, 0) }; _]);

static ANNEX: Annex = Annex::private();

static UNBOUND: Binding = Binding::new(RawId::UNKNOWN, -1);

static VERSION: AtomicU64 = AtomicU64::new(1);

/// What is looked up after [`version`] holds for as long as that gives the same number.
#[derive(Clone, Copy)]
pub struct Version(u64);

impl Version {
    /// Never 0.
    #[inline(always)]
    pub fn number(self) -> u64 {
        self.0
    }
}

#[inline(always)]
pub fn version() -> Version {
    Version(VERSION.load(Acquire))
}

/// The store is proof that the lock is held.
fn outdate_look_ups(_: &mut Store) {
    VERSION.store(VERSION.load(Relaxed) + 1, Release);
}

#[derive(Clone, Copy)]
pub struct KnownObject(&'static Binding);

impl KnownObject {
    #[inline(always)]
    pub fn id(self) -> RawId {
        RawId(self.0.id.load(Relaxed))
    }

    /// A datatype's size. This and the next two are negative if the object is not known.
    #[inline(always)]
    pub fn size(self) -> i64 {
        self.fact()
    }

    /// A predefined operation's id.
    #[inline(always)]
    pub fn op_id(self) -> i64 {
        self.fact()
    }

    /// This process's rank in an intracommunicator.
    #[inline(always)]
    pub fn own_rank(self) -> i64 {
        self.fact()
    }

    /// All 0 unless the object is a known communicator.
    pub fn lengths(self) -> Lengths {
        let [peers, local, sources] = self.0.lengths.each_ref().map(|length| length.load(Relaxed));
        Lengths { peers, local, sources }
    }

    #[inline(always)]
    fn fact(self) -> i64 {
        self.0.fact.load(Relaxed)
    }
}

#[inline(always)]
pub fn look_up(handle: u64) -> KnownObject {
    let home = BINDINGS.home(handle);
    if home.handle.load(Acquire) == handle {
        return KnownObject(home);
    }
    crate::cold_path();
    // The predefined handles take a third of the homes, so a busy one such as `MPI_COMM_WORLD` is often displaced.
    KnownObject(
        BINDINGS.hinted(handle).filter(|it| it.handle.load(Acquire) == handle).unwrap_or_else(|| search(handle)),
    )
}

#[cold]
#[inline(never)]
fn search(handle: u64) -> &'static Binding {
    find(handle).unwrap_or(&UNBOUND)
}

fn find(handle: u64) -> Option<&'static Binding> {
    BINDINGS.find(&ANNEX, handle, |_| true).map(|(_, binding)| binding)
}

/// Makes `handle` stand for `id`, taking over one hold on it.
pub fn bind(store: &mut Store, handle: u64, id: RawId, fact: i64) {
    bind_with_lengths(store, handle, id, fact, Lengths::default());
}

pub fn bind_with_lengths(store: &mut Store, handle: u64, id: RawId, fact: i64, lengths: Lengths) {
    // The library may reuse a handle before the thread that freed it has told us.
    let stale = find(handle).inspect(|stale| store.release(RawId(stale.id.load(Relaxed))));
    let new = || Some(BINDINGS.place(&ANNEX, None, handle, |slot| slot.handle.load(Relaxed) == 0)?.1);
    let Some(binding) = stale.or_else(new) else { return store.lose(id) };
    binding.id.store(id.0, Relaxed);
    binding.copies.store(1, Relaxed);
    binding.fact.store(fact, Relaxed);
    let Lengths { peers, local, sources } = lengths;
    binding.lengths.iter().zip([peers, local, sources]).for_each(|(word, length)| word.store(length, Relaxed));
    binding.handle.store(handle, Release);
    outdate_look_ups(store);
}

/// Notes that the library has handed out `handle` once more. False if the handle is new. The store is proof that the lock is held.
pub fn add_copy(_: &mut Store, handle: u64) -> bool {
    find(handle).map(|binding| binding.copies.fetch_add(1, Relaxed)).is_some()
}

/// Notes that the program has freed `handle`, which stood for `id`.
pub fn unbind(store: &mut Store, handle: u64, id: RawId) {
    if let Some(binding) = find(handle).filter(|binding| binding.id.load(Relaxed) == id.0)
        && binding.copies.fetch_sub(1, Relaxed) == 1
    {
        binding.handle.store(0, Release);
        binding.id.store(RawId::ABSENT.0, Relaxed);
        binding.fact.store(-1, Relaxed);
        outdate_look_ups(store);
        store.release(id);
    }
}
