//! What a member of each collective sends and receives, going by its arguments.

use mpitask_protocol::calls::{Function, Role};
use mpitask_protocol::communicator::Topology;
use mpitask_protocol::ids::Peer;

use super::contexts::Context;
use super::datatypes::{Footprint, Items};
use super::intercepted::ProgramsCall;
use super::state::Checker;
use super::uses::Access;

/// Items for one peer, by its rank in the communicator, or for each.
pub type Parcels = Vec<(Option<usize>, Items)>;

#[derive(Default)]
pub struct Shares {
    pub sends: Parcels,
    pub receives: Parcels,
    pub buffers: Vec<(Access, Footprint)>,
}

/// With whom one half of a collective deals.
#[derive(Clone, Copy)]
enum Partners<'p> {
    One(usize),
    /// Each peer gets the whole buffer, or has a part in all of it.
    AllAlike,
    /// Each of these has a block of the buffer. `None` is a neighbour that does not exist.
    Blocks(&'p [Option<usize>]),
}

/// How the arguments of one half begin, after its buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// A count and a datatype.
    Plain,
    /// Counts, displacements and a datatype.
    Varied,
    /// Counts, displacements in bytes, and datatypes.
    Typed,
}

struct Reader<'r> {
    checker: &'r Checker,
    call: &'r ProgramsCall<'r>,
    is_neighborhood: bool,
    shares: Shares,
}

/// Such as `allgatherv`, for each of its nonblocking, persistent and neighbourhood forms.
fn family(function: Function) -> String {
    let name = function.short_name().to_ascii_lowercase();
    name.trim_start_matches('i')
        .trim_start_matches("neighbor_")
        .trim_end_matches("_c")
        .trim_end_matches("_init")
        .to_owned()
}

/// Those that a rank receives from, and those that it sends to, in the order of their blocks.
fn neighbors(context: &Context) -> Option<[Vec<Option<usize>>; 2]> {
    let listed =
        |ranks: &[mpitask_protocol::ids::CommRank]| ranks.iter().map(|rank| Some(rank.0 as usize)).collect::<Vec<_>>();
    Some(match context.described.topology.as_ref()? {
        Topology::DistGraph { sources, destinations } => [listed(sources), listed(destinations)],
        Topology::Graph { neighbors, .. } => [listed(neighbors), listed(neighbors)],
        cartesian => [(); 2].map(|()| {
            cartesian
                .grid_neighbors(context.described.rank.as_recorded())
                .into_iter()
                .map(|it| Some(it?.0 as usize))
                .collect()
        }),
    })
}

impl Reader<'_> {
    fn is_in_place(&self, buffer: usize) -> bool {
        self.call.word(buffer) as isize == self.call.rank.format.in_place.into()
    }

    fn items(&self, count: usize, datatype: usize) -> Option<Items> {
        self.checker.books.datatypes.items(self.call.handle(datatype), self.call.count(count))
    }

    fn add_buffer<'i>(&mut self, access: Access, buffer: usize, blocks: impl IntoIterator<Item = (i64, &'i Items)>) {
        let blocks = blocks
            .into_iter()
            .map(|(offset, items)| ((self.call.word(buffer) as u64).wrapping_add_signed(offset), items));
        let footprint = (!self.is_in_place(buffer)).then(|| Footprint::of(blocks, &self.checker.library)).flatten();
        self.shares.buffers.extend(footprint.map(|footprint| (access, footprint)));
    }

    /// The half whose buffer is at position `buffer`.
    fn half(&mut self, access: Access, buffer: usize, form: Form, partners: Partners) -> Option<Parcels> {
        let Partners::Blocks(peers) = partners else {
            let items = self.items(buffer + 1, buffer + 2)?;
            self.add_buffer(access, buffer, [(0, &items)]);
            return Some(vec![(if let Partners::One(peer) = partners { Some(peer) } else { None }, items)]);
        };
        let (call, length, datatypes) = (self.call, peers.len(), &self.checker.books.datatypes);
        let blocks: Vec<(i64, Items)> = if form == Form::Plain {
            let items = self.items(buffer + 1, buffer + 2)?;
            let stride = items.datatype.extent.wrapping_mul(items.count as i64);
            (0..length as i64).map(|block| (block.wrapping_mul(stride), items.clone())).collect()
        } else {
            let has_addresses = call.spec().wide || form == Form::Typed && self.is_neighborhood;
            // SAFETY: this half counts on this rank, so each of these arrays has an entry for each block.
            let (counts, places, types) = unsafe {
                let types = if form == Form::Typed {
                    call.handles(call.rank, buffer + 3, length)?
                } else {
                    vec![call.handle(buffer + 3); length]
                };
                (
                    call.array(buffer + 1, length, call.spec().wide)?,
                    call.array(buffer + 2, length, has_addresses)?,
                    types,
                )
            };
            let block = |((count, place), datatype): ((i64, i64), u64)| {
                // Without items, the datatype may be anything.
                let items = datatypes.items(if count == 0 { self.checker.library.byte } else { datatype }, count)?;
                Some((place.wrapping_mul(if form == Form::Typed { 1 } else { items.datatype.extent }), items))
            };
            counts.into_iter().zip(places).zip(types).map(block).collect::<Option<_>>()?
        };
        let used = || peers.iter().zip(&blocks).filter(|(peer, _)| peer.is_some());
        self.add_buffer(access, buffer, used().map(|(_, (offset, items))| (*offset, items)));
        match blocks.first().filter(|_| form == Form::Plain && !self.is_neighborhood) {
            Some((_, items)) => Some(vec![(None, items.clone())]),
            None => Some(used().map(|(peer, (_, items))| (*peer, items.clone())).collect()),
        }
    }
}

/// What `parcels` have for `own`, as a parcel for `peer`.
fn own_block(parcels: &Parcels, own: usize, peer: Option<usize>) -> Parcels {
    parcels.iter().filter(|(its, _)| its.is_none_or(|its| its == own)).map(|(_, items)| (peer, items.clone())).collect()
}

/// `None` if some argument is invalid, or a datatype is not known.
pub fn of(checker: &Checker, call: &ProgramsCall, context: &Context) -> Option<Shares> {
    use Access::{Read, Write};
    use Partners::{AllAlike, Blocks, One};
    let (family, is_neighborhood) = (family(call.function), call.function.name().contains("eighbor_"));
    let (own, is_intra) = (context.described.rank.as_recorded().0 as usize, context.side.is_none());
    let everyone = || (0..context.peers.len()).map(Some).collect::<Vec<_>>();
    let [sources, destinations] = if is_neighborhood { neighbors(context)? } else { [everyone(), everyone()] };
    // On an intercommunicator the root is no member of the group that it deals with, and the rest of its group do nothing.
    let (is_root, root) = match call.cited.transfer.peer_as_recorded().filter(|_| call.spec().has(Role::Root)) {
        Some(Peer::Rank(root)) => (is_intra && root.0 as usize == own, Some(root.0 as usize)),
        peer => (peer == Some(Peer::Root), None),
    };
    let form = match family.chars().last()? {
        'v' => Form::Varied,
        'w' => Form::Typed,
        _ => Form::Plain,
    };
    let second = if form == Form::Plain { 3 } else { 4 };
    let mut read = Reader { checker, call, is_neighborhood, shares: Shares::default() };
    let (sends, receives) = match family.trim_end_matches(['v', 'w']) {
        "bcast" if is_root => {
            let sends = read.half(Read, 0, form, AllAlike)?;
            let kept = if is_intra { own_block(&sends, own, Some(own)) } else { Vec::new() };
            (sends, kept)
        }
        "bcast" => (Vec::new(), root.map_or(Some(Vec::new()), |root| read.half(Write, 0, form, One(root)))?),
        "gather" => {
            let receives = if is_root { read.half(Write, 3, form, Blocks(&sources))? } else { Vec::new() };
            let sends = match root {
                Some(_) if is_root && read.is_in_place(0) => own_block(&receives, own, root),
                Some(root) => read.half(Read, 0, Form::Plain, One(root))?,
                None => Vec::new(),
            };
            (sends, receives)
        }
        "scatter" => {
            let sends = if is_root { read.half(Read, 0, form, Blocks(&destinations))? } else { Vec::new() };
            let receives = match root {
                Some(_) if is_root && read.is_in_place(second) => own_block(&sends, own, root),
                Some(root) => read.half(Write, second, Form::Plain, One(root))?,
                None => Vec::new(),
            };
            (sends, receives)
        }
        "allgather" => {
            let receives = read.half(Write, 3, form, Blocks(&sources))?;
            let sends = if read.is_in_place(0) {
                own_block(&receives, own, None)
            } else {
                read.half(Read, 0, Form::Plain, AllAlike)?
            };
            let to_neighbors =
                || destinations.iter().flatten().flat_map(|peer| own_block(&sends, own, Some(*peer))).collect();
            (if is_neighborhood { to_neighbors() } else { sends }, receives)
        }
        "alltoall" => {
            let receives = read.half(Write, second, form, Blocks(&sources))?;
            (
                if read.is_in_place(0) { receives.clone() } else { read.half(Read, 0, form, Blocks(&destinations))? },
                receives,
            )
        }
        "reduce" if !is_root && root.is_none() => (Vec::new(), Vec::new()),
        "reduce" | "allreduce" | "scan" | "exscan" => {
            let (items, is_rooted) = (read.items(2, 3)?, call.spec().has(Role::Root));
            let (sends, receives) = (!is_rooted || root.is_some(), !is_rooted || is_root);
            read.add_buffer(Read, 0, sends.then_some((0, &items)));
            read.add_buffer(Write, 1, (receives && (own > 0 || family != "exscan")).then_some((0, &items)));
            (Vec::from_iter(sends.then(|| (root, items.clone()))), Vec::from_iter(receives.then_some((None, items))))
        }
        // Across an intercommunicator, each group divides the same total in its own way.
        "reduce_scatter" | "reduce_scatter_block" if is_intra => {
            let counts = if family == "reduce_scatter" {
                // SAFETY: there is a count for each member.
                unsafe { call.array(2, sources.len(), call.spec().wide) }?
            } else {
                vec![call.count(2); sources.len()]
            };
            let items = |count| checker.books.datatypes.items(call.handle(3), count);
            let (all, block) = (
                items(counts.iter().try_fold(0i64, |sum, count| sum.checked_add(*count))?)?,
                items(*counts.get(own)?)?,
            );
            read.add_buffer(Read, 0, [(0, &all)]);
            read.add_buffer(Write, 1, [(0, &block)]);
            (
                sources.iter().zip(counts).map(|(peer, count)| Some((*peer, items(count)?))).collect::<Option<_>>()?,
                vec![(None, block)],
            )
        }
        _ => (Vec::new(), Vec::new()),
    };
    Some(Shares { sends, receives, ..read.shares })
}
