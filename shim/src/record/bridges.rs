//! Notes what tells analysis which communicators of two worlds are the same. Their ids cannot, since neither world can name
//! the other's members.

use std::time::UNIX_EPOCH;

use mpitask_protocol::calls::{Kind, Making, Role};
use mpitask_protocol::communicator::{Bridge, Communicator, Meeting};
use mpitask_protocol::fingerprint;

use crate::invocation::Invocation;

pub fn now() -> f64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// `None` unless `call` brings two worlds together. `parent` is the communicator that it is made on.
pub fn meeting(call: &Invocation, parent: Option<&Communicator>) -> Option<Meeting> {
    match call.spec().kind {
        Kind::NewComm(Making::Spawn) => Some(Meeting::Spawning),
        Kind::NewComm(Making::Connect) => {
            // The others need not give a port at all.
            let is_root = call.get(Role::Root)?.int() == parent?.rank.as_recorded().0 as i32;
            Some(Meeting::AtPort(is_root.then(|| call.name()).flatten().map(|port| fingerprint(port.trim_end()))))
        }
        _ => None,
    }
}

/// For the intercommunicator that a meeting has made.
pub fn first(new: &Communicator, meeting: Meeting, began: f64, ended: f64) -> Option<Box<Bridge>> {
    let (own, other) = (new.local.size, new.remote.as_ref()?.size);
    Some(Box::new(Bridge { first: new.id, meeting, began, ended, sizes: [own, other], descent: 0 }))
}

/// For child `number` of `parent`.
pub fn inherited(parent: &Communicator, call: &Invocation, number: u64) -> Option<Box<Bridge>> {
    let bridge = parent.bridge.as_deref()?;
    let descent = fingerprint((bridge.descent, number, call.get(Role::Color).map(|color| color.int())));
    Some(Box::new(Bridge { descent, ..*bridge }))
}
