//! What each thread remembers of where it has lately sent to and received from.

use std::cell::Cell;

use mpitask_shm::{Counter, RawId, RawTransfer};

use crate::handles::Version;

const ROUTE_BITS: u32 = 6;

/// The arguments that decide a route, as they arrived.
#[derive(Clone, Copy)]
pub struct RouteKey {
    pub envelope: u64,
    pub comm: u64,
    pub datatype: u64,
}

/// What three tables say about a key, which one look finds here.
#[repr(align(64))]
pub struct Route {
    key: Cell<RouteKey>,
    /// The version of the handles when they were looked up, or 0.
    version: Cell<u64>,
    objects: Cell<u64>,
    counter: Cell<Option<Counter>>,
}

/// For sends, and for receives. A new route displaces the one in its place.
pub struct Routes([[Route; 1 << ROUTE_BITS]; 2]);

// SAFETY: only the thread that holds a slot of the region uses the routes of that number, and a slot changes hands with
// release and acquire.
unsafe impl Sync for Routes {}

/// Not in thread-local storage, which would come out of the stack of every thread of the program.
static ROUTES: [Routes; 256] = [const { Routes([const { [const { Route::empty() }; _] }; _]) }; _];

#[allow(clippy::indexing_slicing, reason = "the types of the indices, or their shift, keep them in range")]
impl Routes {
    /// # Safety
    /// Only the thread that holds this slot of the region may use the result.
    pub(super) unsafe fn of_slot(index: u8) -> &'static Self {
        &ROUTES[usize::from(index)]
    }

    #[inline(always)]
    pub fn home(&self, receives: bool, key: RouteKey) -> &Route {
        let hash = key.envelope.wrapping_add(key.comm).wrapping_add(key.datatype).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        &self.0[usize::from(receives)][(hash >> (64 - ROUTE_BITS)) as usize]
    }
}

impl Route {
    const fn empty() -> Self {
        let key = Cell::new(RouteKey { envelope: 0, comm: 0, datatype: 0 });
        Self { key, version: Cell::new(0), objects: Cell::new(0), counter: Cell::new(None) }
    }

    #[inline(always)]
    pub fn get(&self, key: RouteKey, version: Version) -> Option<KnownRoute<'_>> {
        let own = self.key.get();
        (own.envelope == key.envelope
            && own.comm == key.comm
            && own.datatype == key.datatype
            && self.version.get() == version.number())
        .then_some(KnownRoute(self))
    }

    #[inline(always)]
    pub fn set(
        &self,
        key: RouteKey,
        version: Version,
        [comm, datatype]: [RawId; 2],
        counter: Counter,
    ) -> KnownRoute<'_> {
        self.key.set(key);
        self.version.set(version.number());
        self.objects.set(u64::from(datatype.0) << 32 | u64::from(comm.0));
        self.counter.set(Some(counter));
        KnownRoute(self)
    }
}

/// A route that has been set.
#[derive(Clone, Copy)]
pub struct KnownRoute<'a>(&'a Route);

impl KnownRoute<'_> {
    /// The communicator, and the transfer of `count` elements.
    #[inline(always)]
    pub fn transfer(self, count: i64) -> (RawId, RawTransfer) {
        let (envelope, objects) = (self.0.key.get().envelope, self.0.objects.get());
        let (comm, datatype) = (RawId(objects as u32), RawId((objects >> 32) as u32));
        (comm, RawTransfer { peer: envelope as i32, tag: (envelope >> 32) as i32, count, datatype })
    }

    #[inline(always)]
    pub fn counter(self) -> Counter {
        // SAFETY: no version is 0, so `get` finds only what `set` has filled.
        unsafe { self.0.counter.get().unwrap_unchecked() }
    }
}
