//! What ranks tell one another beside the program's messages. No rank waits for a note before `MPI_Finalize`.

use std::collections::VecDeque;

use mpitask_protocol::codec;
use mpitask_protocol::ids::{CommId, WorldRank};
use mpitask_protocol::snapshot::Call;
use mpitask_protocol::violation::Data;
use serde::{Deserialize, Serialize};

use super::library::{OwnRequest, Status, mpi, output};
use super::state::Checker;
use super::targets::RemoteAccess;

#[derive(Serialize, Deserialize)]
pub enum Note {
    /// Goes ahead of each message. `source` is the sender's rank in `comm`.
    Message {
        comm: CommId,
        source: i32,
        tag: i32,
        data: Option<Data>,
        call: Call,
    },
    /// From now on, the sender's messages on `comm` may not be those of its notes, or in their order.
    Doubt {
        comm: CommId,
    },
    Access(RemoteAccess),
}

#[derive(Default)]
pub struct Notes {
    sending: VecDeque<(OwnRequest, Vec<u8>)>,
    /// By world rank.
    pub sent: Vec<u64>,
    received: u64,
}

impl Checker {
    pub fn send_note(&mut self, to: WorldRank, note: &Note) -> Option<()> {
        let (bytes, Notes { sending, sent, .. }, library) =
            (codec::encode(note).ok()?, &mut self.books.notes, &self.library);
        // SAFETY: the bytes are kept until the request is complete.
        let request =
            unsafe { output!(u64, "Isend", bytes.as_ptr(), bytes.len(), library.byte, to.0, 0, library.world.raw()) }?;
        sending.push_back((OwnRequest(request), bytes));
        *sent.get_mut(to.0 as usize)? += 1;
        while sending.front_mut().is_some_and(|(request, _)| request.test()) {
            sending.pop_front();
        }
        Some(())
    }

    /// Takes those that have arrived.
    pub fn read_notes(&mut self) {
        while self.read_note().is_some() {}
    }

    fn read_note(&mut self) -> Option<()> {
        let (library, mut has_one, mut status) = (self.library, 0i32, Status::default());
        let (world, any) = (library.world.raw(), self.rank.abi.constants().any_source);
        // SAFETY: the handles are the checks' own, and each output has room.
        unsafe { mpi!("Iprobe", any, 0, world, &raw mut has_one, &raw mut status) };
        let arrival = (has_one != 0).then(|| library.arrival(self.rank, &status))??;
        let mut bytes = vec![0u8; arrival.bytes? as usize];
        // SAFETY: as above. Only the thread that holds the lock receives here.
        let code = unsafe {
            mpi!("Recv", bytes.as_mut_ptr(), bytes.len(), library.byte, arrival.source, 0, world, &raw mut status)
        };
        (code == 0).then(|| self.books.notes.received += 1)?;
        let sender = WorldRank(arrival.source as u32);
        match codec::decode(&bytes).ok()? {
            Note::Message { comm, source, tag, data, call } => {
                self.books.pairing.add_message((comm, source, tag), sender, call, data)
            }
            Note::Doubt { comm } => self.books.pairing.doubt(comm),
            Note::Access(access) => self.note_remote_access(sender, access),
        }
        Some(())
    }

    /// Returns when all ranks have come here, and this one has all of its notes.
    pub fn read_last_notes(&mut self) -> Option<()> {
        let (library, mut all) = (self.library, 0u64);
        let sent = self.books.notes.sent.as_ptr();
        // SAFETY: there is a count for each rank.
        let code = unsafe {
            mpi!("Reduce_scatter_block", sent, &raw mut all, 1, library.number, library.sum, library.world.raw())
        };
        (code == 0).then_some(())?;
        while self.books.notes.received < all {
            self.read_notes();
        }
        self.books.notes.sending.drain(..).for_each(|(mut request, _bytes)| _ = request.wait());
        Some(())
    }
}
