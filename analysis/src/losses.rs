//! What a rank has failed to record.

use mpitask_protocol::snapshot::Loss;

pub fn explain(loss: Loss) -> &'static str {
    match loss {
        Loss::Threads => "too many threads called MPI, and some are not shown, nor any of their ranks' messages",
        Loss::Requests => "too many requests were outstanding, and some were not recorded",
        Loss::Objects => "some communicators or datatypes could not be recorded, and show as ?",
        Loss::UnknownRequests => "some requests were made unseen, so a Wait may wait for more than is shown",
        Loss::OptionalCalls => "some calls cannot be seen, as the system forbids patching a library in memory",
        Loss::Messages => "too many peers to count all messages, so `mpitask msg` leaves these ranks out",
        Loss::Epochs => "too many windows and targets, so some epochs and operations are not shown",
        Loss::Collectives => "a collective has failed, so later ones are not compared with other ranks'",
        Loss::Damage => "the program has overwritten mpitask's record of it",
        Loss::Unmonitored => "not yet in MPI_Init, or started without `mpitask run`",
        Loss::Unread => "the daemon has too little memory to read all of its record (see `ulimit -v`)",
        Loss::OtherRelease => "started by another release of mpitask, whose record this one cannot read",
    }
}
