//! A rank's region with something in each of its books, which the input then overwrites word by word.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use mpitask_protocol::abi::Abi;
use mpitask_protocol::calls::Function;
use mpitask_protocol::channel::Direction;
use mpitask_protocol::level::Level;
use mpitask_protocol::saved::Saved;
use mpitask_protocol::snapshot::{Node, Process, RequestState};
use mpitask_shm::{ChannelId, Mark, Object, RawCall, RawTransfer, Region, Slot, Store, Streak, Timing, create_region};
use nix::unistd::{Whence, lseek};

use crate::{FILES, views};

/// Which word to write, and its value.
const SCRIBBLE: usize = 2 + 8;

struct Victim {
    region: &'static Region,
    file: File,
    /// The offsets of the words that are in use, and of their neighbours.
    words: Vec<u64>,
    /// A job, of whose first process this is the region.
    nodes: Vec<Node>,
}

fn fill(region: &'static Region, like: &Process) -> Option<()> {
    let mut store = Store::new(region);
    store.set_identity(&like.identity);
    like.books.modules.iter().for_each(|module| store.add_module(module));
    let comms: Vec<_> =
        like.books.all_communicators().map(|it| store.insert(&Object::Communicator(it.clone()))).collect();
    let datatype = store.insert(&Object::Datatype(like.books.datatypes.values().next()?.clone()));
    let (index, thread) = region.claim_thread(like.pid)?;
    let names = ["MPI_Sendrecv", "MPI_Isend", "MPI_Irecv", "MPI_Allreduce", "MPI_Put", "MPI_Iprobe", "MPI_Waitall"];
    for ((serial, name), comm) in (1..).zip(names).zip(comms.iter().copied().cycle()) {
        let transfer = RawTransfer { peer: 1, tag: serial as i32, count: 3, datatype };
        let call = RawCall { function: Function::named(name)?, site: 0x1000, comm, transfer, second: None, detail: 0 };
        thread.write(serial, &call);
        thread.enter(serial);
        region.count_send(
            ChannelId::new(index, Direction::Sent, comm, &transfer),
            RawCall::origin(call.function, 1),
            &transfer,
            serial,
        );
        region.count(ChannelId::new(index, Direction::Received, comm, &transfer), 1);
        match name {
            "MPI_Isend" | "MPI_Irecv" => {
                let (_, slot) = region.place(&region.requests, serial, |slot| slot.try_claim(serial, false))?;
                slot.fill(Mark::new(index, serial), &call, RequestState::Active.into());
                slot.hold(Mark::new(index, names.len() as u64));
            }
            "MPI_Allreduce" => _ = region.count_collective(comm, &call, false, || 1),
            "MPI_Put" => region.count_operation(1, &call, 4, false),
            "MPI_Iprobe" => thread.set_streak(Streak { first: serial, length: 1, more: false }),
            _ => {}
        }
    }
    Some(())
}

fn victim() -> Result<Victim> {
    let nodes = serde_json::from_str::<Saved>(FILES[0])?.nodes.into_owned();
    let (region, file) = create_region("fuzz", None)?;
    let file = File::from(file.try_clone_to_owned()?);
    fill(region, &nodes[0].snapshot.processes[0]).context("the region cannot be filled")?;
    let (mut words, mut end) = (Vec::new(), 0);
    while let Ok(start) = lseek(&file, end, Whence::SeekData) {
        end = lseek(&file, start, Whence::SeekHole)?;
        let mut bytes = vec![0; (end - start) as usize];
        file.read_exact_at(&mut bytes, start as u64)?;
        let is_near_use =
            |at: &usize| bytes[at.saturating_sub(24)..bytes.len().min(at + 32)].iter().any(|byte| *byte != 0);
        words.extend((0..bytes.len()).step_by(8).filter(is_near_use).map(|at| start as u64 + at as u64));
    }
    Ok(Victim { region, file, words, nodes })
}

pub fn scribble(input: &[u8]) -> Result<()> {
    static VICTIM: OnceLock<Result<Victim, String>> = OnceLock::new();
    let victim = VICTIM.get_or_init(|| victim().map_err(|error| error.to_string()));
    let Victim { region, file, words, nodes } = victim.as_ref().map_err(|error| anyhow::anyhow!("{error}"))?;
    let mut overwritten = Vec::new();
    for [low, high, value @ ..] in input.as_chunks::<SCRIBBLE>().0 {
        let (offset, mut old) = (words[usize::from(u16::from_le_bytes([*low, *high])) % words.len()], [0; 8]);
        file.read_exact_at(&mut old, offset)?;
        file.write_all_at(value, offset)?;
        overwritten.push((offset, old));
    }
    let timing = |_, _| Timing { seconds: 5.0, polling: true, inside: 1.0 };
    let (identity, books) = (region.identity(), region.books(Abi::Mpich, Level::Everything, timing));
    overwritten.iter().rev().try_for_each(|(offset, old)| file.write_all_at(old, *offset))?;

    let mut nodes = nodes.clone();
    let process = &mut nodes[0].snapshot.processes[0];
    ensure!(identity.is_none_or(|identity| identity == process.identity), "the rank has become another");
    process.books = books;
    views::show_nodes(nodes)
}
