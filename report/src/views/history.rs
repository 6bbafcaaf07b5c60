//! `--history`: each thread's latest calls, oldest first.

use std::io::{self, Write};

use mpitask_analysis::Task;

use crate::cells::Cells;

pub fn print(tasks: &[Task], cells: &Cells, out: &mut impl Write) -> io::Result<()> {
    for threads in tasks.chunk_by(|a, b| a.at.gps() == b.at.gps()) {
        let task = Task { thread: None, ..threads[0] };
        writeln!(out, "{}:\t{}", cells.task_title(), cells.task(&task))?;
        for thread in &task.books().threads {
            writeln!(out, "THREAD:\t\t{}", thread.tid)?;
            let width = thread.history.last().map_or(0, |last| thread.serial_of(last).to_string().len());
            for past in &thread.history {
                writeln!(out, "  {:>width$}: {}", thread.serial_of(past), cells.past_call(&task, past))?;
            }
        }
        writeln!(out)?;
    }
    Ok(())
}
