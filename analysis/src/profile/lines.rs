//! Numbers the lines that make calls, alike for all ranks. A compiler may have made several calls of one line.

use std::rc::Rc;

use mpitask_protocol::calls::Function;
use mpitask_protocol::snapshot::Origin;
use rustc_hash::FxHashMap;

use crate::process::{Located, ModuleOffset};
use crate::sources::Sources;

/// A call in the program, as one rank has it.
#[derive(Clone, Copy)]
pub struct CallLine<'a> {
    pub at: Located<'a>,
    pub origin: Origin,
}

pub struct LineNumbers<'a, 's> {
    sources: &'s dyn Sources,
    by_offset: FxHashMap<(Function, ModuleOffset<'a>), u32>,
    by_source: FxHashMap<(Function, String, u32), u32>,
    latest: Rc<[u32]>,
    /// By number.
    pub lines: Vec<CallLine<'a>>,
}

impl<'a, 's> LineNumbers<'a, 's> {
    pub fn new(sources: &'s dyn Sources) -> Self {
        Self {
            sources,
            by_offset: FxHashMap::default(),
            by_source: FxHashMap::default(),
            latest: Rc::default(),
            lines: Vec::new(),
        }
    }

    /// Most ranks have the same lines as the one before, and share the list with it.
    pub fn of_each(&mut self, lines: impl Iterator<Item = CallLine<'a>>) -> Rc<[u32]> {
        let numbers: Vec<u32> = lines.map(|line| self.of(line)).collect();
        if *self.latest != numbers {
            self.latest = numbers.into();
        }
        Rc::clone(&self.latest)
    }

    pub fn of(&mut self, line @ CallLine { at, origin }: CallLine<'a>) -> u32 {
        *self.by_offset.entry((origin.function, at.module_offset(origin.site))).or_insert_with(|| {
            let (source, next) = (self.sources.source(at.books(), origin.site), self.lines.len() as u32);
            let key = source.file.zip(source.line).map(|(file, line)| (origin.function, file, line));
            let number = key.map_or(next, |key| *self.by_source.entry(key).or_insert(next));
            self.lines.extend((number == next).then_some(line));
            number
        })
    }
}
