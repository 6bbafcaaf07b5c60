//! A reader against a writer that never pauses: what it sees is whole, or is not shown.
#![cfg(test)]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use mpitask_protocol::abi::Abi;
use mpitask_protocol::calls::Function;
use mpitask_protocol::channel::Direction;
use mpitask_protocol::datatype::{Constructor, Datatype, TypeRef};
use mpitask_protocol::ids::{CommRank, ObjectId, Peer, Site, Tag};
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::{Books, Call, Origin, RequestState};
use mpitask_shm::{
    ChannelId, Mapping, Mark, Object, RawCall, RawId, RawTransfer, Region, Slot, Store, Timing, create_region,
};

/// Every field is a function of `number`, so a mixture of two calls shows.
fn numbered_call(name: Function, number: u64, datatype: RawId) -> RawCall {
    let small = (number % 1_000_000) as i32;
    let transfer = RawTransfer { peer: small, tag: small + 1, count: number as i64, datatype };
    RawCall { function: name, site: number as usize, comm: RawId::UNKNOWN, transfer, second: Some(transfer), detail: 0 }
}

fn assert_whole(call: &Call) {
    let small = (call.site.0 % 1_000_000) as u32;
    assert_eq!(call.transfer.peer_as_recorded(), Some(Peer::Rank(CommRank(small))));
    assert_eq!(call.transfer.tag, Some(Tag::Value(small as i32 + 1)));
    assert_eq!(call.transfer.count, Some(call.site.0 as i64));
    assert_eq!(call.second, Some(call.transfer));
}

fn numbered_type(number: u64, components: Vec<TypeRef>) -> Object {
    Object::Datatype(Datatype {
        fingerprint: number,
        name: Some(number.to_string().repeat(number as usize % 9)),
        origin: Origin { function: function("MPI_Type_dup"), site: Site(number) },
        size: number as i64,
        lower_bound: 0,
        extent: 0,
        constructor: Constructor::Dup,
        components,
    })
}

fn function(name: &str) -> Function {
    Function::named(name).unwrap()
}

/// Reads until `check` has counted `enough` records.
fn race(enough: usize, write: impl FnOnce(&'static Region, &AtomicBool) + Send, check: impl Fn(&Books) -> usize) {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let (region, file) = create_region("test", None).unwrap();
    let mapping = Mapping::open(&file.try_clone_to_owned().unwrap().into()).unwrap();
    let stop = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| write(region, &stop));
        let _stop = StopOnDrop(&stop);
        let deadline = Instant::now() + Duration::from_secs(120);
        let mut seen = 0;
        while seen < enough {
            seen += check(&mapping.books(Abi::Mpich, Level::Datatypes, |_, _| Timing::default()));
            assert!(Instant::now() < deadline, "saw only {seen} records");
        }
    });
}

#[test]
fn calls_and_requests_are_never_torn() {
    let write = |region: &'static Region, stop: &AtomicBool| {
        let (index, thread) = region.claim_thread(1).unwrap();
        let (wait, send) = (function("MPI_Wait"), function("MPI_Isend"));
        for serial in (1..).take_while(|_| !stop.load(Relaxed)) {
            thread.write(serial, &numbered_call(if serial % 2 == 0 { wait } else { send }, serial, RawId::UNKNOWN));
            thread.enter(serial);
            // Requests change many times within the call, so that the reader meets them mid-write.
            for number in serial * 64..serial * 64 + serial % 64 {
                let slot = region.requests.home(7);
                slot.free();
                assert!(slot.try_claim(7, false));
                slot.fill(
                    Mark::new(index, number),
                    &numbered_call(send, number, RawId::UNKNOWN),
                    RequestState::Active.into(),
                );
                slot.hold(Mark::new(index, serial));
            }
            thread.leave(serial);
        }
    };
    race(50_000, write, |books| {
        assert!(books.losses.is_empty());
        books.calls().filter(|call| !call.function.spec().takes_requests()).map(assert_whole).count()
    });
}

#[test]
fn objects_are_never_torn_while_their_space_is_reused() {
    let write = |region: &'static Region, stop: &AtomicBool| {
        let (_, thread) = region.claim_thread(1).unwrap();
        let mut store = Store::new(region);
        let send = function("MPI_Send");
        for serial in (1..).take_while(|_| !stop.load(Relaxed)) {
            let id = store.insert(&numbered_type(serial, Vec::new()));
            thread.write(serial, &numbered_call(send, serial, id));
            thread.enter(serial);
            store.update(id, &numbered_type(serial, Vec::new()));
            store.release(id);
        }
    };
    race(20_000, write, |books| {
        let check = |call: &Call| {
            let Some(TypeRef::Derived(id)) = call.transfer.datatype else { panic!("no datatype in {call:?}") };
            let seen = Object::Datatype(books.datatypes.get(&id)?.clone());
            assert_eq!(seen, numbered_type(call.site.0, Vec::new()));
            Some(())
        };
        books.calls().filter_map(check).count()
    });
}

/// Makes and frees more datatypes than there is room for.
fn churn(store: &mut Store) {
    for number in 0..70_000 {
        let id = store.insert(&numbered_type(number, Vec::new()));
        assert_ne!(id, RawId::UNKNOWN);
        store.release(id);
    }
}

#[test]
fn a_freed_datatype_lasts_as_long_as_a_request_needs_it() {
    let (region, _file) = create_region("test", None).unwrap();
    let mut store = Store::new(region);
    let inner = store.insert(&numbered_type(1, Vec::new()));
    let outer = store.insert(&numbered_type(2, vec![TypeRef::Derived(ObjectId(inner.0))]));
    let slot = region.requests.home(7);
    assert!(slot.try_claim(7, false));
    slot.fill(Mark::new(0, 1), &numbered_call(function("MPI_Irecv"), 1, outer), RequestState::Active.into());
    store.release(inner);
    store.release(outer);

    churn(&mut store);
    assert_eq!(region.object(inner), Some(numbered_type(1, Vec::new())));
    slot.free();
    churn(&mut store);
    assert_eq!((region.object(inner), region.object(outer)), (None, None));
}

#[test]
fn a_freed_datatype_lasts_as_long_as_a_send_of_it_is_remembered() {
    let (region, _file) = create_region("test", None).unwrap();
    let (mut store, (thread, _)) = (Store::new(region), region.claim_thread(1).unwrap());
    // Any object will do for the communicator.
    let [comm, earlier, latest] = [0, 1, 2].map(|number| store.insert(&numbered_type(number, Vec::new())));
    for (serial, datatype) in [(1, earlier), (2, latest)] {
        let (sent, origin) =
            (RawTransfer { peer: 0, tag: 0, count: 1, datatype }, RawCall::origin(function("MPI_Send"), 1));
        region.count_send(ChannelId::new(thread, Direction::Sent, comm, &sent), origin, &sent, serial);
        store.release(datatype);
    }
    churn(&mut store);
    assert_eq!([earlier, latest].map(|id| region.object(id)), [1, 2].map(|it| Some(numbered_type(it, Vec::new()))));
}
