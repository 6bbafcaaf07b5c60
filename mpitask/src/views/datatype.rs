//! `-d`: LAM's constructor tree for each process's datatype, then its measures and type map.

use std::io::{self, Write};

use mpitask_analysis::Task;
use mpitask_analysis::datatype::{derived, map_lines, measures, subarray_shape, tree, type_map};
use mpitask_protocol::calls::Kind;
use mpitask_protocol::datatype::{Constructor, TypeRef};

use super::cells::Cells;

pub fn print(tasks: &[Task], cells: &mut Cells, out: &mut impl Write) -> io::Result<()> {
    for task in tasks {
        let Some(call) = task.subject().filter(|call| call.comm.is_some() || call.transfer.datatype.is_some()) else {
            continue;
        };
        let mut lines = match call.transfer.datatype {
            Some(datatype) => describe(task, "DATATYPE", datatype, cells),
            None => vec!["DATATYPE:\tnone".to_owned()],
        };
        if let Some(second) = call.second.and_then(|second| second.datatype) {
            if call.function.spec().kind == Kind::Rma {
                lines.extend(describe(task, "TARGET TYPE", second, cells));
            } else if cells.layout.long {
                lines.extend(describe(task, "SEND TYPE", second, cells));
            }
        }
        // A Put returns at once, so it is in the call that completes it that its datatypes matter.
        for operation in
            task.books().unflushed.iter().map(|it| &it.latest).filter(|it| it.comm == call.comm && *it != call)
        {
            lines.push(format!("UNFLUSHED:\t{}", cells.sentence(task, operation)));
            for (title, datatype) in ["ORIGIN TYPE", "TARGET TYPE"].into_iter().zip(operation.datatypes()) {
                lines.extend(describe(task, title, datatype, cells));
            }
        }
        cells.block(task, &lines, out)?;
    }
    Ok(())
}

fn describe(task: &Task, title: &str, datatype: TypeRef, cells: &mut Cells) -> Vec<String> {
    let books = task.books();
    let Some(measures) = measures(books, datatype) else {
        return vec![format!("{title}:\t? (invalid, or not recorded)")];
    };
    let mut lines = vec![format!("{title}:\t{}", task.job.type_label(books, datatype))];
    lines.extend(tree(books, datatype));
    let bytes = |count: i64| format!("{count} byte{}", if count == 1 { "" } else { "s" });
    let from = if measures.lower_bound == 0 { String::new() } else { format!(", from {}", measures.lower_bound) };
    lines.push(format!("SIZE:\t\t{}", bytes(measures.size)));
    lines.push(format!("EXTENT:\t\t{}{from}", bytes(measures.extent)));
    if let Some(built) = derived(books, datatype) {
        let map = map_lines(&type_map(books, datatype));
        lines.push(if map.is_empty() { "TYPE MAP:\tempty" } else { "TYPE MAP:" }.to_owned());
        lines.extend(map);
        if let Constructor::Subarray { order, dimensions } = &built.constructor {
            lines.push(format!("SUBARRAY:\t{}", subarray_shape(*order, dimensions)));
        }
        lines.push(cells.origin(task, built.origin));
    }
    lines
}
