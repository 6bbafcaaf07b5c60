//! `-c` and `-d`: a block of lines for each process.

use std::io::{self, Write};

use mpitask_analysis::Task;

use crate::cells::Cells;
use crate::line::Line;

pub fn communicators(tasks: &[Task], cells: &Cells, out: &mut impl Write) -> io::Result<()> {
    for task in tasks {
        if let Some(call) = task.subject().filter(|call| call.comm.is_some()) {
            block(task, cells.communicator(task, call), cells, out)?;
        }
    }
    Ok(())
}

pub fn datatypes(tasks: &[Task], cells: &Cells, out: &mut impl Write) -> io::Result<()> {
    for task in tasks {
        if let Some(call) = task.subject().filter(|call| call.comm.is_some() || call.transfer.datatype.is_some()) {
            block(task, cells.datatypes(task, call).into_iter().flat_map(|(_, lines)| lines), cells, out)?;
        }
    }
    Ok(())
}

fn block<'a>(
    task: &Task,
    lines: impl IntoIterator<Item = Line<'a>>,
    cells: &Cells,
    out: &mut impl Write,
) -> io::Result<()> {
    writeln!(out, "{}:\t{}", cells.task_title(), cells.task(task))?;
    lines.into_iter().try_for_each(|line| writeln!(out, "{}", line.text))?;
    if let Some(call) = task.call().filter(|_| cells.long) {
        let [host, pid, time, source] = cells.whereabouts(task);
        writeln!(out, "CALL:\t\t{} at {source}, for {time}\nPROCESS:\tpid {pid} on {host}", call.function.name())?;
    }
    writeln!(out)
}
