//! Writes a program out in C, for a real library to run.

use super::program::{Action, Address, Collective, Comm, Mode, Pattern, Program, Rank, Statement};
use crate::recorder::Handle;

const START: &str = r#"
#include <fcntl.h>
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

static MPI_Comm World, Duplicate, Split;
static MPI_Request requests[1000];
static int rank, file, sent[1000], received[1000];

static void enter(unsigned char position) { pwrite(file, &position, 1, rank); }

static void wait_for(int any, int count, int handles[]) {
    MPI_Request some[100];
    int index;
    for (int at = 0; at < count; at++) some[at] = requests[handles[at]];
    any ? MPI_Waitany(count, some, &index, MPI_STATUS_IGNORE) : MPI_Waitall(count, some, MPI_STATUSES_IGNORE);
    for (int at = 0; at < count; at++) requests[handles[at]] = some[at];
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(World = MPI_COMM_WORLD, &rank);
    MPI_Buffer_attach(malloc(1 << 20), 1 << 20);
    for (int at = 0; at < 1000; at++) requests[at] = MPI_REQUEST_NULL;
    file = open("positions", O_WRONLY | O_CREAT, 0600);
"#;

/// One statement's place.
struct Writer<'p> {
    program: &'p Program,
    rank: Rank,
    position: usize,
}

impl Program {
    /// The file `positions` gets a byte for each rank: the statement that it has last entered.
    pub fn in_c(&self) -> String {
        let mut text = START.to_owned();
        for (rank, statements) in self.statements.iter().enumerate() {
            for (position, statement) in statements.iter().enumerate() {
                let call = Writer { program: self, rank, position }.statement(statement);
                text += &format!("    if (rank == {rank}) enter({position}), {call};\n");
            }
        }
        text + "}\n"
    }
}

impl Writer<'_> {
    fn seat(&self, comm: Comm, member: Rank) -> usize {
        self.program.members(comm, self.rank).iter().position(|it| *it == member).expect("peers are members")
    }

    fn message(&self, Address { comm, to, tag }: Address) -> String {
        format!("sent + {}, 1, MPI_INT, {}, {tag}", self.position, self.seat(comm, to))
    }

    fn pattern(&self, Pattern { comm, from, tag }: Pattern) -> String {
        let from = from.map_or("MPI_ANY_SOURCE".to_owned(), |from| self.seat(comm, from).to_string());
        format!("{from}, {}, {comm:?}", tag.map_or("MPI_ANY_TAG".to_owned(), |tag| tag.to_string()))
    }

    fn action(&self, action: Action, handle: Option<Handle>) -> String {
        let (at, own) = (self.position, self.seat(Comm::Split, self.rank));
        let reduction = format!("sent + {at}, received + {at}, 1, MPI_INT, MPI_SUM");
        let (name, arguments) = match action {
            Action::Send(mode, address) => {
                let name = match mode {
                    Mode::Standard => "Send",
                    Mode::Synchronous => "Ssend",
                    Mode::Buffered => "Bsend",
                };
                (name, format!("{}, {:?}", self.message(address), address.comm))
            }
            Action::Receive(pattern) => {
                let status = if handle.is_none() { ", MPI_STATUS_IGNORE" } else { "" };
                ("Recv", format!("received + {at}, 1, MPI_INT, {}{status}", self.pattern(pattern)))
            }
            Action::Collective(comm, collective) => match collective {
                Collective::Barrier => ("Barrier", format!("{comm:?}")),
                Collective::Bcast(root) => {
                    ("Bcast", format!("sent + {at}, 1, MPI_INT, {}, {comm:?}", self.seat(comm, root)))
                }
                Collective::Reduce(root) => ("Reduce", format!("{reduction}, {}, {comm:?}", self.seat(comm, root))),
                Collective::Allreduce => ("Allreduce", format!("{reduction}, {comm:?}")),
                Collective::Dup => ("Comm_dup", "World, &Duplicate".to_owned()),
                Collective::Split => {
                    ("Comm_split", format!("World, {}, {own}, &Split", self.program.members(Comm::Split, self.rank)[0]))
                }
            },
        };
        match handle {
            None => format!("MPI_{name}({arguments})"),
            Some(handle) => format!("MPI_I{}({arguments}, requests + {handle})", name.to_lowercase()),
        }
    }

    fn statement(&self, statement: &Statement) -> String {
        match statement {
            Statement::Blocking(action) => self.action(*action, None),
            Statement::Start(action, handle) => self.action(*action, Some(*handle)),
            Statement::Sendrecv(address, pattern) => {
                let (send, at, receive) = (self.message(*address), self.position, self.pattern(*pattern));
                format!("MPI_Sendrecv({send}, received + {at}, 1, MPI_INT, {receive}, MPI_STATUS_IGNORE)")
            }
            Statement::Probe(pattern) => format!("MPI_Probe({}, MPI_STATUS_IGNORE)", self.pattern(*pattern)),
            Statement::Wait(handle) => format!("MPI_Wait(requests + {handle}, MPI_STATUS_IGNORE)"),
            Statement::Waitall(handles) | Statement::Waitany(handles) => {
                let (any, list) = (matches!(statement, Statement::Waitany(_)), format!("{handles:?}"));
                format!("wait_for({}, {}, (int[]){{{}}})", u8::from(any), handles.len(), list.trim_matches(['[', ']']))
            }
            Statement::Compute => "usleep(1000)".to_owned(),
            Statement::Finalize => "MPI_Finalize()".to_owned(),
        }
    }
}
