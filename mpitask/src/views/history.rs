//! `--history`: each thread's latest calls, oldest first.

use std::io::{self, Write};

use mpitask_analysis::Task;

use super::cells::Cells;

pub fn print(tasks: &[Task], cells: &mut Cells, out: &mut impl Write) -> io::Result<()> {
    for threads in tasks.chunk_by(|a, b| a.at.gps == b.at.gps) {
        let task = Task { thread: None, ..threads[0] };
        writeln!(out, "{}:\t{}", cells.task_title(), cells.task(&task))?;
        for thread in &task.books().threads {
            writeln!(out, "THREAD:\t\t{}", thread.tid)?;
            let width = thread.history.last().map_or(0, |last| last.serial.to_string().len());
            for past in &thread.history {
                let remark = match past.failures {
                    0 if past.inside => "  (has not returned)".to_owned(),
                    0 => String::new(),
                    1 => "  (failed once)".to_owned(),
                    failures => format!("  (failed {failures} times)"),
                };
                writeln!(out, "  {:>width$}: {}{remark}", past.serial, cells.sentence(&task, &past.call))?;
            }
        }
        writeln!(out)?;
    }
    Ok(())
}
