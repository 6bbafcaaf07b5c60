//! Sends and receives. A standard send becomes a synchronous one, and a note goes ahead of each message.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use mpitask_protocol::calls::{Function, Kind, Role, SendMode};
use mpitask_protocol::ids::{Peer, Tag};
use mpitask_protocol::snapshot::Transfer;

use super::contexts::Context;
use super::datatypes::{Footprint, Items};
use super::intercepted::{Intercepted, ProgramsCall};
use super::library::{OwnRequest, Status, mpi, output};
use super::notes::Note;
use super::operations::{Envelope, Gate, Outcome, Plan, Started, Tracked, track};
use super::pairing::Receive;
use super::state::{Checker, is_lenient, update, with_checker};
use super::uses::Access;
use crate::rank::CONCURRENT;
use crate::thread::Recorder;

/// The positions of a buffer, a count and a datatype. The buffer comes before the count.
fn half(call: &ProgramsCall, [count, datatype]: [Role; 2]) -> Option<[usize; 3]> {
    Some([call.position(count)?.checked_sub(1)?, call.position(count)?, call.position(datatype)?])
}

const OWN: [Role; 2] = [Role::Count, Role::Type];
const SENT: [Role; 2] = [Role::Count2, Role::Type2];

impl Checker {
    /// Adds to `plan` the buffer at these positions.
    pub fn add_buffer(
        &self,
        plan: &mut Plan,
        call: &ProgramsCall,
        [buffer, count, datatype]: [usize; 3],
        access: Access,
    ) -> Option<Items> {
        let items = self.books.datatypes.items(call.handle(datatype), call.count(count))?;
        plan.buffers.extend(Footprint::of([(call.word(buffer) as u64, &items)], &self.library).map(|it| (access, it)));
        Some(items)
    }

    fn plan_transfer(&mut self, call: &ProgramsCall) -> Plan {
        let (mut plan, kind, context) = (Plan::new(call.cited), call.spec().kind, self.context(call));
        let context = context.filter(|it| !it.described.is_id_guessed).inspect(|it| self.note_thread(it));
        let sent = half(call, if kind == Kind::Sendrecv { SENT } else { OWN })
            .filter(|_| matches!(kind, Kind::Send | Kind::Sendrecv));
        let received = half(call, OWN).filter(|_| kind != Kind::Send);
        let mut envelope = |positions: [usize; 3], transfer: &Transfer, access| {
            let peer = match transfer.peer_as_recorded() {
                Some(Peer::Null) => return None,
                Some(Peer::Rank(rank)) => Some(rank.0 as i32),
                _ => None,
            };
            let items = self.add_buffer(&mut plan, call, positions, access);
            let tag = if let Some(Tag::Value(tag)) = transfer.tag { Some(tag) } else { None };
            Some(Envelope { context: Arc::clone(context.as_ref()?), peer, tag, items })
        };
        let send = sent.and_then(|positions| envelope(positions, call.cited.sent_half(), Access::Read));
        let receive = received.and_then(|positions| envelope(positions, &call.cited.transfer, Access::Write));
        // A receive that replaces what is sent.
        if sent == received && plan.buffers.len() == 2 {
            plan.buffers.remove(0);
        }
        Plan { send, receive, ..plan }
    }

    /// The calls of two threads reach the library in an order that is not known here.
    fn note_thread(&mut self, context: &Context) {
        const SEVERAL: u16 = u16::MAX;
        let Some(own) = Recorder::current().filter(|_| CONCURRENT.load(Relaxed)).map(|it| u16::from(it.index()) + 1)
        else {
            return;
        };
        match context.user.load(Relaxed) {
            0 => context.user.store(own, Relaxed),
            earlier if earlier == own || earlier == SEVERAL => {}
            _ => {
                context.user.store(SEVERAL, Relaxed);
                let comm = context.described.id;
                self.books.pairing.doubt(comm);
                context.peers.iter().for_each(|peer| _ = self.send_note(*peer, &Note::Doubt { comm }));
            }
        }
    }
}

/// Such as `MPI_Issend` for `MPI_Isend` and `MPI_Irsend`. Any other function stands for itself.
fn synchronous(function: Function) -> Function {
    static TWINS: LazyLock<Vec<(Function, Function)>> = LazyLock::new(|| {
        let eager =
            Function::all().filter(|it| matches!(it.spec().send_mode(), Some(SendMode::Standard | SendMode::Ready)));
        let twin = |function: Function| {
            let (_, suffix) = function.name().split_once("end")?;
            let start = if function.short_name().starts_with('I') { "MPI_Issend" } else { "MPI_Ssend" };
            Some((function, Function::named(&[start, suffix].concat())?))
        };
        eager.filter_map(twin).collect()
    });
    TWINS.iter().find(|(its, _)| *its == function).map_or(function, |(_, twin)| *twin)
}

/// Forwards `call`, and gives its status even if the program ignores that.
fn forward_with_status(call: &ProgramsCall, forward: impl FnOnce(&Intercepted) -> c_int) -> (c_int, Status) {
    let (mut status, format) = (Status::default(), call.rank.format);
    let Some(given) = call.get(Role::Status).filter(|given| *given != format.status_ignore()) else {
        // SAFETY: `status` has room for any library's, and outlives the call.
        return (forward(&unsafe { call.with(Role::Status, (&raw mut status).addr()) }), status);
    };
    let code = forward(call);
    if code == 0 {
        // SAFETY: the library has just written the status there.
        unsafe { std::ptr::copy(given as *const u8, status.as_mut_ptr().cast(), format.status_size()) };
    }
    (code, status)
}

pub fn transfer(call: &ProgramsCall) -> c_int {
    let (spec, is_strict) = (call.spec(), !is_lenient(call.maker));
    let (has_request, message) = (spec.has(Role::Request), call.handle_behind(call.rank, Role::Message));
    // SAFETY: a send takes the same parameters in each mode.
    let forward =
        |raw: &Intercepted| unsafe { raw.forward_as(if is_strict { synchronous(raw.function) } else { raw.function }) };
    let prepared = with_checker(|checker| {
        let plan = checker.plan_transfer(call);
        let mut started = (!spec.persistent).then(|| checker.start(&plan, has_request));
        if let Some(id) = message.and_then(|message| checker.books.probed.remove(&message)) {
            let room = half(call, OWN)
                .and_then(|[_, count, it]| checker.books.datatypes.items(call.handle(it), call.count(count)));
            checker.books.pairing.describe(id, call.cited, room);
            started.as_mut()?.receive = Some(id);
        }
        Some((plan, started, checker.library))
    });
    let Some((plan, mut started, library)) = prepared else { return forward(call) };

    let (code, status) = match &mut started {
        Some(started) if spec.kind == Kind::Sendrecv && is_strict && is_sound(&plan.send) => {
            exchange(call, &plan, started, library.packed)
        }
        Some(started) if spec.kind == Kind::Recv && !has_request && is_sound(&plan.receive) => {
            look_then_receive(call, &plan, started)
        }
        _ => forward_with_status(call, forward),
    };
    if has_request {
        track(call, code, Tracked { plan, started, barrier: None });
    } else if let Some(started) = started {
        let outcome = || Outcome::Completed(started.receive.and_then(|_| library.arrival(call.rank, &status)));
        let outcome = if code == 0 { outcome() } else { Outcome::Failed };
        update(|checker| checker.finish(&plan, started, outcome));
    }
    code
}

/// Whether the library will accept this half. If not, its error must be that of the program's own call.
fn is_sound(half: &Option<Envelope>) -> bool {
    half.as_ref().is_some_and(|it| {
        it.items.is_some() && it.tag.is_none_or(|tag| tag >= 0) && (it.peer.is_none() || it.world_rank().is_some())
    })
}

/// A message that is too long ends the job inside the receive, so the two are compared first.
fn look_then_receive(call: &ProgramsCall, plan: &Plan, started: &mut Started) -> (c_int, Status) {
    let is_valid =
        matches!(call.cited.transfer.peer_as_recorded(), Some(Peer::Any | Peer::Rank(_))) && !CONCURRENT.load(Relaxed);
    let [peer, tag, comm] = [Role::Peer, Role::Tag, Role::Comm].map(|role| call.get(role).unwrap_or(0));
    // SAFETY: these are the receive's own arguments.
    let probed = is_valid.then(|| unsafe { output!(Status, "Probe", peer, tag, comm) }).flatten();
    let arrival = with_checker(|checker| {
        let arrival = checker.library.arrival(call.rank, &probed?)?;
        checker.finish(plan, std::mem::take(started), Outcome::Completed(Some(arrival)));
        Some(arrival)
    });
    forward_with_status(call, |raw| match arrival {
        // SAFETY: these are among the sources and tags that the program's own stand for.
        Some(it) => unsafe { raw.with(Role::Peer, it.source as usize).with(Role::Tag, it.tag as usize) }.forward(),
        None => raw.forward(),
    })
}

/// A Sendrecv as a synchronous send, and the program's own call without its sending half.
fn exchange(call: &ProgramsCall, plan: &Plan, started: &mut Started, packed: u64) -> (c_int, Status) {
    let send = || {
        let ([buffer, count, datatype], bytes) =
            (half(call, SENT)?.map(|at| call.word(at)), plan.send.as_ref()?.items.as_ref()?.bytes());
        let [peer, tag, comm] = [Role::Peer2, Role::Tag2, Role::Comm].map(|role| call.get(role).unwrap_or(0));
        let is_replaced = half(call, SENT) == half(call, OWN);
        (bytes <= i32::MAX as u64 && plan.send.as_ref()?.peer.is_some() && plan.send.as_ref()?.tag.is_some())
            .then_some(())?;
        let (mut copy, mut length) = (vec![0u8; if is_replaced { bytes as usize + 1 } else { 0 }], 0i32);
        // SAFETY: these are the program's own arguments, and the copy is kept until it is sent.
        let request = unsafe {
            if is_replaced {
                (mpi!("Pack", buffer, count, datatype, copy.as_mut_ptr(), bytes, &raw mut length, comm) == 0)
                    .then_some(())?;
                output!(u64, "Issend", copy.as_ptr(), length, packed, peer, tag, comm)
            } else {
                output!(u64, "Issend", buffer, count, datatype, peer, tag, comm)
            }
        };
        Some((OwnRequest(request?), copy))
    };
    let Some((mut request, copy)) = send() else { return forward_with_status(call, Intercepted::forward) };
    let (code, status) = forward_with_status(call, |raw| receive_alone(call, raw));
    if code == 0 && !call.spec().has(Role::Request) {
        return (request.wait(), status);
    }
    started.gate = Some(Gate::Send { request, _bytes: copy });
    (code, status)
}

fn receive_alone(call: &ProgramsCall, raw: &Intercepted) -> c_int {
    let [buffer, count, datatype] = half(call, OWN).unwrap_or_default().map(|at| raw.word(at));
    let [peer, tag, comm] = [Role::Peer, Role::Tag, Role::Comm].map(|role| raw.get(role).unwrap_or(0));
    // SAFETY: these are the program's own arguments.
    unsafe {
        match (raw.get(Role::Request), raw.spec().wide) {
            (Some(request), false) => mpi!("Irecv", buffer, count, datatype, peer, tag, comm, request),
            (Some(request), true) => mpi!("Irecv_c", buffer, count, datatype, peer, tag, comm, request),
            (None, _) => raw.with(Role::Peer2, call.rank.format.proc_null as usize).forward(),
        }
    }
}

/// `MPI_Mprobe` and `MPI_Improbe` take a message in the place of its receive.
pub fn matched_probe(call: &ProgramsCall) -> c_int {
    let (code, status) = forward_with_status(call, Intercepted::forward);
    with_checker(|checker| {
        let context = (code == 0 && call.answer(Role::Flag) != Some(0)).then(|| checker.context(call))??;
        checker.note_thread(&context);
        let arrival = checker
            .library
            .arrival(call.rank, &status)
            .filter(|it| it.source >= 0 && !context.described.is_id_guessed)?;
        let receive = Receive {
            comm: context.described.id,
            source: Some(arrival.source),
            tag: Some(arrival.tag),
            call: call.cited,
            room: None,
        };
        checker.books.probed.insert(call.handle_behind(call.rank, Role::Message)?, checker.books.pairing.post(receive)?)
    });
    code
}

/// Of a call that has no rule of its own. Only one on a file has a buffer.
pub fn plan_other(checker: &Checker, call: &ProgramsCall) -> Plan {
    let mut plan = Plan::new(call.cited);
    if let Some(positions) = half(call, OWN).filter(|_| call.spec().has(Role::File)) {
        checker.add_buffer(
            &mut plan,
            call,
            positions,
            if call.function.name().contains("read") { Access::Write } else { Access::Read },
        );
    }
    plan
}
