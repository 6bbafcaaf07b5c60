//! Before each collective, its members add up a few numbers. That synchronizes them, and the sums show whether they agree.
//!
//! A member adds a term for each parcel that it sends, and subtracts the same term for each that it expects. So the sum is 0 if all
//! parcels fit, whatever the collective, and its cost does not grow with the number of counts. If it is not 0, each member records its
//! own part, and analysis puts those together.

use std::ffi::c_int;
use std::sync::Arc;

use mpitask_protocol::abi::Abi;
use mpitask_protocol::calls::{Kind, Making, Role};
use mpitask_protocol::fingerprint;
use mpitask_protocol::snapshot::Call;
use mpitask_protocol::violation::{Data, Parcel, Rule, Share};

use super::contexts::{Context, weights};
use super::intercepted::ProgramsCall;
use super::library::{OwnRequest, output};
use super::messages::plan_other;
use super::operations::{Gate, Outcome, Plan, Tracked, track};
use super::shares::{self, Parcels, Shares};
use super::state::{Checker, is_lenient, update, with_checker};

/// A member with more parcels than this records none.
const MOST_PARCELS: usize = 256;

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Terms {
    /// A hash of the function, the root and the operation.
    header: u64,
    by_signature: u64,
    by_bytes: u64,
    /// How many members use `MPI_PACKED`, which leaves only bytes to compare.
    packers: u64,
    /// How many have arguments that cannot be described.
    undescribed: u64,
    /// Hashes of the member's line and of the call's number, whose sums name the same on all members.
    lines: u64,
    meeting: u64,
}

/// It must stay where it is until its request is complete.
pub struct Exchange {
    pub request: OwnRequest,
    /// On the meeting place, which the program may free meanwhile.
    hold: Option<OwnRequest>,
    own: Terms,
    sums: Terms,
    context: Arc<Context>,
    call: Call,
    parcels: [Vec<Parcel>; 2],
}

/// Whether all members of the call's communicator, window or file make it. No library waits in `MPI_Comm_free`, and programs that
/// leave it to a garbage collector rely on that.
fn is_compared(call: &ProgramsCall) -> bool {
    match call.spec().kind {
        Kind::NewComm(making) => {
            !matches!(making, Making::FromGroup | Making::Bridge | Making::Spawn | Making::Connect)
        }
        Kind::Free => call.spec().has(Role::WinAt) || call.spec().has(Role::FileAt),
        _ => call.spec().is_collective(),
    }
}

impl Checker {
    fn begin_exchange(&mut self, call: &ProgramsCall, plan: &mut Plan) -> Option<Box<Exchange>> {
        self.test_loose_gates();
        self.read_notes();
        let context = is_compared(call).then(|| self.context(call))??;
        let has_shares = matches!(call.spec().kind, Kind::Collective(_)) && call.spec().has(Role::Comm);
        let shares = if has_shares { shares::of(self, call, &context) } else { Some(Shares::default()) };
        let in_world = |parcels: Parcels| {
            let parcel = |(peer, items): (Option<usize>, super::datatypes::Items)| {
                Some(Parcel {
                    peer: peer.map_or(Some(None), |peer| context.peers.get(peer).copied().map(Some))?,
                    data: items.data(),
                })
            };
            parcels.into_iter().map(parcel).collect::<Option<Vec<_>>>()
        };
        let parcels = shares.and_then(|Shares { sends, receives, buffers }| {
            plan.buffers.extend(buffers);
            Some([in_world(sends)?, in_world(receives)?])
        });
        let (undescribed, parcels, own_weights) =
            (parcels.is_none().into(), parcels.unwrap_or_default(), weights(self.own_rank));
        let balance = |value: fn(&Data) -> u64| {
            let total = |parcels: &[Parcel], own: u64, theirs: fn([u64; 2]) -> u64| {
                let term = |it: &Parcel| {
                    theirs(it.peer.map_or(context.weights, weights)).wrapping_mul(own).wrapping_mul(value(&it.data))
                };
                parcels.iter().map(term).fold(0, u64::wrapping_add)
            };
            total(&parcels[0], own_weights[0], |it| it[1]).wrapping_sub(total(&parcels[1], own_weights[1], |it| it[0]))
        };
        let root = call.cited.transfer.peer.filter(|_| call.spec().has(Role::Root) && context.side.is_none());
        // The rest of the root's group on an intercommunicator need give no operation.
        let op = call.cited.op().filter(|_| context.side.is_none() || !call.spec().has(Role::Root));
        let own = Terms {
            header: fingerprint((call.spec().family, root, op)),
            by_signature: balance(|data| data.hash),
            by_bytes: balance(|data| data.bytes),
            packers: parcels.iter().flatten().any(|it| it.data.is_packed).into(),
            undescribed,
            lines: fingerprint((call.cited.site, call.cited.path)),
            meeting: fingerprint((context.described.id, call.cited.number())),
        };
        let (request, place) = (OwnRequest(0), context.meeting_place.raw());
        let mut exchange =
            Box::new(Exchange { request, hold: None, own, sums: own, context, call: call.cited, parcels });
        let (own, sums, length) = (&raw const exchange.own, &raw mut exchange.sums, size_of::<Terms>() / 8);
        // SAFETY: both arrays are in the box, which is kept until the request is complete. A blocking one would not pair with that of
        // a member who has made a nonblocking call by mistake.
        exchange.request.0 =
            unsafe { output!(u64, "Iallreduce", own, sums, length, self.library.number, self.library.sum, place) }?;
        // Open MPI 4 would destroy it under a pending collective. MPICH does not, and its `MPI_Comm_disconnect` waits for all holds.
        if self.rank.abi == Abi::OpenMpi {
            exchange.hold = exchange.context.meeting_place.hold(self.library.byte);
        }
        Some(exchange)
    }

    /// `exchange` is complete.
    pub fn judge(&mut self, exchange: &mut Exchange) {
        let Exchange { hold, own, sums, context, call, parcels, .. } = exchange;
        hold.take().into_iter().for_each(OwnRequest::free);
        let fits = sums.undescribed > 0 || sums.by_bytes == 0 && (sums.packers > 0 || sums.by_signature == 0);
        if context.is_whole && !(fits && sums.header == own.header.wrapping_mul(context.size)) {
            let is_kept = parcels.iter().all(|it| it.len() <= MOST_PARCELS);
            let [sends, receives] = if is_kept { std::mem::take(parcels) } else { Default::default() };
            let share = Share { meeting: sums.meeting, side: context.side, sends, receives };
            self.report(Rule::Collective(share), &[(self.own_rank, *call)], sums.lines);
        }
    }
}

/// Any call that has no module of its own, since each may be collective, or make a request.
pub fn run(call: &ProgramsCall) -> c_int {
    let (spec, is_strict) = (call.spec(), !is_lenient(call.maker));
    let (is_pending, is_persistent) = (spec.has(Role::Request), spec.persistent);
    let prepared = with_checker(|checker| {
        (is_pending || spec.is_collective() || spec.has(Role::File)).then_some(())?;
        let mut plan = plan_other(checker, call);
        let mut exchange = checker.begin_exchange(call, &mut plan);
        if spec.is_collective() && !is_pending {
            checker.books.windows.before_collective(is_strict && exchange.is_some());
        }
        checker.books.loose_gates.extend(exchange.take_if(|_| !is_strict).map(Gate::Exchange));
        let started = (!is_persistent).then(|| checker.start(&plan, is_pending));
        Some((plan, started, exchange))
    });
    let Some((plan, mut started, mut exchange)) = prepared else { return call.forward() };
    let meeting_place =
        with_checker(|checker| (is_persistent && spec.is_collective()).then(|| checker.context(call))?)
            .map(|it| it.meeting_place);
    if let Some(mut exchange) = exchange.take_if(|_| !is_pending || is_persistent) {
        exchange.request.wait();
        update(|checker| checker.judge(&mut exchange));
    }
    let code = call.forward();
    if is_pending {
        let mut gate = exchange.map(Gate::Exchange);
        // A request that is complete at once cannot be told from others, so the program gets one that can.
        if code == 0
            && gate.is_some()
            && call.handle_behind(call.rank, Role::Request).is_some_and(|it| call.rank.format.is_inert(it))
        {
            super::completion::replace_with_own(call.rank, call, Role::Request, 0);
        }
        started.iter_mut().for_each(|started| started.gate = gate.take());
        let barrier = meeting_place.filter(|_| code == 0).and_then(|comm| comm.barrier_init(call.word(spec.arity - 2)));
        track(call, code, Tracked { plan, started, barrier });
    } else if let Some(started) = started {
        update(|checker| checker.finish(&plan, started, Outcome::Completed(None)));
    }
    code
}
