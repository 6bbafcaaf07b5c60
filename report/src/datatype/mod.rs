//! LAM's constructor tree for a datatype, then its measures and type map.

mod map;
pub mod picture;
mod tree;

use mpitask_analysis::Task;
use mpitask_analysis::datatype::{derived, measures, type_map};
use mpitask_protocol::calls::Kind;
use mpitask_protocol::datatype::{Constructor, TypeRef};
use mpitask_protocol::snapshot::Call;

use self::map::map_lines;
use self::tree::subarray_shape;
use crate::cells::Cells;
use crate::labels::JobLabels;
use crate::line::Line;

pub(crate) use self::tree::tree;

impl Cells<'_> {
    /// The lines about each datatype that matters to `call`.
    pub fn datatypes<'a>(&self, task: &Task<'a>, call: &Call) -> Vec<(Option<TypeRef>, Vec<Line<'a>>)> {
        let block = |title, datatype| (Some(datatype), describe(task, title, datatype, self));
        let mut blocks = vec![match call.transfer.datatype {
            Some(datatype) => block("DATATYPE", datatype),
            None => (None, vec!["DATATYPE:\tnone".to_owned().into()]),
        }];
        if let Some(second) = call.second.and_then(|second| second.datatype) {
            if call.function.spec().kind == Kind::Rma {
                blocks.push(block("TARGET TYPE", second));
            } else if self.long {
                blocks.push(block("SEND TYPE", second));
            }
        }
        // A Put returns at once, so it is in the call that completes it that its datatypes matter.
        for operation in
            task.books().unflushed.iter().map(|it| &it.latest).filter(|it| it.comm == call.comm && *it != call)
        {
            let text = format!("UNFLUSHED:\t{}", self.sentence(task, operation));
            blocks.push((None, vec![Line::of_call(text, task.at, operation)]));
            let titled = ["ORIGIN TYPE", "TARGET TYPE"].into_iter().zip(operation.datatypes());
            blocks.extend(titled.map(|(title, datatype)| block(title, datatype)));
        }
        blocks
    }
}

fn describe<'a>(task: &Task<'a>, title: &str, datatype: TypeRef, cells: &Cells) -> Vec<Line<'a>> {
    let books = task.books();
    let Some(measures) = measures(books, datatype) else {
        return vec![format!("{title}:\t? (invalid, or not recorded)").into()];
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
    }
    let origin = derived(books, datatype).map(|built| cells.origin(task, built.origin));
    lines.into_iter().map(Line::from).chain(origin).collect()
}
