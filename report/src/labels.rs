//! What jobs and the things in them are called.

use std::collections::BTreeSet;

use itertools::Itertools;
use mpitask_analysis::datatype::Leaf;
use mpitask_analysis::sources::Sources;
use mpitask_analysis::stacks::{CodeLocation, Marker, Owner, StackFrame};
use mpitask_analysis::text::{file_name, printable};
use mpitask_analysis::{CallNote, Job, Located, RankRef};
use mpitask_protocol::communicator::{CommKind, Communicator};
use mpitask_protocol::datatype::TypeRef;
use mpitask_protocol::ids::{JobId, Site};
use mpitask_protocol::snapshot::{Books, SilentNode};
use mpitask_protocol::source::Source;

use crate::ranges;
use crate::text::{counted, join};

/// Such as `halo (4 of 6 ranks, 2 nodes)`, where `processes` are those that the report covers.
pub fn job_title(job: &Job, processes: &[Located], names_job: bool) -> String {
    let ranks = match job.size().map(|size| size as usize) {
        Some(size) if size > processes.len() => format!("{} of {size} ranks", processes.len()),
        _ => counted(processes.len(), "rank"),
    };
    let nodes = counted(processes.chunk_by(|a, b| a.gps().node == b.gps().node).count(), "node");
    let id = if names_job { format!("job {}, ", job.id) } else { String::new() };
    let nodes = if job.worlds.is_empty() { nodes } else { counted(job.worlds.len(), "connected world") };
    format!("{} ({id}{ranks}, {nodes})", printable(&job.executables()))
}

pub trait JobLabels {
    /// The job's executables, joined by commas.
    fn executables(&self) -> String;

    /// `WORLD`, `SELF`, the name that the program gave, or `<n>`; `?` for an unknown one.
    fn comm_label(&self, comm: Option<&Communicator>) -> String;

    /// As [`Self::comm_label`], for a sentence: `WORLD`, `communicator <7>`, `window halo`, `file out.dat`.
    fn comm_phrase(&self, comm: Option<&Communicator>) -> String;

    /// `MPI_INT`, the name that the program gave, or `<n>`; `?` for an unknown one.
    fn type_label(&self, books: &Books, datatype: TypeRef) -> String;

    /// As [`Self::type_label`], but `INT`.
    fn short_type_label(&self, books: &Books, datatype: TypeRef) -> String;
}

impl JobLabels for Job<'_> {
    fn executables(&self) -> String {
        let of_first_world = self.processes.iter().filter(|at| at.process.world.is_none_or(|world| world.first == 0));
        join(of_first_world.map(|at| &at.process.identity.name).dedup().collect::<BTreeSet<_>>(), ",")
    }

    fn comm_label(&self, comm: Option<&Communicator>) -> String {
        let Some(comm) = comm else { return "?".to_owned() };
        match (&comm.kind, &comm.name) {
            (CommKind::World, _) => "WORLD".to_owned(),
            (CommKind::OwnProcess, _) => "SELF".to_owned(),
            (_, Some(name)) => printable(name),
            (CommKind::Parent, None) => "PARENT".to_owned(),
            (CommKind::File { path }, None) => printable(file_name(path)),
            (CommKind::Derived | CommKind::Window, None) => numbered(self.comm_number(comm)),
        }
    }

    fn comm_phrase(&self, comm: Option<&Communicator>) -> String {
        let noun = match comm.map(|comm| &comm.kind) {
            None => return "an unknown communicator".to_owned(),
            Some(CommKind::World | CommKind::OwnProcess | CommKind::Parent) => "",
            Some(CommKind::Window) => "window ",
            Some(CommKind::File { .. }) => "file ",
            Some(CommKind::Derived) if comm.is_some_and(|comm| comm.remote.is_some()) => "intercommunicator ",
            Some(CommKind::Derived) => "communicator ",
        };
        format!("{noun}{}", self.comm_label(comm))
    }

    fn type_label(&self, books: &Books, datatype: TypeRef) -> String {
        match datatype {
            TypeRef::Predefined(predefined) => predefined.name().to_owned(),
            TypeRef::Derived(id) => books.datatypes.get(&id).map_or("?".to_owned(), |derived| {
                derived.name.as_deref().map_or_else(|| numbered(self.type_number(derived)), printable)
            }),
            TypeRef::Unknown => "?".to_owned(),
        }
    }

    fn short_type_label(&self, books: &Books, datatype: TypeRef) -> String {
        match datatype {
            TypeRef::Predefined(predefined) => predefined.short_name().to_owned(),
            _ => self.type_label(books, datatype),
        }
    }
}

fn numbered(number: Option<u64>) -> String {
    number.map_or_else(|| "?".to_owned(), |number| format!("<{number}>"))
}

pub trait RankLabel {
    /// The world rank, such as `3`. Where worlds are joined, a rank of any but the first is `3 of job 5e0c91aa`.
    fn rank_label(&self) -> String;
}

impl RankLabel for Located<'_> {
    fn rank_label(&self) -> String {
        rank_label(self.job(), self.in_own_world())
    }
}

/// As [`RankLabel::rank_label`], for a rank of one of the worlds of `job`.
pub fn rank_label(job: JobId, rank: RankRef) -> String {
    format!("{}{}", rank.rank, world_suffix(job, rank.job))
}

pub(crate) fn world_suffix(job: JobId, world: JobId) -> String {
    if world == job { String::new() } else { format!(" of job {world}") }
}

pub trait SourceLabels: Sources {
    fn location(&self, books: &Books, site: Site) -> String {
        source_label(&self.source(books, site))
    }
}

impl<S: Sources + ?Sized> SourceLabels for S {}

/// Such as `halo.c:12`, or without debug information `exchange (halo+0x11f2)`.
pub fn source_label(source: &Source) -> String {
    printable(&match source {
        Source { file: Some(file), line: Some(line), .. } => format!("{}:{line}", file_name(file)),
        // Nobody will look an offset up in a library that they have not built.
        Source { function: Some(function), address: Some(address), .. } => match address.rsplit_once('+') {
            Some((module, _)) if module.contains(".so") => format!("{function} ({module})"),
            _ => format!("{function} ({address})"),
        },
        Source { address, .. } => address.clone().unwrap_or_else(|| "?".to_owned()),
    })
}

/// Such as `pid 4242 on node7`.
pub fn process_label(at: Located) -> String {
    format!("pid {} on {}", at.process.pid, printable(at.host()))
}

/// Such as `n2-3 (node[07-08])`.
pub fn silent_nodes(nodes: &[&SilentNode]) -> String {
    let ids = ranges::fold(nodes.iter().map(|silent| silent.node.0).collect::<BTreeSet<_>>());
    format!("n{} ({})", ranges::list(&ids), printable(&ranges::hosts(nodes.iter().map(|silent| silent.host.as_str()))))
}

pub fn note_label(note: CallNote) -> &'static str {
    match note {
        CallNote::LastCall => "its last call",
        CallNote::Returned => "returned",
        CallNote::Sent => "sent",
        CallNote::NeverStarted => "never started",
        CallNote::HoldsLock => "holds the lock",
    }
}

/// Such as ` (returned)`, to follow a call's name. Empty without a note.
pub fn note_suffix(note: Option<CallNote>) -> String {
    note.map(|note| format!(" ({})", note_label(note))).unwrap_or_default()
}

pub fn leaf_label(leaf: Leaf) -> String {
    let given = |number: Option<i32>| number.map_or("any".to_owned(), |number| number.to_string());
    match leaf {
        Leaf::Predefined(basic) => basic.name().to_owned(),
        Leaf::F90Real { precision, range } => format!("MPI_F90_REAL ({}, {})", given(precision), given(range)),
        Leaf::F90Complex { precision, range } => format!("MPI_F90_COMPLEX ({}, {})", given(precision), given(range)),
        Leaf::F90Integer { range } => format!("MPI_F90_INTEGER ({range})"),
        Leaf::Unknown => "?".to_owned(),
    }
}

pub fn frame_name(frame: &StackFrame) -> String {
    printable(match frame.owner {
        Owner::Marker(Marker::Recursion) => "(recursively)",
        Owner::Marker(Marker::OtherThread) => "(another thread)",
        Owner::Marker(Marker::CallersUnknown) => "(callers unknown)",
        Owner::Marker(Marker::Here) => "(here)",
        _ => frame.function.as_deref().unwrap_or("?"),
    })
}

/// Such as `halo.c:12`, `halo+0x11f2` or `libc.so.6`.
pub fn frame_label(frame: &StackFrame) -> String {
    let is_named_in_application = frame.owner == Owner::Program && frame.function.is_some();
    printable(&match frame.code_location() {
        CodeLocation::Line(file, line) => format!("{file}:{line}"),
        CodeLocation::Offset(module, _) if is_named_in_application && module.contains(".so") => module,
        CodeLocation::Offset(module, offset) => format!("{module}+{offset:#x}"),
        CodeLocation::Module(module) => module,
    })
}
