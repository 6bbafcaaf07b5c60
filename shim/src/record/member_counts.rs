//! Records how much a collective such as `MPI_Gatherv` sends to each member, and expects from each.

use mpitask_protocol::calls::{Flow, Kind, Role};
use mpitask_shm::Side;

use crate::format::MpiFormat;
use crate::handles::{KnownObject, look_up};
use crate::invocation::{Argument, Invocation};
use crate::thread::Recorder;

/// What the arguments say of one direction.
#[derive(Clone, Copy)]
enum Amounts {
    /// For every member.
    Same { bytes: u64, item_size: u64 },
    /// For one member, and nothing for the others.
    Only { member: u32, bytes: u64, item_size: u64 },
    /// An array of counts, with the size of their datatype or an array of datatypes.
    Each { counts: Argument, item_size: u64, datatypes: Option<Argument> },
}

const NOTHING: Amounts = Amounts::Same { bytes: 0, item_size: 0 };

struct Arguments<'c> {
    call: &'c Invocation<'c>,
    format: MpiFormat,
    members: u32,
}

impl Arguments<'_> {
    fn size(&self, datatype: u64) -> Option<u64> {
        look_up(self.format.handle(datatype)).size().try_into().ok()
    }

    /// The bytes and the item size of a single count. A count of 0 may come with any datatype.
    fn one(&self, count: Role, datatype: Role) -> Option<(u64, u64)> {
        let count = u64::try_from(self.call.get(count)?.number(self.call.spec().wide)).ok()?;
        let item_size = self.size(self.call.get(datatype)?.word()).or((count == 0).then_some(0))?;
        Some((count.saturating_mul(item_size), item_size))
    }

    fn each(&self, counts: Role, datatype: Role, datatypes: Role) -> Option<Amounts> {
        let item_size = self.call.get(datatype).map_or(Some(0), |datatype| self.size(datatype.word()))?;
        Some(Amounts::Each { counts: self.call.get(counts)?, item_size, datatypes: self.call.get(datatypes) })
    }

    #[allow(unsafe_code)]
    fn bytes(&self, amounts: Amounts, member: u32) -> Option<u64> {
        let Amounts::Each { counts, item_size, datatypes } = amounts else { return None };
        let member = Some(member as usize).filter(|_| member < self.members)?;
        // SAFETY: `directions` takes only arrays that MPI requires of this rank, which have an element for each member.
        let count = u64::try_from(unsafe { counts.number_at(member, self.call.spec().wide) }?).ok()?;
        let item_size = match datatypes.filter(|_| count > 0) {
            // SAFETY: as above.
            Some(datatypes) => self.size(unsafe { datatypes.handle_at(member, self.format.is_wide()) }?)?,
            None => item_size,
        };
        Some(count.saturating_mul(item_size))
    }

    /// What this rank sends, and what it receives.
    fn directions(&self, own: u32) -> Option<[Amounts; 2]> {
        let spec = self.call.spec();
        let same_as_own = |amounts| {
            let Amounts::Each { item_size, .. } = amounts else { return None };
            Some(Amounts::Same { bytes: self.bytes(amounts, own)?, item_size })
        };
        if let Some(root) = self.call.get(Role::Root) {
            let root = u32::try_from(root.int()).ok().filter(|root| *root < self.members)?;
            let amounts = match root == own {
                true => self.each(Role::Shares, Role::RootType, Role::Types)?,
                false => self.one(Role::Count, Role::Type).map(|(bytes, item_size)| Amounts::Only {
                    member: root,
                    bytes,
                    item_size,
                })?,
            };
            let sends = (root == own) == spec.has(Role::SendCounts);
            return Some(if sends { [amounts, NOTHING] } else { [NOTHING, amounts] });
        }
        let shares = self.each(Role::Shares, Role::Type, Role::Types)?;
        if spec.has(Role::Op) {
            return Some([shares, same_as_own(shares)?]);
        }
        // The other arguments of the sending side may then be anything.
        let is_in_place = self.call.get(Role::SendBuffer)?.word() as i64 == i64::from(self.format.in_place);
        let sent = match (spec.has(Role::SendCounts), is_in_place) {
            (true, true) => shares,
            (true, false) => self.each(Role::SendCounts, Role::SendType, Role::SendTypes)?,
            (false, true) => same_as_own(shares)?,
            (false, false) => self
                .one(Role::SendCount, Role::SendType)
                .map(|(bytes, item_size)| Amounts::Same { bytes, item_size })?,
        };
        Some([sent, shares])
    }

    fn side(&self, amounts: Amounts) -> Side<impl Iterator<Item = (u32, u64)>> {
        let (item_size, runs, listed) = match amounts {
            Amounts::Same { bytes, item_size } => (item_size, [(self.members, bytes), (0, 0), (0, 0)], 0),
            Amounts::Only { member, bytes, item_size } => {
                (item_size, [(member, 0), (1, bytes), (self.members - member - 1, 0)], 0)
            }
            Amounts::Each { item_size, .. } => (item_size, [(0, 0); 3], self.members),
        };
        let each = (0..listed).map_while(move |member| Some((1, self.bytes(amounts, member)?)));
        Side { item_size, amounts: runs.into_iter().chain(each), is_array: listed > 0 }
    }
}

/// Leaves out intercommunicators and neighbourhoods, whose arrays are not indexed by the members of one group.
pub fn note(recorder: Recorder, call: &Invocation, comm: KnownObject, number: u64) {
    let arguments = Arguments { call, format: recorder.format(), members: comm.lengths().local };
    if call.spec().kind != Kind::Collective(Flow::Neighbors)
        && let Ok(own) = u32::try_from(comm.own_rank())
        && let Some([sent, received]) = arguments.directions(own)
    {
        recorder.region().note_counts(comm.id(), number, arguments.side(sent), arguments.side(received));
    }
}
